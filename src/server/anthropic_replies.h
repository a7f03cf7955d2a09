#pragma once

#include <exception>
#include <memory>
#include <string>

#include "server/reply_writer.h"

namespace varve {

std::shared_ptr<ReplyWriter> anthropic_writer(std::string model_name);

/// The status and the error object for a request that could not be served.
HttpResponse anthropic_error(const std::exception& error);

}  // namespace varve
