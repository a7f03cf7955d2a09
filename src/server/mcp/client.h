#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "server/mcp/transport.h"

namespace varve::mcp {

struct ToolEntry {
  std::string name, description;
  std::string input_schema;  // as JSON
};

/// Our side of one server. A thread of its own connects, keeps the list of tools fresh, and connects again after a
/// failure when the server is next wanted. Safe from any thread.
class Client {
 public:
  enum class Status { kStarting, kReady, kFailed, kDisabled };

  struct State {
    Status status = Status::kStarting;
    std::string error;             // with kFailed
    std::vector<ToolEntry> tools;  // with kReady
  };

  Client(ServerEntry entry, std::chrono::duration<double> timeout);
  ~Client() { stop(); }

  const std::string& name() const { return entry_.name; }
  /// Never waits. A server that failed a while ago is then tried again.
  State look();
  /// The `result` of tools/call. Throws HttpError for a tool that the server lacks, and Error if there is no result.
  Json call(const std::string& tool, const Json& arguments, const std::function<bool()>& wanted);
  /// Fails the calls under way, and begins to disconnect. The destructor waits for that.
  void stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void tend();
  void attend(const std::shared_ptr<Transport>& transport);
  void greet(Transport& transport, const Patience& patience);
  std::vector<ToolEntry> list_tools(Transport& transport, const Patience& patience);
  Json request(Transport& transport, const std::string& method, const Json& parameters, const Patience& patience);
  Json hear(const Json& received);
  std::shared_ptr<Transport> await_tool(const std::string& tool, const Patience& patience);
  void note_failure(const std::string& why);
  void lose(const Transport* transport, const std::string& why);

  const ServerEntry entry_;
  const std::chrono::duration<double> timeout_;
  std::atomic<std::int64_t> last_id_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
  std::shared_ptr<Transport> transport_;  // while it is ready
  std::chrono::steady_clock::time_point failed_at_;
  bool stale_ = false;  // it has other tools now, or may have hung
  std::jthread tender_;
};

}  // namespace varve::mcp
