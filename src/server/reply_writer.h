#pragma once

#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "server/generation.h"
#include "server/http.h"
#include "server/json_field.h"

namespace varve {

/// Words one reply in one dialect: whole, or else as server-sent events.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  /// A JSON object.
  virtual std::string whole(const ReplyPiece& reply, const Outcome& outcome) = 0;

  // Each of these returns events.
  virtual std::string opening(int prompt_tokens) = 0;
  /// For an empty piece, whatever tells this API's clients that the server is alive.
  virtual std::string more(const ReplyPiece& piece) = 0;
  virtual std::string closing(const Outcome& outcome) = 0;
  virtual std::string failure(const std::exception& error) = 0;
};

/// Submits the request, and answers it through `writer`. Throws if it is refused.
HttpResponse respond(const HttpRequest& http, ServedModel& model, GenerationRequest request,
                     std::shared_ptr<ReplyWriter> writer);

/// `prefix` and random digits.
std::string new_id(std::string_view prefix);

/// An event that is named after its object's `type`.
std::string typed_event(std::string_view type, const Json& fields);

/// Under llama.cpp's names, which front ends read.
Json timings(const RequestWork& work);

/// Its message, which names the field at fault if there is one.
std::string explanation(const std::exception& error);

}  // namespace varve
