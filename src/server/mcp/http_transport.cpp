// Streamable HTTP: each message is a POST, and a response comes as its body or as one of its server-sent events.

#include <nlohmann/json.hpp>
#include <utility>

#include "platform/transfer.h"
#include "server/mcp/transport.h"
#include "text/utf8.h"

namespace varve::mcp {
namespace {

using namespace std::chrono_literals;

/// Finds the messages in a body that arrives in pieces.
class Body {
 public:
  explicit Body(std::function<void(Json)> receive) : receive_(std::move(receive)) {}

  void push(std::string_view bytes, bool events) {
    for (std::size_t end = bytes.find('\n'); events && end != bytes.npos; end = bytes.find('\n')) {
      read_line(std::exchange(line_, {}).append(bytes.substr(0, end)));
      bytes.remove_prefix(end + 1);
    }
    (events ? line_ : data_) += bytes;
    if (line_.size() + data_.size() > kMaxMessageBytes) {
      throw Broken(message("it sent a message of more than {} MiB", kMaxMessageBytes >> 20));
    }
  }

  void finish() { receive_(parse_message(std::exchange(data_, {}))); }

 private:
  void read_line(std::string_view line) {
    constexpr std::string_view kData = "data:";
    if (line.starts_with(kData)) data_.append(line.substr(kData.size())).push_back('\n');
    if (line.empty() || line == "\r") finish();
  }

  std::function<void(Json)> receive_;
  std::string line_, data_;
};

struct Answer {
  long status = 0;
  std::string session;
};

/// Receives a piece of a body, and whether that is a stream of events. Returns true once it has had enough.
using Receiver = std::function<bool(std::string_view bytes, bool events)>;

const char* advice_on(long status) {
  if (status == 401 || status == 403) return "; check its headers";
  if (status < 400) return "; name the address that it redirects to";
  return status == 404 || status == 405 ? "; its url must be that of streamable HTTP, which usually ends in /mcp" : "";
}

class HttpTransport final : public Transport {
 public:
  HttpTransport(const Endpoint& endpoint, Listener listener) : url_(endpoint.url), listener_(std::move(listener)) {
    for (const auto& [name, value] : endpoint.headers) headers_.push_back(name + ": " + value);
  }

  Json exchange(const Json& sent, const Patience& patience) override {
    Json response;
    Body body([&](Json received) {
      if (received.contains("method")) {
        if (const Json answer = listener_.hear(received); !answer.is_null()) exchange(answer, patience);
      } else if (received.contains("id") && received["id"] == sent.at("id")) {
        response = std::move(received);
      }
    });
    const auto [status, session] = send("POST", to_text(sent), patience, [&](std::string_view bytes, bool events) {
      if (!is_request(sent)) return true;
      body.push(bytes, events);
      return !response.is_null();
    });
    if (status == 404 && has_session_) throw Expired("it has forgotten the session");
    if (status >= 300) throw Broken(message("it answered with status {}{}", status, advice_on(status)));
    if (!is_request(sent)) return {};
    if (response.is_null()) body.finish();
    if (response.is_null()) throw Broken("its answer ended without a response in MCP");
    if (sent.at("method") == "initialize" && !session.empty()) {
      headers_.push_back("Mcp-Session-Id: " + session);
      has_session_ = true;
    }
    return response;
  }

  void agree_on(const std::string& protocol_version) override {
    headers_.push_back("MCP-Protocol-Version: " + protocol_version);
  }

  void close() override {
    if (!has_session_) return;
    try {
      send("DELETE", "", Patience(1s), [](std::string_view, bool) { return true; });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the server then drops the session in its own time
    }
  }

 private:
  /// Follows no redirect, since the headers may hold a key.
  Answer send(const char* method, const std::string& body, const Patience& patience, const Receiver& receive) const {
    Transfer transfer(url_);
    transfer.use_system_settings();
    for (const std::string& header : headers_) transfer.add_header(header);
    transfer.set(CURLOPT_CUSTOMREQUEST, method);
    if (!body.empty()) transfer.set(CURLOPT_POSTFIELDS, body.c_str());
    transfer.goes_on = [&] { return patience.lasts(); };
    std::string session;
    bool events = false;
    transfer.on_header = [&](std::string_view name, std::string_view value) {
      if (name == "mcp-session-id") session = value;
      if (name == "content-type") events = to_lower(value).starts_with("text/event-stream");
    };
    const CURLcode result =
        transfer.run([&](std::string_view piece) { return transfer.status() < 300 && !receive(piece, events); });
    if (result == CURLE_OK) return {transfer.status(), session};
    patience.check();
    throw Broken(message("it could not be reached: {}", curl().reason(result)));
  }

  std::string url_;
  Listener listener_;
  std::vector<std::string> headers_ = {"Content-Type: application/json", "Accept: application/json, text/event-stream",
                                       "Expect:"};
  bool has_session_ = false;
};

}  // namespace

std::unique_ptr<Transport> open_transport(const Endpoint& endpoint, Listener listener) {
  return std::make_unique<HttpTransport>(endpoint, std::move(listener));
}

}  // namespace varve::mcp
