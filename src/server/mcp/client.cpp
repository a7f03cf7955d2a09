#include "server/mcp/client.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/log.h"
#include "server/http.h"

namespace varve::mcp {
namespace {

using namespace std::chrono_literals;

/// The newest first. They agree on all that is used here.
constexpr std::array<std::string_view, 4> kVersions{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
constexpr std::size_t kMostTools = 1024;
constexpr auto kRestAfterFailure = 30s;
constexpr int kMethodNotFound = -32601;

/// An error in place of a result. Its words are the server's.
class Refusal : public Error {
 public:
  using Error::Error;
};

Json notification(const std::string& method, const Json& parameters) {
  return {{"jsonrpc", "2.0"}, {"method", method}, {"params", parameters}};
}

void call_off(Transport& transport, const Json& id) {
  try {
    transport.exchange(notification("notifications/cancelled", {{"requestId", id}}), Patience(1s));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the caller has a failure to tell already
  }
}

}  // namespace

Client::Client(ServerEntry entry, std::chrono::duration<double> timeout) : entry_(std::move(entry)), timeout_(timeout) {
  if (entry_.disabled) {
    state_.status = Status::kDisabled;
  } else {
    tender_ = std::jthread([this] { tend(); });
  }
}

Client::State Client::look() {
  const Lock lock(mutex_);
  if (state_.status != Status::kFailed || std::chrono::steady_clock::now() - failed_at_ < kRestAfterFailure) {
    return state_;
  }
  changed_.notify_all();
  return state_ = {};
}

Json Client::call(const std::string& tool, const Json& arguments, const std::function<bool()>& wanted) {
  const Patience patience(timeout_, [&] { return !stopping_ && wanted(); });
  for (bool first = true;; first = false) {
    const std::shared_ptr<Transport> transport = await_tool(tool, patience);
    try {
      return request(*transport, "tools/call", {{"name", tool}, {"arguments", arguments}}, patience);
    } catch (const Expired& error) {
      lose(transport.get(), error.what());
      if (!first) throw;
    } catch (const Broken& error) {
      lose(transport.get(), error.what());
      throw;
    } catch (const GaveUp&) {
      const Lock lock(mutex_);
      stale_ = true;
      changed_.notify_all();
      throw;
    }
  }
}

void Client::stop() {
  const Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void Client::tend() {
  const Listener listener{[this](const Json& received) { return hear(received); },
                          [this](const std::string& why) { lose(nullptr, why); }};
  while (!stopping_) {
    std::shared_ptr<Transport> transport;
    try {
      transport = std::visit([&](const auto& place) { return open_transport(place, listener); }, entry_.place);
      attend(transport);
    } catch (const Refusal& refusal) {
      log_warning("MCP server {} says: {:.500}", name(), refusal.what());
      const Lock lock(mutex_);
      note_failure("it refused to start or to list its tools; the log has its words");
    } catch (const std::exception& error) {
      const Lock lock(mutex_);
      note_failure(error.what());
    }
    if (transport) transport->close();
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || state_.status == Status::kStarting; });
  }
}

/// Returns when the connection has been lost, or is no longer wanted.
void Client::attend(const std::shared_ptr<Transport>& transport) {
  const auto running = [this] { return !stopping_; };
  const Patience to_start(timeout_, running);
  greet(*transport, to_start);
  std::vector<ToolEntry> tools = list_tools(*transport, to_start);
  log_info("MCP server {} has {} tools", name(), tools.size());

  Lock lock(mutex_);
  transport_ = transport;
  while (transport_) {
    state_ = {.status = Status::kReady, .tools = std::move(tools)};
    changed_.notify_all();
    changed_.wait(lock, [&] { return stopping_ || !transport_ || stale_; });
    if (!std::exchange(stale_, false) || stopping_ || !transport_) return;
    lock.unlock();
    try {
      tools = list_tools(*transport, Patience(timeout_, running));
    } catch (const Broken& error) {
      return lose(transport.get(), error.what());
    }
    lock.lock();
    changed_.wait_for(lock, 100ms, [&] { return stopping_.load(); });  // a server may say so after every listing
  }
}

void Client::greet(Transport& transport, const Patience& patience) {
  const Json result = request(transport, "initialize",
                              {{"protocolVersion", kVersions.front()},
                               {"capabilities", Json::object()},
                               {"clientInfo", {{"name", "varve"}, {"version", VARVE_VERSION}}}},
                              patience);
  const std::string version = Field(&result, "its result")["protocolVersion"].text();
  if (std::ranges::count(kVersions, version) == 0) {
    fail("it speaks no version of MCP from {} to {}", kVersions.back(), kVersions.front());
  }
  transport.agree_on(version);
  transport.exchange(notification("notifications/initialized", Json::object()), patience);
}

std::vector<ToolEntry> Client::list_tools(Transport& transport, const Patience& patience) {
  std::vector<ToolEntry> tools;
  Json parameters = Json::object();
  for (std::size_t pages = 1;; ++pages) {
    const Json result = request(transport, "tools/list", parameters, patience);
    const Field page(&result, "its result");
    for (const Field& tool : page["tools"].items()) {
      const Field schema = tool["inputSchema"];
      tools.push_back({tool["name"].text(), tool["description"].text_or(""),
                       schema ? schema.object_text() : R"({"type":"object"})"});
    }
    if (std::max(tools.size(), pages) > kMostTools) fail("it has more than {} tools, or pages of them", kMostTools);
    if (page["nextCursor"].text_or("").empty()) return tools;
    parameters["cursor"] = page["nextCursor"].text();
  }
}

Json Client::request(Transport& transport, const std::string& method, const Json& parameters,
                     const Patience& patience) {
  Json sent = notification(method, parameters), response;
  sent["id"] = ++last_id_;
  try {
    response = transport.exchange(sent, patience);
  } catch (const GaveUp&) {
    if (method == "tools/call") call_off(transport, sent["id"]);
    throw;
  }
  if (const Field error = Field(&response, "its response")["error"])
    throw Refusal(error["message"].text_or("an error"));
  return std::move(response["result"]);
}

Json Client::hear(const Json& received) {
  if (received.at("method") == "notifications/tools/list_changed") {
    const Lock lock(mutex_);
    stale_ = true;
    changed_.notify_all();
  }
  if (!is_request(received)) return {};
  Json response = {{"jsonrpc", "2.0"}, {"id", received.at("id")}};
  if (received.at("method") == "ping") {
    response["result"] = Json::object();
  } else {
    response["error"] = {{"code", kMethodNotFound}, {"message", "this client only calls tools"}};
  }
  return response;
}

std::shared_ptr<Transport> Client::await_tool(const std::string& tool, const Patience& patience) {
  Lock lock(mutex_);
  if (state_.status == Status::kDisabled) throw HttpError(409, message("the MCP server {} is disabled", name()));
  if (state_.status == Status::kFailed) state_ = {};
  changed_.notify_all();
  do {
    patience.check();
  } while (!changed_.wait_for(lock, Patience::kGlance, [&] { return state_.status != Status::kStarting; }));
  if (state_.status == Status::kFailed) throw Error(state_.error);
  if (std::ranges::count(state_.tools, tool, &ToolEntry::name) == 0) {
    throw HttpError(404, message("the MCP server {} has no tool {:.100}", name(), tool));
  }
  return transport_;
}

/// With the lock held.
void Client::note_failure(const std::string& why) {
  if (!stopping_) log_warning("MCP server {} failed: {}", name(), why);
  state_ = {.status = Status::kFailed, .error = why};
  transport_ = nullptr;
  failed_at_ = std::chrono::steady_clock::now();
  changed_.notify_all();
}

/// Null stands for whichever is in use.
void Client::lose(const Transport* transport, const std::string& why) {
  const Lock lock(mutex_);
  if (transport_ && (transport == nullptr || transport == transport_.get())) note_failure(why);
}

}  // namespace varve::mcp
