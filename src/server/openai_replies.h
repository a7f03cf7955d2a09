#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "server/generation.h"
#include "server/http.h"
#include "server/json_field.h"

namespace varve {

enum class OpenAiRoute { kCompletions, kChat };

/// Writes one reply in OpenAI's dialect: whole, or as the chunks of a stream. Each method returns a JSON object.
class OpenAiReply {
 public:
  OpenAiReply(OpenAiRoute route, const ServedModel& model);

  std::string whole(const ReplyPiece& reply, const Outcome& outcome);

  std::string chunk(const ReplyPiece& piece);
  std::string closing_chunk(const Outcome& outcome) const;
  std::string usage_chunk(const Outcome& outcome) const;

 private:
  bool chat() const { return route_ == OpenAiRoute::kChat; }
  Json envelope(bool streamed, Json choices) const;
  Json logprobs(const std::vector<Sampled>& tokens);

  OpenAiRoute route_;
  const ServedModel* model_;
  std::string id_;
  std::int64_t created_;
  bool role_sent_ = false;
  std::size_t text_offset_ = 0;  // in characters, of the next token
};

/// The status and the error object for a request that could not be served.
HttpResponse openai_error(const std::exception& error);

}  // namespace varve
