#include "client.h"

#include <httplib.h>

#include <chrono>
#include <stdexcept>

namespace varve::testing {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

Answer answer_of(const httplib::Result& result) {
  if (!result) throw std::runtime_error("no answer: " + httplib::to_string(result.error()));
  return {result->status, result->get_header_value("Content-Type"), result->body};
}

}  // namespace

std::vector<std::string> Answer::events() const {
  constexpr std::string_view kOpening = "data: ";
  std::vector<std::string> found;
  for (std::string_view rest = body; !rest.empty();) {
    const std::size_t end = rest.find("\n\n");
    if (!rest.starts_with(kOpening) || end == std::string_view::npos) throw std::runtime_error("not events: " + body);
    found.emplace_back(rest.substr(kOpening.size(), end - kOpening.size()));
    rest.remove_prefix(end + 2);
  }
  return found;
}

Answer Client::get(const std::string& path) const {
  return answer_of(httplib::Client(kLoopback, port_).Get(path, httplib::Headers(headers_.begin(), headers_.end())));
}

Answer Client::post_text(const std::string& path, const std::string& body, const std::string& type) const {
  const httplib::Headers headers(headers_.begin(), headers_.end());
  httplib::Client client(kLoopback, port_);
  client.set_write_timeout(std::chrono::minutes(2));  // on Windows, for the whole body rather than for some of it
  return answer_of(client.Post(path, headers, body, type));
}

void Client::post_and_leave(const std::string& path, const Json& body) const {
  httplib::Client client(kLoopback, port_);
  client.set_read_timeout(std::chrono::milliseconds(300));
  client.Post(path, {}, body.dump(), "application/json", [](const char*, std::size_t) { return false; });
}

}  // namespace varve::testing
