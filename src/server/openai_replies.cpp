#include "server/openai_replies.h"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/sampling_defaults.h"
#include "text/utf8.h"

namespace varve {
namespace {

constexpr float kLeastLogprob = -9999;  // JSON has no infinity; this is the API's stand-in

std::string new_id(std::string_view prefix) { return message("{}-{:016x}", prefix, random_seed()); }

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

Json finish_reason(const Outcome& outcome) { return outcome.reason == Outcome::Reason::kLength ? "length" : "stop"; }

Json one_choice(const char* key, Json value, Json logprobs, Json finish) {
  return Json::array({{{"index", 0},
                       {key, std::move(value)},
                       {"logprobs", std::move(logprobs)},
                       {"finish_reason", std::move(finish)}}});
}

Json usage(const Outcome& outcome) {
  return {{"prompt_tokens", outcome.prompt_tokens},
          {"completion_tokens", outcome.reply_tokens},
          {"total_tokens", outcome.prompt_tokens + outcome.reply_tokens},
          {"prompt_tokens_details", {{"cached_tokens", outcome.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", outcome.reasoning_tokens}}}};
}

/// Under llama.cpp's names, which front ends read.
Json timings(const Outcome& outcome) {
  const auto milliseconds_each = [](double rate) { return rate > 0 ? 1000 / rate : 0; };
  return {{"cache_n", outcome.cached_tokens},
          {"prompt_n", outcome.prompt_tokens - outcome.cached_tokens},
          {"prompt_ms", 1000 * outcome.prompt_seconds},
          {"prompt_per_token_ms", milliseconds_each(outcome.prompt_rate())},
          {"prompt_per_second", outcome.prompt_rate()},
          {"predicted_n", outcome.reply_tokens},
          {"predicted_ms", 1000 * outcome.reply_seconds},
          {"predicted_per_token_ms", milliseconds_each(outcome.reply_rate())},
          {"predicted_per_second", outcome.reply_rate()},
          {"draft_n", outcome.drafts.drafted},
          {"draft_n_accepted", outcome.drafts.accepted}};
}

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 503) return "unavailable_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

OpenAiReply::OpenAiReply(OpenAiRoute route, const ServedModel& model)
    : route_(route), model_(&model), id_(new_id(chat() ? "chatcmpl" : "cmpl")), created_(std::time(nullptr)) {}

Json OpenAiReply::envelope(bool streamed, Json choices) const {
  const char* const chat_object = streamed ? "chat.completion.chunk" : "chat.completion";
  return {{"id", id_},
          {"object", chat() ? chat_object : "text_completion"},
          {"created", created_},
          {"model", model_->name()},
          {"choices", std::move(choices)}};
}

Json OpenAiReply::logprobs(const std::vector<Sampled>& tokens) {
  if (tokens.empty()) return nullptr;
  const Tokenizer& tokenizer = model_->tokenizer();
  return chat() ? chat_logprobs(tokenizer, tokens) : completion_logprobs(tokenizer, tokens, text_offset_);
}

std::string OpenAiReply::whole(const ReplyPiece& reply, const Outcome& outcome) {
  Json said = reply.text.content;
  if (chat()) {
    said = {{"role", "assistant"}, {"content", reply.text.content}};
    if (!reply.text.reasoning.empty()) said["reasoning_content"] = reply.text.reasoning;
  }
  Json body = envelope(
      false, one_choice(chat() ? "message" : "text", std::move(said), logprobs(reply.tokens), finish_reason(outcome)));
  body["usage"] = usage(outcome);
  body["timings"] = timings(outcome);
  return to_text(body);
}

std::string OpenAiReply::chunk(const ReplyPiece& piece) {
  if (!chat()) return to_text(envelope(true, one_choice("text", piece.text.content, logprobs(piece.tokens), nullptr)));

  Json delta = Json::object();
  if (!std::exchange(role_sent_, true)) delta = {{"role", "assistant"}, {"content", ""}};
  if (!piece.text.reasoning.empty()) delta["reasoning_content"] = piece.text.reasoning;
  if (!piece.text.content.empty()) delta["content"] = piece.text.content;
  return to_text(envelope(true, one_choice("delta", std::move(delta), logprobs(piece.tokens), nullptr)));
}

std::string OpenAiReply::closing_chunk(const Outcome& outcome) const {
  Json body = envelope(
      true, one_choice(chat() ? "delta" : "text", chat() ? Json::object() : Json(""), nullptr, finish_reason(outcome)));
  body["timings"] = timings(outcome);
  return to_text(body);
}

std::string OpenAiReply::usage_chunk(const Outcome& outcome) const {
  Json body = envelope(true, Json::array());
  body["usage"] = usage(outcome);
  body["timings"] = timings(outcome);
  return to_text(body);
}

HttpResponse openai_error(const std::exception& error) {
  const int status = status_of(error);
  std::string text = error.what();
  Json field;
  Json code;
  if (const auto* request = dynamic_cast<const RequestError*>(&error)) {
    if (!request->field().empty()) field = request->field();
    if (text.find(request->field()) == std::string::npos) text = request->field() + ": " + text;
  }
  if (dynamic_cast<const ContextOverflow*>(&error) != nullptr) code = "context_length_exceeded";
  if (status == 401) code = "invalid_api_key";
  const Json body = {{"error", {{"message", text}, {"type", error_type(status)}, {"param", field}, {"code", code}}}};
  return {.status = status, .json = to_text(body)};
}

}  // namespace varve
