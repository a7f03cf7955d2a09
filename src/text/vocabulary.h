#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace varve {

class Metadata;

enum class TokenKind : std::uint8_t { kOrdinary, kControl, kUserDefined, kPadding };

/// Each token's kind and bytes.
class Vocabulary {
 public:
  explicit Vocabulary(const Metadata& metadata);

  int size() const { return static_cast<int>(kinds_.size()); }
  TokenKind kind(TokenId token) const { return kinds_[token]; }
  std::string_view bytes(TokenId token) const {
    return std::string_view(bytes_).substr(starts_[token], starts_[token + 1] - starts_[token]);
  }

 private:
  std::vector<TokenKind> kinds_;
  std::string bytes_;
  std::vector<std::size_t> starts_;
};

/// Undoes GPT-2's spelling of each byte as a printable character. Nothing, if `spelling` has another character.
std::optional<std::string> spelled_bytes(std::string_view spelling);

}  // namespace varve
