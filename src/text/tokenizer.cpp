#include "text/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "format/metadata.h"
#include "text/byte_pairs.h"
#include "text/marker_trie.h"
#include "text/pre_tokenizer.h"
#include "text/utf8.h"
#include "text/vocabulary.h"

namespace varve {
namespace {

/// Put after the first character of a quoted marker, so that neither a template nor the tokenizer recognises it.
constexpr char kQuote = '\xFF';

void check_byte_level(const Metadata& metadata) {
  const std::string& model = metadata.text("tokenizer.ggml.model");
  if (model != "gpt2") {
    fail("{}: tokenizer.ggml.model is \"{}\". Use a model with a byte-level BPE tokenizer (\"gpt2\").",
         metadata.source(), model);
  }
}

Tokens read_end_tokens(const Metadata& metadata, const Vocabulary& vocabulary, const MarkerTrie& markers) {
  Tokens tokens;
  const auto add = [&](std::int64_t id, std::string_view key) {
    if (id < 0 || id >= vocabulary.size()) {
      fail("{}: {} is {}, but there are only {} tokens. Download the model again.", metadata.source(), key, id,
           vocabulary.size());
    }
    if (std::ranges::count(tokens, id) == 0) tokens.push_back(static_cast<TokenId>(id));
  };
  for (const std::string_view key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id"}) {
    if (metadata.contains(key)) add(metadata.integer(key), key);
  }
  if (const std::string_view key = "tokenizer.ggml.eos_token_ids"; metadata.contains(key)) {
    for (const std::int64_t id : metadata.integers(key)) add(id, key);
  }
  // A GGUF names only one of these, and the models use both.
  for (const std::string_view text : {"<|im_end|>", "<|endoftext|>"}) {
    if (const auto match = markers.match(text); match.token && match.size == text.size()) add(*match.token, text);
  }
  return tokens;
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const Metadata& metadata)
      : pre_tokenizer(metadata),
        vocabulary(metadata),
        pairs(metadata, vocabulary),
        markers(vocabulary),
        end_tokens(read_end_tokens(metadata, vocabulary, markers)) {}

  void encode_plain(std::string_view bytes, Tokens& tokens) const {
    std::string text = valid_utf8(bytes);
    if (pre_tokenizer.normalises()) text = to_nfc(text);
    pairs.encode(pre_tokenizer.split(text), tokens);
  }

  PreTokenizer pre_tokenizer;
  Vocabulary vocabulary;
  BytePairs pairs;
  MarkerTrie markers;
  Tokens end_tokens;
};

Tokenizer::Tokenizer(const Metadata& metadata) {
  check_byte_level(metadata);
  parts_ = std::make_unique<Parts>(metadata);
}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokens Tokenizer::encode(std::string_view text, Markers markers) const {
  if (markers == Markers::kParse) return encode_quoted(valid_utf8(text));
  Tokens tokens;
  parts_->encode_plain(text, tokens);
  return tokens;
}

Tokens Tokenizer::encode_quoted(std::string_view text) const {
  Tokens tokens;
  for (std::size_t at = 0; at < text.size();) {
    const MarkerTrie::Match match = parts_->markers.match(text.substr(at));
    if (!match.token) {
      at += 1 + parts_->markers.skip(text.substr(at + 1));
      continue;
    }
    parts_->encode_plain(unquote(text.substr(0, at)), tokens);
    tokens.push_back(*match.token);
    text.remove_prefix(at + match.size);
    at = 0;
  }
  parts_->encode_plain(unquote(text), tokens);
  return tokens;
}

std::string Tokenizer::quote(std::string_view text, std::span<const std::string_view> except) const {
  const std::string valid = valid_utf8(text);
  const std::size_t trailing_space = valid.size() - trim_end(valid).size();
  std::string quoted;
  quoted.reserve(valid.size());
  for (std::string_view rest = valid; !rest.empty();) {
    const std::size_t plain = parts_->markers.skip(rest);
    quoted += rest.substr(0, plain);
    rest.remove_prefix(plain);
    if (rest.empty()) break;
    const MarkerTrie::Match match = parts_->markers.match(rest);
    const bool allowed = match.token && std::ranges::count(except, rest.substr(0, match.size)) > 0;
    // Whatever comes next, once the text is trimmed, could complete a marker that starts at its end.
    const bool unfinished = match.followed > 0 && match.followed + trailing_space >= rest.size();
    const std::size_t size = first_character_size(rest);
    quoted += rest.substr(0, size);
    if (!allowed && (match.token || unfinished)) quoted += kQuote;
    rest.remove_prefix(size);
  }
  return quoted;
}

// No pre-tokenizer's piece goes on from a letter or digit to whitespace, and whitespace combines with nothing before
// it.
std::size_t Tokenizer::next_seam(std::string_view text, std::size_t from) const {
  if (parts_->markers.hold_whitespace()) return text.size();
  for (std::size_t at = std::max<std::size_t>(from, 1); at < text.size(); ++at) {
    const char last = text[at - 1];
    const bool ends_word = (last >= '0' && last <= '9') || (last >= 'a' && last <= 'z') || (last >= 'A' && last <= 'Z');
    if (ends_word && (text[at] == ' ' || text[at] == '\n')) return at;
  }
  return text.size();
}

std::string Tokenizer::unquote(std::string_view text) {
  std::string plain(text);
  std::erase(plain, kQuote);
  return plain;
}

std::string Tokenizer::decode(std::span<const TokenId> tokens) const {
  std::string text;
  for (const TokenId token : tokens) text += bytes(token);
  return valid_utf8(text);
}

std::string_view Tokenizer::bytes(TokenId token) const {
  require(token >= 0 && token < size(), "the token is in the vocabulary");
  return parts_->vocabulary.bytes(token);
}

int Tokenizer::size() const { return parts_->vocabulary.size(); }

int Tokenizer::first_padding() const {
  int first = size();
  while (first > 0 && parts_->vocabulary.kind(first - 1) == TokenKind::kPadding) --first;
  return first;
}

const Tokens& Tokenizer::end_tokens() const { return parts_->end_tokens; }

bool Tokenizer::is_end(TokenId token) const { return std::ranges::count(end_tokens(), token) > 0; }

bool Tokenizer::is_control(TokenId token) const {
  return token >= 0 && token < size() && parts_->vocabulary.kind(token) == TokenKind::kControl;
}

std::optional<TokenId> Tokenizer::marker(std::string_view text) const {
  const MarkerTrie::Match match = parts_->markers.match(text);
  return match.size == text.size() ? match.token : std::nullopt;
}

}  // namespace varve
