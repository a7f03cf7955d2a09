// The whole program, on a card that faults while it serves.

#include <atomic>

#include "base/log.h"
#include "stub_runtime.h"
#include "support/connection.h"
#include "support/serving_program.h"

namespace varve::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

void ask(int port, std::string_view when) {
  const Response response =
      fetch(port, "POST", "/v1/completions", message(R"({{"prompt": "{}", "max_tokens": 2}})", when));
  log_line(message("{} the fault: {} {}", when, response.status, response.body));
}

class FaultDeathTest : public OnStubRuntime {
 protected:
  /// Logs the statuses of a request before the fault and one after.
  [[noreturn]] void serve_through_a_fault() {
    stub_.faulted = &faulted_;
    const auto client = [this](int port) {
      ask(port, "before");
      faulted_ = true;
      ask(port, "after");
    };
    serve_to(client,
             {fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf").string(), "--threads=1", "--context=256",
              "--device=gpu", "--draft=none", "--lib-dir", lib_dirs_[0]},
             folder_.path());
  }

 private:
  std::atomic<bool> faulted_ = false;
};

// The request's status is 503 if the server has begun to stop by then.
TEST_F(FaultDeathTest, FailsTheRequestAndEndsTheProgramWithTheCause) {
  EXPECT_EXIT(
      serve_through_a_fault(), ExitedWithCode(1),
      AllOf(HasSubstr("before the fault: 200"), ContainsRegex("after the fault: 50[03] [^\n]*Radeon has failed"),
            ContainsRegex("error: the Stub Radeon has failed: [^\n]*illegal address[^\n]*Start Varve again")));
}

}  // namespace
}  // namespace varve::testing
