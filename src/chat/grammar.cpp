#include "chat/grammar.h"

#include <llguidance.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "chat/reply_grammar.h"

namespace varve {
namespace {

/// A grammar, and how far a text has come in it.
class Matcher {
 public:
  Matcher(std::shared_ptr<LlgTokenizer> index, const std::string& grammar) : index_(std::move(index)) {
    LlgConstraintInit settings{};
    llg_constraint_init_set_defaults(&settings, index_.get());
    settings.log_stderr_level = 0;
    settings.limits.verbose_errors = false;  // they would quote the reply
    matcher_.reset(llg_new_matcher(&settings, "lark", grammar.c_str()));
  }

  /// The first line of what has gone wrong, if anything has.
  std::optional<std::string> fault() const {
    const char* fault = llg_matcher_get_error(matcher_.get());
    if (fault == nullptr) return std::nullopt;
    const std::string_view text = fault;
    return std::string(text.substr(0, text.find('\n')));
  }

  std::span<const std::uint32_t> allowed() {
    check(llg_matcher_compute_mask(matcher_.get()));
    return {llg_matcher_get_mask(matcher_.get()),
            llg_matcher_get_mask_byte_size(matcher_.get()) / sizeof(std::uint32_t)};
  }
  void push(TokenId token) { check(llg_matcher_consume_token(matcher_.get(), token)); }
  void pop(int count) {
    check(llg_matcher_rollback(matcher_.get(), count));
    // llguidance keeps its last mask, and would give it again for another text with as many lexemes. This replaces it.
    allowed();
  }

 private:
  void check(int status) const {
    if (status != 0) fail("the reply cannot be held to its format: {}", fault().value_or(""));
  }

  std::shared_ptr<LlgTokenizer> index_;
  std::unique_ptr<LlgMatcher, void (*)(LlgMatcher*)> matcher_{nullptr, llg_free_matcher};
};

/// Throws RequestError.
Matcher exact_matcher(const std::shared_ptr<LlgTokenizer>& index, const ReplyFormat& format) {
  Matcher matcher(index, reply_grammar(format));
  if (const std::optional<std::string> fault = matcher.fault()) {
    throw RequestError(format.json_schema && !format.must_call ? "response_format" : "tools",
                       message("a schema cannot be enforced: {}", *fault));
  }
  return matcher;
}

/// The same, but it loosens an answer's schema that is not strict as far as it must.
Matcher closest_matcher(const std::shared_ptr<LlgTokenizer>& index, ReplyFormat format) {
  if (format.json_schema && !format.strict_schema) {
    for (std::string& looser : looser_schemas(*format.json_schema)) {
      try {
        return exact_matcher(index, format);
      } catch (const RequestError&) {
        format.json_schema = std::move(looser);
      }
    }
  }
  return exact_matcher(index, format);
}

/// The tokens of a reply are its thinking, then those that the matcher sees, and then an end token and guesses past it.
class FormatRule final : public TokenRule {
 public:
  FormatRule(Matcher matcher, const ReplyFormat& format, const Tokenizer& tokenizer)
      : matcher_(std::move(matcher)), end_tokens_(tokenizer.end_tokens()) {
    if (format.starts_thinking) end_of_thinking_ = tokenizer.marker("</think>");
    // Either would end the reply, or make a call, before the format has had its say.
    if (format.must_call || format.json_schema) kept_from_thinking_ = end_tokens_;
    if (const auto call = tokenizer.marker("<tool_call>"); call && !format.tools.empty()) {
      kept_from_thinking_.push_back(*call);
    }
  }

  void narrow(TokenMask& next) override {
    if (thinking()) {
      for (const TokenId token : kept_from_thinking_) next.forbid(token);
    } else if (past_end_ == 0) {
      next.intersect(matcher_.allowed());
    }
  }

  void push(TokenId token) override {
    if (past_end_ > 0 || std::ranges::count(end_tokens_, token) > 0) {
      ++past_end_;
    } else if (thinking()) {
      thought_ = token == end_of_thinking_;
    } else {
      matcher_.push(token);
      ++matched_;
    }
  }

  void pop(int count) override {
    const auto take_from = [&count](int& tokens) {
      const int taken = std::min(count, tokens);
      tokens -= taken;
      count -= taken;
      return taken;
    };
    take_from(past_end_);
    if (const int unmatched = take_from(matched_); unmatched > 0) matcher_.pop(unmatched);
    if (count > 0) thought_ = false;
  }

 private:
  bool thinking() const { return end_of_thinking_ && !thought_; }

  Matcher matcher_;
  Tokens end_tokens_;
  Tokens kept_from_thinking_;
  std::optional<TokenId> end_of_thinking_;
  bool thought_ = false;
  int matched_ = 0;
  int past_end_ = 0;
};

std::shared_ptr<LlgTokenizer> make_index(const Tokenizer& tokenizer) {
  constexpr char kNotText = '\xff';  // as a token's first byte, keeps it out of any text of a grammar
  const std::array thinking = {tokenizer.marker("<think>"), tokenizer.marker("</think>")};
  std::string bytes;
  std::vector<std::uint32_t> lengths;
  for (TokenId token = 0; token < tokenizer.size(); ++token) {
    const std::size_t before = bytes.size();
    if (tokenizer.is_control(token) || tokenizer.is_end(token) || token == thinking[0] || token == thinking[1]) {
      bytes += kNotText;
    }
    bytes += tokenizer.bytes(token);
    lengths.push_back(bytes.size() - before);
  }

  const std::vector<LlgToken> ends(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end());
  if (ends.empty()) fail("this model has no end token, so its replies cannot be held to a format");
  const LlgTokenizerInitV2 settings{.struct_size = sizeof(LlgTokenizerInitV2),
                                    .vocab_size = static_cast<std::uint32_t>(lengths.size()),
                                    .tok_eos = ends.front(),
                                    .token_lens = lengths.data(),
                                    .token_bytes = reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                    .use_approximate_greedy_tokenize_fn = true,  // so any split of a text is allowed
                                    .tok_eos_extra = ends.data() + 1,
                                    .tok_eos_extra_count = static_cast<std::uint32_t>(ends.size() - 1)};
  std::array<char, 256> fault{};
  LlgTokenizer* index = llg_new_tokenizer_v2(&settings, fault.data(), fault.size());
  if (index == nullptr) fail("this model's replies cannot be held to a format: {}", fault.data());
  return {index, llg_free_tokenizer};
}

}  // namespace

std::shared_ptr<TokenRule> Grammars::rule_for(const ReplyFormat& format) const {
  const bool binds_calls =
      format.must_call || format.withholds_tools || std::ranges::any_of(format.tools, &CallableTool::strict);
  if (!format.json_schema && !binds_calls) return nullptr;
  return std::make_shared<FormatRule>(closest_matcher(index(), format), format, tokenizer_);
}

std::shared_ptr<LlgTokenizer> Grammars::index() const {
  const std::scoped_lock lock(mutex_);
  if (!index_) index_ = make_index(tokenizer_);
  return index_;
}

}  // namespace varve
