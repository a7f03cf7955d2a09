#include <gmock/gmock.h>

#include <csignal>
#include <sstream>

#include "app/chat_command.h"
#include "format/model_file.h"
#include "server/served_model.h"
#include "support/fake_executor.h"
#include "support/files.h"

namespace varve {
namespace {

using ::testing::HasSubstr;

/// A model that answers each prompt with `reply_`.
class TerminalChat : public ::testing::Test {
 protected:
  void type(const std::string& input, bool interactive = false) {
    std::istringstream in(input);
    converse(model_, options_, {in, answers_, asides_, interactive, interactive});
  }

  std::unique_ptr<Executor> executor() {
    auto fake = std::make_unique<testing::FakeExecutor>(
        Limits{.vocabulary = tokenizer_.size(), .context = 300, .parallel = 1, .chunk_tokens = 512});
    fake->next_token = [this](const Tokens& history) {
      if (said_ == 0) prompts_.push_back(tokenizer_.decode(history));
      if (prompts_.size() == interrupted_prompt_) {  // an endless reply, until the next prompt
        if (said_++ == 0) std::raise(SIGINT);
        if (!tokenizer_.decode(history).ends_with("[|Two]")) return tokenizer_.encode("a").front();
        said_ = 0;
        prompts_.push_back(tokenizer_.decode(history));
      }
      const Tokens reply = tokenizer_.encode(reply_ + "<|im_end|>");
      const TokenId token = reply[said_];
      said_ = (said_ + 1) % reply.size();
      return token;
    };
    return fake;
  }

  static Metadata metadata() {
    Metadata keys = ModelFile::open(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).metadata();
    keys.set("tokenizer.chat_template",
             "{% for m in messages %}[{{ m.reasoning_content }}|{{ m.content }}]{% endfor %}");
    return keys;
  }

  const Tokenizer tokenizer_{metadata()};
  ChatOptions options_{.temperature = 0};
  std::string reply_ = "<think>Hm.</think>Yes.";
  std::size_t said_ = 0;
  std::size_t interrupted_prompt_ = 0;  // counting from 1
  std::vector<std::string> prompts_;
  std::ostringstream answers_, asides_;
  ServedModel model_{"test", metadata(), [this] { return executor(); }};
};

TEST_F(TerminalChat, RemembersTheConversationUntilItIsCleared) {
  options_.system = "S";
  type("\xEF\xBB\xBFOne\r\n\r\nTwo\n/clear\nThree");
  EXPECT_THAT(prompts_, ::testing::ElementsAre("[|S][|One]", "[|S][|One][Hm.|Yes.][|Two]", "[|S][|Three]"));
  EXPECT_EQ(answers_.str(), "Yes.\nYes.\nYes.\n");
  EXPECT_EQ(asides_.str(), "Hm.\n\nHm.\n\nHm.\n\n");
}

TEST_F(TerminalChat, DimsReasoningAndDropsTheModelsControlCharacters) {
  reply_ = "<think>H</think>\x1b[2J\x7f\u009b";
  type("One\n", true);
  EXPECT_THAT(asides_.str(), HasSubstr("\x1b[2mH\x1b[0m"));
  EXPECT_EQ(answers_.str(), "[2J\n");
}

TEST_F(TerminalChat, CtrlCStopsTheReplyAndNotTheConversation) {
  interrupted_prompt_ = 1;
  type("One\nTwo\n", true);
  EXPECT_THAT(asides_.str(), HasSubstr("[stopped]"));
  EXPECT_THAT(answers_.str(), ::testing::EndsWith("\nYes.\n"));
  EXPECT_THAT(prompts_.back(), ::testing::StartsWith("[|One][|"));
}

TEST_F(TerminalChat, AMessageThatDoesNotFitEndsOnlyAPipedConversation) {
  const std::string input = std::string(400, '7') + "\nTwo\n";
  EXPECT_THROW(type(input), ContextOverflow);
  type(input, true);
  EXPECT_THAT(asides_.str(), HasSubstr("prompt is too long"));
  EXPECT_THAT(prompts_, ::testing::ElementsAre("[|Two]"));
}

}  // namespace
}  // namespace varve
