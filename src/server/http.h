#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "server/server_options.h"

namespace varve {

/// A request that is answered with a status other than 400.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message) : Error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

inline HttpError shutting_down() { return {503, "the server is shutting down"}; }
inline HttpError client_left() { return {503, "the client left"}; }

/// How often a handler that waits asks whether its client is still there.
inline constexpr std::chrono::milliseconds kConnectionCheckInterval(100);

/// The status that answers a request which ended in `error`.
int status_of(const std::exception& error);

std::string to_base64(const std::string& bytes);

/// A request, for as long as its handler runs.
struct HttpRequest {
  std::string method;                                             // GET also for HEAD
  std::string path;                                               // decoded, and without the query
  std::function<std::string(const std::string& name)> header;     // empty if absent
  std::function<std::string(const std::string& name)> parameter;  // of the query; empty if absent
  std::function<std::string()> read_body;                         // once; throws HttpError
  std::function<bool()> connected;
};

/// The client's end of a streamed response.
struct HttpStream {
  std::function<void(std::string_view bytes)> send;
  std::function<bool()> connected;  // false too once a send has failed
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

/// JSON, server-sent events, text or nothing.
struct HttpResponse {
  int status = 200;
  std::string json;
  std::function<void(const HttpStream&)> stream_events;  // called after the headers have gone out; must not throw
  std::string text;
  HttpHeaders headers;
  const char* text_type = "text/plain; charset=utf-8";
};

/// Words a refusal in one API's dialect.
using Dialect = HttpResponse (*)(const std::exception& error);

class HttpService {
 public:
  virtual ~HttpService() = default;
  /// Does not throw.
  virtual HttpResponse answer(const HttpRequest& request) = 0;
  /// Words what the server refuses by itself. `path` is empty if the request did not get that far.
  virtual HttpResponse refuse(const std::string& path, const std::exception& error) const = 0;
};

/// Listens from construction to destruction, and holds clients to the limits. Each connection has a thread.
class HttpServer {
 public:
  /// Throws Error if it cannot listen.
  HttpServer(const ServerOptions& options, HttpService& service);
  /// Gives the connections a moment to finish, cuts the rest, and waits for their handlers.
  ~HttpServer();

  int port() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace varve
