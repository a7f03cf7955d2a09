#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace varve::testing {

using Json = nlohmann::json;

struct Answer {
  int status;
  std::string content_type;
  std::string body;

  Json json() const { return Json::parse(body); }
  /// The data of each server-sent event.
  std::vector<std::string> events() const;
};

/// Talks to a server of the test's own, on a loopback port.
class Client {
 public:
  explicit Client(int port, std::map<std::string, std::string> headers = {})
      : port_(port), headers_(std::move(headers)) {}

  Answer get(const std::string& path) const;
  Answer post_text(const std::string& path, const std::string& body,
                   const std::string& type = "application/json") const;
  Answer post(const std::string& path, const Json& body) const { return post_text(path, body.dump()); }
  /// Hangs up at the first bytes of an answer, or after a moment without any.
  void post_and_leave(const std::string& path, const Json& body) const;

 private:
  int port_;
  std::map<std::string, std::string> headers_;
};

}  // namespace varve::testing
