#include <nlohmann/json.hpp>

#include "server/openai_requests.h"
#include "server/routes.h"
#include "text/utf8.h"

namespace varve {
namespace {

constexpr std::size_t kMaxPieces = std::size_t{1} << 20;

HttpResponse answer(const char* key, Json value) { return {.json = to_text({{key, std::move(value)}})}; }

/// Text where the bytes are text, else the bytes.
Json piece(std::string_view bytes) {
  if (valid_utf8(bytes) == bytes) return bytes;
  return std::vector<unsigned char>(bytes.begin(), bytes.end());
}

}  // namespace

HttpResponse tokenize(const HttpRequest& request, ServedModel& model) {
  const JsonBody body(request.read_body());
  const Field root = body.root();
  const bool with_pieces = root["with_pieces"].flag_or(false);
  const Markers markers = root["parse_special"].flag_or(true) ? Markers::kParse : Markers::kAsText;
  const Tokens tokens = model.tokenizer().encode(root["content"].text(), markers);
  if (!with_pieces) return answer("tokens", tokens);
  if (tokens.size() > kMaxPieces) {
    root["with_pieces"].refuse(message("is limited to {} tokens, and the content has {}", kMaxPieces, tokens.size()));
  }

  // One at a time, since a document of them all would be ten times the size of its text.
  std::string pieces;
  for (const TokenId token : tokens) {
    pieces += (pieces.empty() ? "" : ",") + to_text({{"id", token}, {"piece", piece(model.tokenizer().bytes(token))}});
  }
  return {.json = R"({"tokens":[)" + pieces + "]}"};
}

HttpResponse detokenize(const HttpRequest& request, ServedModel& model) {
  const JsonBody body(request.read_body());
  return answer("content", model.tokenizer().decode(read_token_ids(body.root()["tokens"], model.tokenizer())));
}

HttpResponse apply_template(const HttpRequest& request, ServedModel& model) {
  const JsonBody body(request.read_body());
  return answer("prompt", model.prompt_text(read_openai_chat(body.root()).conversation));
}

}  // namespace varve
