#include "server/openai_requests.h"

#include <limits>
#include <utility>

#include "server/chat_fields.h"
#include "server/generation_fields.h"

namespace varve {
namespace {

constexpr int kDefaultCompletionTokens = 16;  // as the API defines it

int read_count(const Field& field, int most) { return static_cast<int>(field.integer(0, most)); }

Message read_message(const Field& field, ChatRequest& chat) {
  Message read{.role = read_role(field["role"])};
  const bool may_be_silent = read.role == Role::kAssistant || read.role == Role::kTool;
  if (field["content"] || !may_be_silent) read_parts(field["content"], read, chat);
  read.reasoning = field["reasoning_content"].otherwise(field["reasoning"]).text_or("");
  read.tool_call_id = field["tool_call_id"].text_or("");
  for (const Field& call : field["tool_calls"].items()) {
    const Field function = call["function"];
    read.tool_calls.push_back({call["id"].text_or(""), function["name"].text(), read_arguments(function["arguments"])});
  }
  return read;
}

/// Text or ids, by themselves or as a batch of one.
Tokens read_prompt(const Field& field, ServedModel& model) {
  const bool batch = field.is_list() && field.size() > 0 && (field.at(0).is_text() || field.at(0).is_list());
  if (batch && field.size() > 1) field.refuse(message("holds {} prompts; send one in each request", field.size()));
  const Field prompt = batch ? field.at(0) : field;
  if (prompt.is_list()) return read_token_ids(prompt, model.tokenizer());
  if (!prompt.is_text()) prompt.refuse("is required, and must be a string or an array of token ids");
  return model.prompter().plain_prompt(prompt.text(), model.limits().context);
}

void read_common(const Field& body, const Tokenizer& tokenizer, OpenAiRequest& read) {
  read_generation_fields(body, tokenizer, read.generation);
  read.stream_usage = body["stream_options"]["include_usage"].flag_or(false);
}

}  // namespace

Tokens read_token_ids(const Field& list, const Tokenizer& tokenizer) {
  if (!list) list.refuse("is required, and must be an array of token ids");
  Tokens tokens;
  for (const Field& id : list.items()) tokens.push_back(read_count(id, tokenizer.size() - 1));
  return tokens;
}

ChatRequest read_openai_chat(const Field& body) {
  ChatRequest chat;
  chat.conversation.options.add_generation_prompt = body["add_generation_prompt"].flag_or(true);
  read_thinking(body, chat);

  const Field messages = body["messages"];
  if (messages.size() == 0) messages.refuse("is required, and must hold at least one message");
  for (const Field& field : messages.items()) chat.conversation.messages.push_back(read_message(field, chat));

  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].text_or("function") == "function") {
      add_function(chat, tool["function"], tool["function"]["parameters"]);
    } else {
      skip(tool["type"], chat);
    }
  }
  chat.tool_choice = read_tool_choice(body);
  read_answer_format(body["response_format"], chat);
  return chat;
}

OpenAiRequest read_completion_request(const Field& body, ServedModel& model) {
  if (const Field format = body["response_format"]; format && format["type"].text() != "text") {
    format.refuse("other than text needs a chat route");
  }
  OpenAiRequest read;
  Request& request = read.generation.request = model.completion_request(read_prompt(body["prompt"], model));
  request.max_tokens = kDefaultCompletionTokens;
  if (const Field count = body["logprobs"]) request.top_logprobs = read_count(count, kMaxLikeliest);
  read_common(body, model.tokenizer(), read);
  if (body["echo"].flag_or(false)) {
    if (body["logprobs"]) body["echo"].refuse("is not supported together with logprobs");
    if (const Field limit = body["max_tokens"];
        limit && limit.integer(-1, std::numeric_limits<std::int64_t>::max()) == 0) {
      limit.refuse("of 0 means no limit here, and with echo usually means no reply; send 1 or more, or -1");
    }
    read.echo = model.tokenizer().decode(request.prompt);
  }
  return read;
}

OpenAiRequest read_chat_request(const Field& body, ServedModel& model) {
  OpenAiRequest read;
  read.generation = prepare(read_openai_chat(body), model);
  const Field alternatives = body["top_logprobs"];
  const int count = alternatives ? read_count(alternatives, kMaxLikeliest) : 0;
  if (body["logprobs"].flag_or(false)) {
    read.generation.request.top_logprobs = count;
  } else if (count > 0) {
    alternatives.refuse("needs logprobs to be true");
  }
  read_common(body, model.tokenizer(), read);
  return read;
}

}  // namespace varve
