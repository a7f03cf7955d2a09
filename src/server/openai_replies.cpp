#include "server/openai_replies.h"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/engine.h"
#include "text/utf8.h"

namespace varve {
namespace {

using enum ReplyPart::Kind;

constexpr float kLeastLogprob = -9999;  // JSON has no infinity; this is the API's stand-in

float finite(float logprob) { return logprob > kLeastLogprob ? logprob : kLeastLogprob; }

/// A name that differs for each token, also where its bytes are no text.
std::string token_name(const Tokenizer& tokenizer, TokenId token) {
  const std::string_view bytes = tokenizer.bytes(token);
  if (bytes.empty()) return message("token_id:{}", token);
  if (valid_utf8(bytes) == bytes) return std::string(bytes);
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) name += message("\\x{:02x}", byte);
  return name;
}

Json chat_logprob(const Tokenizer& tokenizer, TokenId token, float logprob) {
  const std::string_view bytes = tokenizer.bytes(token);
  return {{"token", token_name(tokenizer, token)},
          {"logprob", finite(logprob)},
          {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
}

Json chat_logprobs(const Tokenizer& tokenizer, const std::vector<Sampled>& tokens) {
  Json content = Json::array();
  for (const Sampled& sampled : tokens) {
    Json entry = chat_logprob(tokenizer, sampled.token, sampled.logprob);
    Json& likeliest = entry["top_logprobs"] = Json::array();
    for (const auto& [token, logprob] : sampled.likeliest) likeliest.push_back(chat_logprob(tokenizer, token, logprob));
    content.push_back(std::move(entry));
  }
  return {{"content", std::move(content)}};
}

Json completion_logprobs(const Tokenizer& tokenizer, const std::vector<Sampled>& tokens, std::size_t& text_offset) {
  Json columns;
  for (const Sampled& sampled : tokens) {
    const std::string name = token_name(tokenizer, sampled.token);
    Json likeliest;
    for (const auto& [token, logprob] : sampled.likeliest) likeliest[token_name(tokenizer, token)] = finite(logprob);
    likeliest[name] = finite(sampled.logprob);

    columns["tokens"].push_back(name);
    columns["token_logprobs"].push_back(finite(sampled.logprob));
    columns["top_logprobs"].push_back(std::move(likeliest));
    columns["text_offset"].push_back(text_offset);
    if (tokenizer.is_end(sampled.token)) continue;
    text_offset +=
        std::ranges::count_if(tokenizer.bytes(sampled.token), [](char byte) { return (byte & 0xc0) != 0x80; });
  }
  return columns;
}

Json finish_reason(Ending ending) {
  if (ending == Ending::kToolCalls) return "tool_calls";
  return ending == Ending::kEndToken || ending == Ending::kStopString ? "stop" : "length";
}

Json usage(const Outcome& outcome) {
  const RequestWork& work = outcome.work;
  return {{"prompt_tokens", work.prompt_tokens},
          {"completion_tokens", work.reply_tokens},
          {"total_tokens", work.prompt_tokens + work.reply_tokens},
          {"prompt_tokens_details", {{"cached_tokens", work.reused_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", outcome.reasoning_tokens}}}};
}

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 429) return "rate_limit_error";
  if (status == 503) return "unavailable_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

std::string event(const std::string& data) { return "data: " + data + "\n\n"; }

/// What Completions and Chat Completions share: all but the inside of a choice.
class ChoiceWriter : public ReplyWriter {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole_object;
    const char* chunk_object;
  };

  ChoiceWriter(const ServedModel& model, bool stream_usage, const Names& names)
      : model_(model), stream_usage_(stream_usage), names_(names) {}

  std::string whole(const ReplyPiece& reply, const Outcome& outcome) final {
    Json body = envelope(names_.whole_object, choices(said(reply.text), reply.tokens, finish_reason(outcome.ending)));
    body["usage"] = usage(outcome);
    body["timings"] = timings(outcome.work);
    return to_text(body);
  }

  std::string opening(int /*prompt_tokens*/) final { return more({}); }

  std::string more(const ReplyPiece& piece) final {
    return event(to_text(envelope(names_.chunk_object, choices(said_next(piece.text), piece.tokens, nullptr))));
  }

  std::string closing(const Outcome& outcome) final {
    Json body = envelope(names_.chunk_object, choices(said_next({}), {}, finish_reason(outcome.ending)));
    body["timings"] = timings(outcome.work);
    const std::string last_choice = event(to_text(body));
    body["choices"] = Json::array();
    body["usage"] = usage(outcome);
    return last_choice + (stream_usage_ ? event(to_text(body)) : "") + event("[DONE]");
  }

  std::string failure(const std::exception& error) final { return event(openai_error(error).json); }

 private:
  // These two return the member of a choice that holds its text: of a whole reply, and of a chunk.
  virtual Json said(const Reply& reply) = 0;
  virtual Json said_next(const Reply& piece) = 0;
  virtual Json logprobs(const Tokenizer& tokenizer, const std::vector<Sampled>& tokens) = 0;

  Json choices(const Json& text, const std::vector<Sampled>& tokens, Json finish) {
    Json choice = {{"index", 0}};
    choice.update(text);
    choice["logprobs"] = tokens.empty() ? Json() : logprobs(model_.tokenizer(), tokens);
    choice["finish_reason"] = std::move(finish);
    return Json::array({std::move(choice)});
  }

  Json envelope(const char* object, Json list) const {
    return {
        {"id", id_}, {"object", object}, {"created", created_}, {"model", model_.name()}, {"choices", std::move(list)}};
  }

  const ServedModel& model_;
  bool stream_usage_;
  Names names_;
  std::string id_ = new_id(names_.id_prefix);
  std::int64_t created_ = std::time(nullptr);
};

class CompletionWriter final : public ChoiceWriter {
 public:
  CompletionWriter(const ServedModel& model, bool stream_usage, std::string echo)
      : ChoiceWriter(model, stream_usage, {"cmpl-", "text_completion", "text_completion"}), echo_(std::move(echo)) {}

 private:
  Json said(const Reply& reply) override { return {{"text", std::exchange(echo_, {}) + reply.content()}}; }
  Json said_next(const Reply& piece) override { return said(piece); }
  Json logprobs(const Tokenizer& tokenizer, const std::vector<Sampled>& tokens) override {
    return completion_logprobs(tokenizer, tokens, text_offset_);
  }

  std::string echo_;
  std::size_t text_offset_ = 0;  // in characters, of the next token
};

class ChatWriter final : public ChoiceWriter {
 public:
  ChatWriter(const ServedModel& model, bool stream_usage)
      : ChoiceWriter(model, stream_usage, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}) {}

 private:
  Json said(const Reply& reply) override {
    Json fields = {{"role", "assistant"}, {"content", ""}};
    add(reply, false, fields);
    if (calls_ > 0 && reply.content().empty()) fields["content"] = nullptr;
    return {{"message", std::move(fields)}};
  }

  Json said_next(const Reply& piece) override {
    Json delta = Json::object();
    if (!std::exchange(role_sent_, true)) delta = {{"role", "assistant"}, {"content", ""}};
    add(piece, true, delta);
    return {{"delta", std::move(delta)}};
  }

  Json logprobs(const Tokenizer& tokenizer, const std::vector<Sampled>& tokens) override {
    return chat_logprobs(tokenizer, tokens);
  }

  void add(const Reply& reply, bool streamed, Json& fields) {
    if (const std::string text = reply.content(); !text.empty()) fields["content"] = text;
    if (const std::string text = reply.reasoning(); !text.empty()) fields["reasoning_content"] = text;
    for (const ReplyPart& part : reply.parts()) {
      if (part.kind != kCall) continue;
      Json call;
      if (!part.name.empty()) {
        ++calls_;
        call = {{"id", new_id("call_")}, {"type", "function"}, {"function", {{"name", part.name}}}};
      }
      call["function"]["arguments"] = part.text;
      if (streamed) call["index"] = calls_ - 1;
      fields["tool_calls"].push_back(std::move(call));
    }
  }

  bool role_sent_ = false;
  int calls_ = 0;
};

}  // namespace

std::shared_ptr<ReplyWriter> completion_writer(const ServedModel& model, bool stream_usage, std::string echo) {
  return std::make_shared<CompletionWriter>(model, stream_usage, std::move(echo));
}

std::shared_ptr<ReplyWriter> chat_writer(const ServedModel& model, bool stream_usage) {
  return std::make_shared<ChatWriter>(model, stream_usage);
}

HttpResponse openai_error(const std::exception& error) {
  const int status = status_of(error);
  Json details = {{"message", explanation(error)}, {"type", error_type(status)}, {"param", nullptr}, {"code", nullptr}};
  const auto* request = dynamic_cast<const RequestError*>(&error);
  if (request != nullptr && !request->field().empty()) details["param"] = request->field();
  if (dynamic_cast<const ContextOverflow*>(&error) != nullptr) details["code"] = "context_length_exceeded";
  if (status == 401) details["code"] = "invalid_api_key";
  return {.status = status, .json = to_text({{"error", std::move(details)}})};
}

}  // namespace varve
