#pragma once

#include "chat/conversation.h"
#include "server/json_field.h"

namespace varve {

/// The messages, tools and thinking settings of a Chat Completions request. Throws RequestError.
Conversation read_conversation(const Field& body);

}  // namespace varve
