#include "support/connection.h"

#ifdef _WIN32
#include <winsock2.h>
#else
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

#include <array>
#include <sstream>
#include <stdexcept>

#include "base/error.h"

namespace varve::testing {
namespace {

constexpr int kHungMilliseconds = 120'000;

#ifdef _WIN32
constexpr int SOCK_CLOEXEC = 0, MSG_NOSIGNAL = 0;
int poll(pollfd* wanted, int count, int milliseconds) { return WSAPoll(wanted, count, milliseconds); }
void close(int socket) { closesocket(socket); }
#endif

bool is_readable(int socket, int milliseconds) {
  pollfd wanted{.events = POLLIN};
  wanted.fd = socket;
  return poll(&wanted, 1, milliseconds) != 0;
}

}  // namespace

std::string request_head(std::string_view method, std::string_view path, std::size_t body_bytes, Headers headers) {
  headers.insert({{"Host", "127.0.0.1:8080"}, {"Connection", "close"}});
  if (method == "POST") {
    headers.insert({{"Content-Type", "application/json"}, {"Content-Length", std::to_string(body_bytes)}});
  }
  std::string head = message("{} {} HTTP/1.1\r\n", method, path);
  for (const auto& [name, value] : headers) {
    if (!value.empty()) head += message("{}: {}\r\n", name, value);
  }
  return head + "\r\n";
}

Connection::Connection(int port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) return;
  close(socket_);
  throw std::runtime_error("nothing listens on port " + std::to_string(port));
}

Connection::~Connection() { close(socket_); }

bool Connection::send(std::string_view bytes) const {
  return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool Connection::has_news() const { return is_readable(socket_, 0); }

bool Connection::await(std::string_view text, int times) {
  for (std::size_t from = 0; times > 0; --times) {
    while (received_.find(text, from) == std::string::npos) {
      if (!receive()) return false;
    }
    from = received_.find(text, from) + text.size();
  }
  return true;
}

Response Connection::response() {
  while (receive()) {
  }
  const std::size_t end = received_.find("\r\n\r\n");
  if (end == std::string::npos) throw std::runtime_error("no response, but: " + received_);
  Response response{.status = std::stoi(received_.substr(received_.find(' '))), .body = received_.substr(end + 4)};
  std::istringstream lines(received_.substr(0, end + 2));
  for (std::string line; std::getline(lines, line);) {
    line.pop_back();
    if (const std::size_t colon = line.find(": "); colon != std::string::npos) {
      response.headers[line.substr(0, colon)] = line.substr(colon + 2);
    }
  }
  return response;
}

bool Connection::receive() {
  if (!is_readable(socket_, kHungMilliseconds)) throw std::runtime_error("the server hangs, after: " + received_);
  std::array<char, 4096> bytes{};
  const ssize_t count = recv(socket_, bytes.data(), bytes.size(), 0);
  if (count > 0) received_.append(bytes.data(), count);
  return count > 0;
}

Response fetch(int port, std::string_view method, std::string_view path, std::string_view body,
               const Headers& headers) {
  Connection connection(port);
  connection.send(request_head(method, path, body.size(), headers).append(body));
  return connection.response();
}

}  // namespace varve::testing
