// The whole program on a real card, when a kernel of its process reads from no address.

#include <gmock/gmock.h>

#include <array>

#include "base/log.h"
#include "gpu/kernels/rows.h"
#include "support/cards.h"
#include "support/connection.h"
#include "support/files.h"
#include "support/serving_program.h"

namespace varve::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ExitedWithCode;

void fault_amid_replies(int port) {
  constexpr std::string_view kBody = R"({"prompt": "a", "max_tokens": 4000, "ignore_eos": true, "stream": true})";
  TestCard card(open_card(CardKind::kReal));  // it shares the server's context
  auto* const word = card.allocate<std::uint32_t>(1);
  std::array clients{Connection(port), Connection(port)};
  for (Connection& client : clients) {
    client.send(request_head("POST", "/v1/completions", kBody.size()).append(kBody));
    client.await("data: ", 3);
  }
  card.queue().launch(gpu::kFetchWords, {1}, 0, {.from = nullptr, .to = word, .words = 1});
  for (std::size_t i = 0; i < clients.size(); ++i) {
    const std::string events = clients.at(i).response().body;
    log_line(message("reply {} ends with {}", i, events.substr(events.rfind("data: {"))));
  }
}

TEST(RealFaultDeathTest, FailsTheRepliesUnderWayAndEndsTheProgramWithTheCause) {
  if (const gpu::CardList list = gpu::list_cards(); list.cards.empty()) GTEST_SKIP() << list.problem;
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a driver does not survive a fork
  const TemporaryFolder folder;
  const std::string model = fixture("tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf").string();
  EXPECT_EXIT(serve_to(fault_amid_replies, {model, "--device=gpu", "--context=4096", "--parallel=2"}, folder.path()),
              ExitedWithCode(1),
              AllOf(ContainsRegex("reply 0 ends with [^\n]*error[^\n]*has failed"),
                    ContainsRegex("reply 1 ends with [^\n]*error[^\n]*has failed"),
                    ContainsRegex("error: the [^\n]* has failed: [^\n]*illegal[^\n]*Start Varve again")));
}

}  // namespace
}  // namespace varve::testing
