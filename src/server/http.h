#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace varve {

inline constexpr std::size_t kMaxBodyBytes = std::size_t{32} << 20;

/// A request that is answered with a status other than 400.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message) : Error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

/// A request, for as long as its handler runs.
struct HttpRequest {
  std::function<std::string(const std::string& name)> header;  // empty if absent
  std::function<std::string()> read_body;                      // once; throws HttpError
  std::function<bool()> connected;
};

/// The client's end of a streamed response.
struct HttpStream {
  std::function<void(std::string_view bytes)> send;
  std::function<bool()> connected;  // false too once a send has failed
};

/// JSON, or else server-sent events.
struct HttpResponse {
  int status = 200;
  std::string json;
  std::function<void(const HttpStream&)> stream_events;  // called after the headers have gone out; must not throw
};

struct HttpRoute {
  enum class Method { kGet, kPost };

  Method method;
  std::string path;
  std::function<HttpResponse(const HttpRequest&)> handle;
};

/// Listens from construction to destruction. Each connection has a thread.
class HttpServer {
 public:
  /// Words whatever a handler throws, and what the server refuses by itself.
  using Explain = std::function<HttpResponse(const std::exception&)>;

  /// Throws Error if it cannot listen. Port 0 takes any that is free.
  HttpServer(const std::string& host, int port, const std::vector<HttpRoute>& routes, Explain explain);
  /// Waits for the handlers that are running.
  ~HttpServer();

  int port() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace varve
