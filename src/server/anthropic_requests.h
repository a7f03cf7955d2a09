#pragma once

#include "server/chat_request.h"
#include "server/json_field.h"

namespace varve {

/// The conversation of a Messages request, and what it asks of the reply. Throws RequestError.
ChatRequest read_anthropic_chat(const Field& body);

}  // namespace varve
