#include "app/hook.h"

#include <thread>

#include "base/log.h"
#include "base/stopwatch.h"
#include "text/utf8.h"

namespace varve {
namespace {

using namespace std::chrono_literals;

void run_to_its_end(const Hook& hook, const std::function<bool()>& wanted) {
  const auto began = std::chrono::steady_clock::now();
  ChildProcess child(hook.program);
  const std::jthread echo([&child] {
    for (std::string text = child.read(); !text.empty(); text = child.read()) log_line(trim_end(text));
  });
  std::optional<int> status;
  while (!status && wanted() && seconds_since(began) < hook.timeout.count()) status = child.status_within(50ms);
  child.end(0s);
  if (!status) fail("it was ended after {:.1f} s", seconds_since(began));
  if (*status != 0) fail("it exited with status {}", *status);
}

}  // namespace

void run_hook(const Hook& hook, const std::function<bool()>& wanted) {
  try {
    run_to_its_end(hook, wanted);
  } catch (const Error& error) {
    if (hook.strict) fail("before_load failed: {}", error.what());
    log_warning("before_load failed: {}", error.what());
  }
}

}  // namespace varve
