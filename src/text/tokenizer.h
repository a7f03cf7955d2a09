#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace varve {

class Metadata;

/// What becomes of text that spells a marker: an added token such as `<|im_end|>` or `<think>`.
enum class Markers { kParse, kAsText };

/// A byte-level BPE tokenizer. It is immutable, so any number of threads may share one.
class Tokenizer {
 public:
  /// Reads the `tokenizer.ggml.*` keys and keeps no reference to them. Throws Error for a kind that it does not know.
  explicit Tokenizer(const Metadata& metadata);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// Adds no token of its own. Bytes that are not UTF-8 count as U+FFFD.
  Tokens encode(std::string_view text, Markers markers = Markers::kParse) const;

  /// The text of `tokens`, markers included, with U+FFFD for bytes that are not UTF-8. Ids must be below size().
  std::string decode(std::span<const TokenId> tokens) const;

  /// One token's bytes, which may be part of a character. Empty for padding. The id must be below size().
  std::string_view bytes(TokenId token) const;

  /// The number of ids, padding included.
  int size() const;

  /// Ids from this one up are padding: they have no text and must never be sampled.
  int first_padding() const;

  /// The tokens that end a reply.
  const Tokens& end_tokens() const;
  bool is_end(TokenId token) const;

  /// Whether this is a marker of structure, such as `<|im_start|>`, which has no place in a reply's text.
  bool is_control(TokenId token) const;

  /// The added token with exactly this text.
  std::optional<TokenId> marker(std::string_view text) const;

  /// Makes `text` safe to embed in a larger one: encode_quoted() will find no marker that starts in it, bar those in
  /// `except`. It does so with a byte that UTF-8 never uses, so a text without markers is unchanged.
  std::string quote(std::string_view text, std::span<const std::string_view> except = {}) const;

  /// encode() for a text with parts from quote(). Those are encoded together with their neighbours.
  Tokens encode_quoted(std::string_view text) const;

  /// The first place at or after `from` where `text` may be cut, so that its halves give the same tokens as the whole.
  /// It finds only the ends of ASCII words, and else gives the size of the text.
  std::size_t next_seam(std::string_view text, std::size_t from) const;

  /// A text with parts from quote(), as a reader should see it.
  static std::string unquote(std::string_view text);

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace varve
