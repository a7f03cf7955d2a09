#include "text/vocabulary.h"

#include <array>

#include "base/error.h"
#include "format/metadata.h"
#include "text/utf8.h"

namespace varve {
namespace {

/// By character: printable bytes stand for themselves, and the other 68 follow from U+0100.
constexpr auto kByteOfCharacter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  int next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
    bytes[printable ? byte : next++] = byte;
  }
  return bytes;
}();

TokenKind kind_of_type(std::int64_t gguf_type) {
  switch (gguf_type) {
    case 2:  // unknown
    case 3:
      return TokenKind::kControl;
    case 4:
      return TokenKind::kUserDefined;
    case 5:
      return TokenKind::kPadding;
    default:
      return TokenKind::kOrdinary;
  }
}

}  // namespace

std::optional<std::string> spelled_bytes(std::string_view spelling) {
  std::string bytes;
  for (; !spelling.empty(); spelling.remove_prefix(first_character_size(spelling))) {
    const char32_t character = first_character(spelling);
    if (character >= kByteOfCharacter.size() || kByteOfCharacter[character] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[character]);
  }
  return bytes;
}

Vocabulary::Vocabulary(const Metadata& metadata) : starts_{0} {
  const std::vector<std::string>& spellings = metadata.texts("tokenizer.ggml.tokens");
  const std::vector<std::int64_t>& types = metadata.integers("tokenizer.ggml.token_type");
  if (spellings.empty() || types.size() != spellings.size()) {
    fail("{}: tokenizer.ggml.tokens has {} entries and tokenizer.ggml.token_type has {}. Download the model again.",
         metadata.source(), spellings.size(), types.size());
  }
  for (std::size_t token = 0; token < spellings.size(); ++token) {
    const TokenKind kind = kind_of_type(types[token]);
    if (kind == TokenKind::kOrdinary) {
      bytes_ += spelled_bytes(spellings[token]).value_or(spellings[token]);
    } else if (kind != TokenKind::kPadding) {
      bytes_ += spellings[token];
    }
    kinds_.push_back(kind);
    starts_.push_back(bytes_.size());
  }
}

}  // namespace varve
