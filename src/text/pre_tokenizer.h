#pragma once

#include <memory>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace varve {

class Metadata;

/// Cuts text into the words, digits and runs of spaces within which byte pairs are merged.
class PreTokenizer {
 public:
  /// The one that `tokenizer.ggml.pre` names. Throws Error if it is unknown: another would give plausible, wrong ids.
  explicit PreTokenizer(const Metadata& metadata);

  /// Whether text is put in NFC first: as the file says, or else as the model's makers do.
  bool normalises() const { return normalises_; }

  /// `text` must be valid UTF-8. The pieces cover it, in order.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  using Pattern = std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)>;

  std::vector<Pattern> patterns_;  // each cuts the pieces of the one before
  bool normalises_;
};

}  // namespace varve
