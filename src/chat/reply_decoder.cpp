#include "chat/reply_decoder.h"

#include <utility>

namespace varve {

ReplyDecoder::ReplyDecoder(const Tokenizer& tokenizer, ReplyStart start, const std::vector<std::string>& stop_strings)
    : tokenizer_(&tokenizer),
      think_open_(tokenizer.marker("<think>")),
      think_close_(tokenizer.marker("</think>")),
      part_(start == ReplyStart::kPlainText   ? Part::kPlainText
            : start == ReplyStart::kReasoning ? Part::kReasoning
                                              : Part::kOpening),
      stops_(stop_strings) {}

ReplyDelta ReplyDecoder::push(TokenId token) {
  // A model's head may have more rows than its tokenizer has ids.
  if (stopped_by() || tokenizer_->is_end(token) || token >= tokenizer_->size()) return {};

  const bool opens = part_ == Part::kOpening && token == think_open_;
  if (opens || part_ == Part::kReasoning) ++reasoning_tokens_;
  if (opens) {
    part_ = Part::kReasoning;
    return {};
  }
  if (part_ == Part::kReasoning && token == think_close_) {
    ReplyDelta last = route(characters_.finish());
    part_ = Part::kBeforeAnswer;
    return last;
  }
  if (part_ != Part::kPlainText && tokenizer_->is_control(token)) return {};
  return route(characters_.push(tokenizer_->bytes(token)));
}

ReplyDelta ReplyDecoder::finish() {
  ReplyDelta last = route(characters_.finish());
  last.content += stops_.finish();
  return last;
}

ReplyDelta ReplyDecoder::route(std::string_view text) {
  if (part_ == Part::kReasoning) return {.reasoning = trimmed_reasoning(text)};
  if (part_ == Part::kBeforeAnswer) {
    while (text.starts_with('\n')) text.remove_prefix(1);
  }
  if (part_ != Part::kPlainText && !text.empty()) part_ = Part::kAnswer;
  return {.content = stops_.push(text)};
}

std::string ReplyDecoder::trimmed_reasoning(std::string_view text) {
  if (!reasoning_begun_) text = trim_start(text);
  const std::string_view words = trim_end(text);
  if (words.empty()) {
    held_space_ += text;
    return {};
  }
  reasoning_begun_ = true;
  return std::exchange(held_space_, text.substr(words.size())).append(words);
}

}  // namespace varve
