// A program of our own, with a message on each line of its standard input and output.

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "server/mcp/transport.h"

namespace varve::mcp {
namespace {

using namespace std::chrono_literals;

/// Some servers print a banner there, or a line for each call. One that prints only such lines is no server.
constexpr int kMostStrayLines = 10'000;

class StdioTransport final : public Transport {
 public:
  StdioTransport(const Program& program, Listener listener)
      : listener_(std::move(listener)), child_(program), reader_([this] { listen(); }) {}
  ~StdioTransport() override { child_.end(0s); }

  Json exchange(const Json& message, const Patience& patience) override {
    if (!is_request(message)) {
      send(message, patience);
      return {};
    }
    const Awaited awaited(*this, to_text(message.at("id")));
    send(message, patience);
    while (true) {
      if (Json response = awaited.take(); !response.is_null()) return response;
      patience.check();
    }
  }

  void close() override {
    child_.end(2s);
    reader_.join();
  }

 private:
  /// Keeps a place for a response. One that comes when there is none is dropped.
  class Awaited {
   public:
    Awaited(StdioTransport& owner, std::string id) : owner_(owner), id_(std::move(id)) {
      const std::scoped_lock lock(owner_.mutex_);
      owner_.responses_[id_] = nullptr;
    }
    ~Awaited() {
      const std::scoped_lock lock(owner_.mutex_);
      owner_.responses_.erase(id_);
    }

    /// Null if it does not come within a glance.
    Json take() const {
      std::unique_lock lock(owner_.mutex_);
      Json& response = owner_.responses_.at(id_);
      owner_.changed_.wait_for(lock, Patience::kGlance, [&] { return !response.is_null() || !owner_.end_.empty(); });
      if (response.is_null() && !owner_.end_.empty()) throw Broken(owner_.end_);
      return std::move(response);
    }

   private:
    StdioTransport& owner_;
    std::string id_;
  };

  void send(const Json& message, const Patience& patience) {
    const std::string line = to_text(message) + '\n';
    std::future<bool> written = std::async(std::launch::async, [&] {
      const std::scoped_lock lock(writing_);
      return child_.write(line);
    });
    while (written.wait_for(Patience::kGlance) != std::future_status::ready) {
      if (patience.lasts()) continue;
      child_.end(0s);  // half a line cannot be taken back
      throw Broken("it stopped reading its input");
    }
    if (!written.get()) throw Broken(how_it_ended());
  }

  std::string how_it_ended() {
    const std::optional<int> status = child_.status_within(1s);
    return status ? message("it exited with status {}", *status) : "it closed its input or output";
  }

  void listen() {
    std::string why;
    try {
      read_lines();
      why = how_it_ended();
    } catch (const std::exception& error) {
      why = error.what();
    }
    listener_.lost(why);
    const std::scoped_lock lock(mutex_);
    end_ = why;
    changed_.notify_all();
  }

  void read_lines() {
    std::string line;
    for (std::string bytes = child_.read(); !bytes.empty(); bytes = child_.read()) {
      std::string_view rest = bytes;
      for (std::size_t end = rest.find('\n'); end != rest.npos; end = rest.find('\n')) {
        receive(parse_message(std::exchange(line, {}).append(rest.substr(0, end))));
        rest.remove_prefix(end + 1);
      }
      line += rest;
      if (line.size() > kMaxMessageBytes) fail("it sent a message of more than {} MiB", kMaxMessageBytes >> 20);
    }
  }

  void receive(Json message) {
    stray_lines_ = message.is_null() ? stray_lines_ + 1 : 0;
    if (stray_lines_ > kMostStrayLines) fail("what it prints is not MCP");
    if (message.contains("method")) {
      if (const Json response = listener_.hear(message); !response.is_null()) send(response, Patience(10s));
    } else if (message.contains("id")) {
      const std::scoped_lock lock(mutex_);
      if (const auto place = responses_.find(to_text(message["id"])); place != responses_.end()) {
        place->second = std::move(message);
        changed_.notify_all();
      }
    }
  }

  Listener listener_;
  ChildProcess child_;
  std::mutex writing_, mutex_;
  std::condition_variable changed_;
  std::map<std::string, Json> responses_;  // by id
  std::string end_;                        // why no more will come
  int stray_lines_ = 0;
  std::jthread reader_;
};

}  // namespace

std::unique_ptr<Transport> open_transport(const Program& program, Listener listener) {
  try {
    return std::make_unique<StdioTransport>(program, std::move(listener));
  } catch (const Error& error) {
    fail("its command could not be started: {}", error.what());
  }
}

}  // namespace varve::mcp
