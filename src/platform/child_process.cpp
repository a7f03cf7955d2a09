#include "platform/child_process.h"

#include <thread>

#include "base/error.h"
#include "base/stopwatch.h"

namespace varve {

void run_to_its_end(ChildProcess& child, std::chrono::duration<double> timeout, const std::function<bool()>& wanted,
                    const std::function<void(std::string_view)>& hear) {
  using namespace std::chrono_literals;
  const auto began = std::chrono::steady_clock::now();
  const std::jthread listener([&] {
    for (std::string output = child.read(); !output.empty(); output = child.read()) hear(output);
  });
  std::optional<int> status;
  while (!status && wanted() && seconds_since(began) < timeout.count()) status = child.status_within(50ms);
  child.end(0s);
  if (!status) fail("it was ended after {:.1f} s", seconds_since(began));
  if (*status != 0) fail("it exited with status {}", *status);
}

}  // namespace varve
