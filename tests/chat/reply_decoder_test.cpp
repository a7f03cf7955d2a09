#include "chat/reply_decoder.h"

#include <gmock/gmock.h>

#include "format/model_file.h"
#include "support/files.h"

namespace varve {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

struct Texts {
  std::string reasoning;
  std::string content;
};

class ReplyDecoding : public ::testing::Test {
 protected:
  Texts decode(const Tokens& tokens, ReplyStart start, const std::vector<std::string>& stops = {}) {
    ReplyDecoder decoder(tokenizer_, {start, stops, {{.name = "stat"}}});
    Reply whole;
    for (const TokenId token : tokens) whole.add(decoder.push(token));
    whole.add(decoder.finish(TextEnd::kByTheModel));
    called_ = decoder.called();
    reasoning_tokens_ = decoder.reasoning_tokens();
    return {whole.reasoning(), whole.content()};
  }

  Texts decode(std::string_view text, ReplyStart start, const std::vector<std::string>& stops = {}) {
    return decode(tokenizer_.encode(text), start, stops);
  }

  const Tokenizer tokenizer_{ModelFile::open(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).metadata()};
  int reasoning_tokens_ = 0;
  bool called_ = false;
};

TEST_F(ReplyDecoding, GivesOnlyWholeCharacters) {
  ReplyDecoder decoder(tokenizer_, {ReplyStart::kContent});
  std::vector<std::string> pieces;
  for (const TokenId token : tokenizer_.encode("😀")) pieces.push_back(decoder.push(token).content());
  EXPECT_THAT(pieces, ElementsAre("", "", "", "😀"));
}

TEST_F(ReplyDecoding, ReplacesUnfinishedCharacters) {
  const TokenId lead = tokenizer_.encode("😀").front();
  EXPECT_EQ(decode({lead, tokenizer_.encode("a").front(), lead}, ReplyStart::kContent).content, "\uFFFDa\uFFFD");
  EXPECT_THAT(decode({lead, *tokenizer_.marker("</think>")}, ReplyStart::kReasoning), FieldsAre("\uFFFD", ""));
}

TEST_F(ReplyDecoding, SeparatesReasoningFromTheAnswer) {
  EXPECT_THAT(decode("\nA\n\nB\n</think>\n\n  C\n<|im_end|>", ReplyStart::kReasoning), FieldsAre("A\n\nB", "  C\n"));
  EXPECT_THAT(decode("<think>A</think>B<think>", ReplyStart::kContent), FieldsAre("A", "B<think>"));
  EXPECT_EQ(reasoning_tokens_, 3);
}

TEST_F(ReplyDecoding, ThinkingEndsAtTheMarkerNotAtItsSpelling) {
  EXPECT_THAT(decode(tokenizer_.encode("A</think>B", Markers::kAsText), ReplyStart::kReasoning),
              FieldsAre("A</think>B", ""));
}

TEST_F(ReplyDecoding, OnlyPlainTextShowsControlTokens) {
  EXPECT_EQ(decode("<think>\n<|im_start|>A<|im_end|>", ReplyStart::kPlainText).content, "<think>\n<|im_start|>A");
  EXPECT_EQ(decode("A<|im_start|>B", ReplyStart::kContent).content, "AB");
}

TEST_F(ReplyDecoding, StopStringsCutTheAnswerButNotTheReasoning) {
  EXPECT_THAT(decode("the end</think>in the end of it", ReplyStart::kReasoning, {"he e"}),
              FieldsAre("the end", "in t"));
  EXPECT_EQ(decode("almost the", ReplyStart::kContent, {"", "the end"}).content, "almost the");
}

TEST_F(ReplyDecoding, ACallEndsThinkingThatWasNeverClosed) {
  const std::string call = "<tool_call>\n<function=stat>\n</function>\n</tool_call>";
  EXPECT_THAT(decode("I need the size.\n" + call + "<|im_end|>", ReplyStart::kReasoning),
              FieldsAre("I need the size.", ""));
  EXPECT_TRUE(called_);
  EXPECT_EQ(decode("```\n" + call + "\n```\nNo.</think>Nothing to do.", ReplyStart::kReasoning).content,
            "Nothing to do.");
  EXPECT_FALSE(called_);
}

TEST(StopStrings, HoldsBackOnlyWhatMayStartOne) {
  StopStrings stops({"aab"});
  EXPECT_EQ(stops.push("xaaa"), "xa");
  EXPECT_EQ(stops.push("c"), "aac");
  EXPECT_EQ(stops.push("aaabz"), "a");
  EXPECT_EQ(stops.matched(), "aab");
  EXPECT_EQ(stops.push("more") + stops.finish(), "");
}

TEST(StopStrings, CutsAtTheSamePlaceHoweverTheTextArrives) {
  constexpr std::string_view kText = "1 ababac 2";
  for (std::size_t step = 1; step <= kText.size(); ++step) {
    StopStrings stops({"ac", "abac", "1 ababac 2"});
    std::string kept;
    for (std::size_t at = 0; at < kText.size(); at += step) kept += stops.push(kText.substr(at, step));
    EXPECT_EQ(kept + stops.finish(), "1 ab") << step;
  }
}

}  // namespace
}  // namespace varve
