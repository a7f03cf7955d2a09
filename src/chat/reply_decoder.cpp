#include "chat/reply_decoder.h"

#include <utility>

namespace varve {

using enum ReplyPart::Kind;

ReplyDecoder::ReplyDecoder(const Tokenizer& tokenizer, DecoderOptions options)
    : tokenizer_(tokenizer),
      options_(std::move(options)),
      think_open_(tokenizer.marker("<think>")),
      think_close_(tokenizer.marker("</think>")),
      part_(options_.start == ReplyStart::kPlainText   ? Part::kPlainText
            : options_.start == ReplyStart::kReasoning ? Part::kReasoning
                                                       : Part::kOpening) {}

Reply ReplyDecoder::push(TokenId token) {
  // A model's head may have more rows than its tokenizer has ids.
  if (over() || tokenizer_.is_end(token) || token >= tokenizer_.size()) return {};

  const bool opens = part_ == Part::kOpening && token == think_open_;
  if (opens || part_ == Part::kReasoning) ++reasoning_tokens_;
  if (opens) {
    part_ = Part::kReasoning;
    return {};
  }
  if (part_ == Part::kReasoning && token == think_close_) {
    Reply last = end_part(TextEnd::kByTheModel);
    part_ = Part::kBeforeAnswer;
    return last;
  }
  if (part_ != Part::kPlainText && tokenizer_.is_control(token)) return {};
  return route(characters_.push(tokenizer_.bytes(token)));
}

Reply ReplyDecoder::finish(TextEnd ending) {
  Reply last = end_part(ending);
  last.add({kContent, stops_.finish()});
  return last;
}

Reply ReplyDecoder::route(std::string_view text) {
  if (part_ == Part::kReasoning) return tidied(thinking_.push(text));
  if (part_ == Part::kBeforeAnswer) {
    while (text.starts_with('\n')) text.remove_prefix(1);
  }
  if (part_ != Part::kPlainText && !text.empty()) part_ = Part::kAnswer;
  return tidied(answer_.push(text));
}

Reply ReplyDecoder::end_part(TextEnd ending) {
  Reply last = route(characters_.finish());
  last.add(tidied((part_ == Part::kReasoning ? thinking_ : answer_).finish(ending)));
  return last;
}

Reply ReplyDecoder::tidied(const Reply& parsed) {
  Reply reply;
  for (const ReplyPart& part : parsed.parts()) {
    if (!part.name.empty() && !over()) {
      reply.add({kContent, stops_.finish()});
      ++calls_;
    }
    if (over()) break;
    if (part.kind == kReasoning) reply.add({kReasoning, trimmed_reasoning(part.text)});
    if (part.kind == kContent) reply.add({kContent, stops_.push(part.text)});
    if (part.kind == kCall) reply.add(part);
  }
  return reply;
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
