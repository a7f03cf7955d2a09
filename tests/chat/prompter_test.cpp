#include "chat/prompter.h"

#include <gmock/gmock.h>

#include "chat/thinking_budget.h"
#include "format/model_file.h"
#include "platform/file.h"
#include "support/files.h"

namespace varve {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

class Prompting : public ::testing::Test {
 protected:
  static Metadata metadata() {
    Metadata keys = ModelFile::open(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).metadata();
    keys.set("tokenizer.chat_template", read_file(testing::fixture("agent-template.jinja")));
    return keys;
  }

  Prompt prompt() { return prompter_.prompt(conversation_, 4096); }
  std::string text() { return tokenizer_.decode(prompt().tokens); }

  /// The model writes the reply with spaces that the template would not.
  void answer_oddly() {
    const Message reply{Role::kAssistant, {"Yes."}, "Hm."};
    prompter_.remember(prompt(), reply, tokenizer_.encode("Hm.  </think>Yes."));
    conversation_.messages.insert(conversation_.messages.end(), {reply, {Role::kUser, {"Next?"}}});
  }

  const Tokenizer tokenizer_{metadata()};
  const ChatTemplate template_{metadata(), tokenizer_};
  Prompter prompter_{template_, tokenizer_};
  Conversation conversation_{{{Role::kSystem, {" Be <think> brief. "}}, {Role::kUser, {"First?"}}}};
};

TEST_F(Prompting, MarksWhereLaterPromptsMayDiffer) {
  conversation_.tools = {{"f", "{}"}};
  conversation_.messages.insert(conversation_.messages.end(), {{Role::kAssistant, {}, "", {{"a", "f", ""}}},
                                                               {Role::kTool, {"12"}},
                                                               {Role::kSystem, {"Hurry."}},
                                                               {Role::kAssistant, {}, "", {{"b", "f", ""}}},
                                                               {Role::kTool, {"40"}}});
  const Prompt made = prompt();
  EXPECT_EQ(made.tokens, tokenizer_.encode_quoted(template_.render(conversation_).quoted));
  std::vector<std::pair<std::string, std::string>> marks;
  for (const auto& [length, name] : made.landmarks) {
    marks.emplace_back(name, tokenizer_.decode(std::span(made.tokens).first(length)));
  }
  EXPECT_THAT(
      marks,
      ElementsAre(Pair("the tools", EndsWith("tags.\n\n")), Pair("the system turn", EndsWith("brief.<|im_end|>\n")),
                  Pair("the first reply to the last query", EndsWith("First?<|im_end|>\n<|im_start|>assistant\n")),
                  Pair("the start of the reply", EndsWith("40\n</tool_response><|im_end|>\n<|im_start|>assistant\n"))));
  EXPECT_EQ(made.outline.likely_cause(made.landmarks[0].length - 9), "the tools changed, in turn 1");
  EXPECT_EQ(made.outline.likely_cause(made.landmarks[3].length - 15), "tool results changed, in turn 7");
}

TEST_F(Prompting, AGrowingTextGetsTheTokensThatItWouldByItself) {
  std::string text;
  for (int step = 0; step < 12; ++step) {
    for (int line = 0; line < 100; ++line)
      text += "the lake " + std::to_string(step * line) + " \n\n<|im_end|>e\u0301 th";
    ASSERT_EQ(prompter_.plain_prompt(text, 4096), tokenizer_.encode(text));
  }
}

TEST_F(Prompting, AReplyIsRecalledOnlyWhereItWasWrittenAndOnlyInFull) {
  answer_oddly();
  EXPECT_THAT(text(), HasSubstr("<think>\nHm.  </think>Yes.<|im_end|>\n"));
  conversation_.options.arguments = R"({"preserve_thinking": false})";
  EXPECT_THAT(text(), Not(HasSubstr("Hm.")));
  conversation_.options = {.reasoning_effort = "low"};
  EXPECT_THAT(text(), HasSubstr("<think>\nHm.\n</think>\n\nYes."));
}

TEST(ReplyMemory, OutlastsARestartUnlessItsFileIsDamaged) {
  const testing::TemporaryFolder folder;
  const Message reply{Role::kAssistant, {"Yes."}};
  const auto recalled = [&] {
    ReplyMemory memory;
    memory.persist_in(folder.path(), 10);
    const auto turn = memory.find({}, reply);
    memory.keep({}, reply, {{7, 8, 9}, 1});
    return turn ? turn->tokens : Tokens();
  };
  EXPECT_EQ(recalled(), Tokens());
  EXPECT_EQ(recalled(), Tokens({7, 8, 9}));

  const std::string saved = read_file(folder / "replies-10"), key = saved.substr(0, saved.rfind(" 1 7"));
  for (const std::string& damaged :
       {saved.substr(1), key + " 1 7 8", key + " 1 7 10\n", key + " 2 7\n", key + " 1 7 x\n"}) {
    replace_file(folder / "replies-10", damaged);
    EXPECT_EQ(recalled(), Tokens()) << damaged;
  }
}

TEST_F(Prompting, ABudgetClosesThinkingAlsoAfterGuessesAreTakenBack) {
  const TokenId word = tokenizer_.encode("a").front(), close = *tokenizer_.marker("</think>");
  ThinkingBudget budget(tokenizer_, 2);
  const auto allows = [&](TokenId token) {
    TokenMask mask(tokenizer_.size());
    budget.narrow(mask);
    return mask.allows(token);
  };
  for (const TokenId token : {word, close, word}) budget.push(token);
  EXPECT_TRUE(allows(word));
  budget.pop(2);
  budget.push(word);
  for (const TokenId token : tokenizer_.encode("\n</think>")) {
    EXPECT_TRUE(allows(token) && !allows(word));
    budget.push(token);
  }
  EXPECT_TRUE(allows(word));
}

TEST(RecentMap, ForgetsWhatWasUsedLongestAgo) {
  RecentMap<int> map(25'000);
  map.put("a", 1, 10'000);
  map.put("b", 2, 10'000);
  map.put("b", 3, 10'000);
  EXPECT_EQ(*map.find("b"), 3);
  EXPECT_EQ(*map.find("a"), 1);
  map.put("c", 4, 10'000);
  EXPECT_EQ(*map.put("too large", 5, 30'000), 5);
  EXPECT_TRUE(map.find("a") && map.find("c"));
  EXPECT_FALSE(map.find("b") || map.find("too large"));
}

}  // namespace
}  // namespace varve
