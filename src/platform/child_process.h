#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace varve {

/// What to run. No shell ever reads any of it.
struct Program {
  std::string command;  // a path, or a name on the PATH
  std::vector<std::string> arguments;
  std::map<std::string, std::optional<std::string>> variables;  // laid over our own; nothing takes one away
  std::string folder;                                           // empty for our own
};

/// A program that we talk to through its standard input and output. It shares our standard error, but not our Ctrl-C.
/// One thread may write and one read, while any waits for it or ends it.
class ChildProcess {
 public:
  /// Throws Error with the system's reason.
  explicit ChildProcess(const Program& program);
  /// Ends it at once.
  ~ChildProcess();

  /// Waits until it has taken all of `bytes`. False if it no longer reads.
  bool write(std::string_view bytes);
  /// Waits for some of its output. Empty at the end of that.
  std::string read();
  /// Its exit status, or 128 plus the signal that ended it. Nothing if it still runs.
  std::optional<int> status_within(std::chrono::milliseconds patience);

  /// Closes its input, then asks it to stop, then kills it and all that it started, with up to `grace` between the
  /// steps. Any `write` or `read` then returns.
  void end(std::chrono::milliseconds grace);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// Waits for `child` to exit, and ends it after `timeout` or once it is no longer `wanted`. Another thread gives its
/// output to `hear`. Throws Error, with a message that starts "it", unless it exits with status 0.
void run_to_its_end(ChildProcess& child, std::chrono::duration<double> timeout, const std::function<bool()>& wanted,
                    const std::function<void(std::string_view output)>& hear);

}  // namespace varve
