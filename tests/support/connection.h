#pragma once

#include <map>
#include <string>
#include <string_view>

namespace varve::testing {

using Headers = std::map<std::string, std::string>;

struct Response {
  int status = 0;
  Headers headers;
  std::string body;  // as it was sent, with any chunks' sizes

  /// Empty if absent.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

/// The head of a request that closes its connection. `headers` are laid over the usual ones; an empty one is left out.
std::string request_head(std::string_view method, std::string_view path, std::size_t body_bytes, Headers headers = {});

/// A socket to a server of the test's own on 127.0.0.1, for sending just what, and just when, the test likes.
class Connection {
 public:
  /// Throws std::runtime_error if nothing listens.
  explicit Connection(int port);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// False if the server no longer listens.
  bool send(std::string_view bytes) const;
  bool has_news() const;
  /// Waits until `text` has arrived so many times. False if the server closes first.
  bool await(std::string_view text, int times = 1);
  /// Waits for the server to close.
  Response response();

 private:
  bool receive();

  int socket_;
  std::string received_;
};

Response fetch(int port, std::string_view method, std::string_view path, std::string_view body = "",
               const Headers& headers = {});

}  // namespace varve::testing
