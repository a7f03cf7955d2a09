#include "text/pre_tokenizer.h"

#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include "base/error.h"
#include "format/metadata.h"

namespace varve {
namespace {

// Every pattern matches at every character. The makers' \s is spelled \p{WSpace}, because PCRE2's also takes U+180E.
constexpr std::string_view kQwen35 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\p{WSpace}\p{L}\p{M}\p{N}]+[\r\n]*)"
    R"(|\p{WSpace}*[\r\n]+|\p{WSpace}+(?!\P{WSpace})|\p{WSpace}+)";
constexpr std::string_view kQwen2 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\p{WSpace}\p{L}\p{N}]+[\r\n]*)"
    R"(|\p{WSpace}*[\r\n]+|\p{WSpace}+(?!\P{WSpace})|\p{WSpace}+)";
constexpr std::string_view kGpt2 = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{WSpace}\p{L}\p{N}]+)"
                                   R"(|\p{WSpace}+(?!\P{WSpace})|\p{WSpace}+)";
constexpr std::string_view kDigits = R"(\p{N}|\P{N}+)";

struct Kind {
  std::string_view name;
  bool normalises;
  std::array<std::string_view, 2> patterns;
};

constexpr std::array kKinds = {
    Kind{"qwen35", true, {kQwen35}},
    Kind{"qwen2", true, {kQwen2}},
    Kind{"smollm", false, {kDigits, kGpt2}},
};

const Kind& find_kind(const Metadata& metadata) {
  const std::string& name = metadata.text("tokenizer.ggml.pre");
  const auto* kind = std::ranges::find(kKinds, name, &Kind::name);
  if (kind != kKinds.end()) return *kind;

  std::string known;
  for (const Kind& other : kKinds) known += message("{}{}", known.empty() ? "" : ", ", other.name);
  fail("{}: tokenizer.ggml.pre is \"{}\", which Varve does not know. Use a model with one of: {}.", metadata.source(),
       name, known);
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

PreTokenizer::PreTokenizer(const Metadata& metadata) {
  const Kind& kind = find_kind(metadata);
  normalises_ = metadata.flag_or("tokenizer.ggml.normalizer.nfc", kind.normalises);
  for (const std::string_view source : kind.patterns) {
    if (source.empty()) continue;
    int error = 0;
    PCRE2_SIZE offset = 0;
    Pattern pattern(pcre2_compile(code_units(source), source.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error,
                                  &offset, nullptr),
                    pcre2_code_free);
    require(pattern != nullptr, "the pre-tokenizer's pattern compiles");
    pcre2_jit_compile(pattern.get(), PCRE2_JIT_COMPLETE);
    patterns_.push_back(std::move(pattern));
  }
}

std::vector<std::string_view> PreTokenizer::split(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // The patterns take linear time, but a very long run of spaces would pass the default limit.
  pcre2_set_match_limit(context.get(), std::numeric_limits<std::uint32_t>::max());

  std::vector<std::string_view> pieces = {text};
  for (const Pattern& pattern : patterns_) {
    std::vector<std::string_view> finer;
    for (std::string_view rest : pieces) {
      while (!rest.empty()) {
        const int status = pcre2_match(pattern.get(), code_units(rest), rest.size(), 0, PCRE2_NO_UTF_CHECK, match.get(),
                                       context.get());
        if (status < 0) fail("The text could not be cut into words (PCRE2 error {}).", status);
        finer.push_back(rest.substr(0, pcre2_get_ovector_pointer(match.get())[1]));
        rest.remove_prefix(finer.back().size());
      }
    }
    pieces = std::move(finer);
  }
  return pieces;
}

}  // namespace varve
