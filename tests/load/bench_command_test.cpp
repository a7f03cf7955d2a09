#include "app/bench_command.h"

#include <gmock/gmock.h>

#include <regex>

#include "app/command_line.h"
#include "support/files.h"

namespace varve {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class BenchCommand : public ::testing::Test {
 protected:
  BenchOptions options_with(std::initializer_list<const char*> more) const {
    const std::string model = (testing::fixture("tiny-qwen35moe") / "tiny-qwen35moe-F16.gguf").string();
    std::vector<std::string> words{"bench", model, "--device=cpu", "--draft=none", "--prompt=20", "--generate=10"};
    words.insert(words.end(), more.begin(), more.end());
    return std::get<BenchOptions>(parse_command_line(words));
  }
};

TEST_F(BenchCommand, CountsAllOfSeveralRepliesInSharedRounds) {
  ::testing::internal::CaptureStdout();
  EXPECT_EQ(run_bench(options_with({"--replies=3"})), 0);
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              AllOf(HasSubstr("prompt: 60 tokens"), HasSubstr("decode: 30 tokens"), HasSubstr("rounds: 10 at")));
}

TEST_F(BenchCommand, DoesNotCountAsDecodingWhatWasWrittenBesideALaterPrompt) {
  BenchOptions options = options_with({"--replies=3"});
  options.prompt_tokens = 100;
  options.model.load.chunk_rows = 64;
  ::testing::internal::CaptureStdout();
  EXPECT_EQ(run_bench(options), 0);
  const std::string report = ::testing::internal::GetCapturedStdout();
  // The last reply has all of its ten to write, and the others fewer. GoogleTest's patterns have no ranges on Windows.
  EXPECT_TRUE(std::regex_search(report, std::regex("decode: [12][0-9] tokens"))) << report;
  EXPECT_THAT(report, HasSubstr("rounds: 10 at"));
}

TEST_F(BenchCommand, RefusesMoreRepliesThanMayRunAtOnce) {
  EXPECT_THAT([&] { run_bench(options_with({"--replies=3", "--parallel=2"})); },
              ThrowsMessage<Error>(HasSubstr("--replies 3 needs a --parallel of 3")));
}

}  // namespace
}  // namespace varve
