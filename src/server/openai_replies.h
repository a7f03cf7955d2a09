#pragma once

#include <exception>
#include <memory>
#include <string>

#include "server/reply_writer.h"

namespace varve {

// With `stream_usage`, a stream ends in a chunk that has no choices, and the usage. `model` must outlive the writer.

/// `echo` is put before the reply.
std::shared_ptr<ReplyWriter> completion_writer(const ServedModel& model, bool stream_usage, std::string echo);
std::shared_ptr<ReplyWriter> chat_writer(const ServedModel& model, bool stream_usage);

/// The status and the error object for a request that could not be served.
HttpResponse openai_error(const std::exception& error);

}  // namespace varve
