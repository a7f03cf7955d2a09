#pragma once

#include <string>

#include "server/chat_request.h"
#include "server/json_field.h"

// Reads Completions and Chat Completions requests. Unknown fields are ignored. A field of the wrong kind, or one that
// asks for something that cannot be done, throws RequestError.

namespace varve {

struct OpenAiRequest {
  GenerationRequest generation;
  bool stream_usage = false;
  std::string echo;  // to put before the reply
};

OpenAiRequest read_completion_request(const Field& body, ServedModel& model);
OpenAiRequest read_chat_request(const Field& body, ServedModel& model);

/// The conversation of a Chat Completions request, and what it asks of the reply.
ChatRequest read_openai_chat(const Field& body);

/// A list of ids of the vocabulary.
Tokens read_token_ids(const Field& list, const Tokenizer& tokenizer);

}  // namespace varve
