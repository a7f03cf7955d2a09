// The whole program, on a card that faults while it serves.

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <future>
#include <thread>

#include "app/run_program.h"
#include "base/log.h"
#include "stub_runtime.h"
#include "support/connection.h"

namespace varve::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

class FaultDeathTest : public OnStubRuntime {
 protected:
  /// Ends the process as the program would, with the statuses of a request before the fault and one after in its log.
  [[noreturn]] void serve_through_a_fault() {
    stub_.faulted = &faulted_;
    std::future<void> client = std::async(std::launch::async, [this] {
      const int port = await_port();
      if (port == 0) return;
      ask(port, "before");
      faulted_ = true;
      ask(port, "after");
    });
    const int status = run_program({"varve", "serve", fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf").string(),
                                    "--port=0", "--threads=1", "--context=256", "--device=gpu", "--draft=none",
                                    "--lib-dir", lib_dirs_[0], "--state-dir", folder_.path().string(), "--log", log_});
    ended_ = true;
    client.get();
    std::_Exit(status);
  }

 private:
  /// 0 if the program ends first.
  int await_port() const {
    for (; !ended_; std::this_thread::sleep_for(20ms)) {
      std::ifstream log(log_);
      for (std::string line; std::getline(log, line);) {
        const std::size_t end = line.find("/v1, ready in");
        if (end != line.npos) return std::stoi(line.substr(line.rfind(':', end) + 1));
      }
    }
    return 0;
  }

  static void ask(int port, std::string_view when) {
    const Response response =
        fetch(port, "POST", "/v1/completions", message(R"({{"prompt": "{}", "max_tokens": 2}})", when));
    log_line(message("{} the fault: {} {}", when, response.status, response.body));
  }

  const std::string log_ = (folder_ / "log").string();
  std::atomic<bool> faulted_ = false;
  std::atomic<bool> ended_ = false;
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
