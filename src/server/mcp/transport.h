#pragma once

// How JSON-RPC messages reach a server. The errors here are shown by GET /mcp, so they never quote a server's address,
// headers, variables or words.

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "server/json_field.h"
#include "server/mcp/options.h"

namespace varve::mcp {

inline constexpr std::size_t kMaxMessageBytes = std::size_t{32} << 20;

/// The connection is of no more use.
class Broken : public Error {
 public:
  using Error::Error;
};

/// The server has forgotten the session, and so has not acted on the message.
class Expired : public Broken {
 public:
  using Broken::Broken;
};

/// The time ran out, or nobody wants the answer any more.
class GaveUp : public Error {
 public:
  using Error::Error;
};

/// How long an answer is waited for. Whoever waits looks at it every `kGlance`.
class Patience {
 public:
  static constexpr std::chrono::milliseconds kGlance{50};

  explicit Patience(std::chrono::duration<double> time, std::function<bool()> wanted = {});

  bool lasts() const;
  /// Throws GaveUp unless it lasts.
  void check() const;

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> time_;
  std::function<bool()> wanted_;
};

/// What a transport tells its owner, from any thread, until it is closed.
struct Listener {
  /// Of a request or a notification from the server. Returns the response, or null for none.
  std::function<Json(const Json& message)> hear;
  std::function<void(const std::string& why)> lost;
};

/// Safe from any thread.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Returns the response to a request, and null for any other message. Throws Broken or GaveUp.
  virtual Json exchange(const Json& message, const Patience& patience) = 0;
  /// Called once, before any other thread has the transport.
  virtual void agree_on(const std::string& /*protocol_version*/) {}
  /// Takes a few seconds at most. Called once.
  virtual void close() = 0;
};

/// Both throw Error.
std::unique_ptr<Transport> open_transport(const Program& program, Listener listener);
std::unique_ptr<Transport> open_transport(const Endpoint& endpoint, Listener listener);

/// Null if `text` is no message of JSON-RPC.
Json parse_message(std::string_view text);
bool is_request(const Json& message);

}  // namespace varve::mcp
