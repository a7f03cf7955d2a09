#pragma once

#include <memory>
#include <string>

#include "server/reply_writer.h"
#include "server/responses_requests.h"

namespace varve {

std::shared_ptr<ReplyWriter> responses_writer(std::string model_name, ResponsesSettings settings);

}  // namespace varve
