// Streamable HTTP: each message is a POST, and a response comes as its body or as one of its server-sent events.

#include <cstdlib>
#include <exception>
#include <nlohmann/json.hpp>
#include <utility>

#include "platform/curl.h"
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

/// One HTTP request. It follows no redirect, since the headers may hold a key.
class Transfer {
 public:
  Transfer(const std::string& url, const std::vector<std::string>& headers, const Patience& patience)
      : patience_(patience) {
    if (!handle_) fail("libcurl could not be started");
    for (const std::string& header : headers) headers_.reset(curl().append(headers_.release(), header.c_str()));
    const char* direct = std::getenv("no_proxy") != nullptr ? std::getenv("no_proxy") : std::getenv("NO_PROXY");
    if (direct == nullptr || direct != std::string_view("*")) {
      set(CURLOPT_NOPROXY, message("localhost,127.0.0.1,::1,{}", direct != nullptr ? direct : "").c_str());
    }
    if (const char* certificates = std::getenv("SSL_CERT_FILE")) set(CURLOPT_CAINFO, certificates);
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_USERAGENT, "varve");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  /// Hangs up once `receive` returns true. Returns the status.
  long run(const char* method, const std::string& body, const std::function<bool(std::string_view, bool)>& receive) {
    receive_ = receive;
    set(CURLOPT_CUSTOMREQUEST, method);
    if (!body.empty()) set(CURLOPT_POSTFIELDS, body.c_str());
    const CURLcode result = curl().perform(handle_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (result == CURLE_OK || done_) return status();
    patience_.check();
    throw Broken(message("it could not be reached: {}", curl().reason(result)));
  }

  const std::string& session() const { return session_; }

 private:
  template <class T>
  void set(CURLoption option, T value) {
    curl().set(handle_.get(), option, value);
  }

  long status() const {
    long code = 0;
    curl().get(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    const std::string_view line(data, size);
    const std::string name = to_lower(line.substr(0, line.find(':')));
    const std::string_view value = trim(line.substr(line.find(':') + 1));
    if (name == "mcp-session-id") transfer.session_ = value;
    if (name == "content-type") transfer.events_ = to_lower(value).starts_with("text/event-stream");
    return size;
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.done_ = transfer.status() >= 300 || transfer.receive_({data, size}, transfer.events_);
      return transfer.done_ ? 0 : size;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return 0;
    }
  }

  /// Called once a second at least.
  static int on_progress(void* self, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                         curl_off_t /*sent*/) {
    return static_cast<Transfer*>(self)->patience_.lasts() ? 0 : 1;
  }

  const Patience& patience_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl().free_list};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl().open(), curl().close};
  std::function<bool(std::string_view, bool)> receive_;
  std::string session_;
  bool events_ = false;
  bool done_ = false;
  std::exception_ptr thrown_;
};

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
    Transfer transfer(url_, headers_, patience);
    const long status = transfer.run("POST", to_text(sent), [&](std::string_view bytes, bool events) {
      if (!is_request(sent)) return true;
      body.push(bytes, events);
      return !response.is_null();
    });
    if (status == 404 && has_session_) throw Expired("it has forgotten the session");
    if (status >= 300) throw Broken(message("it answered with status {}{}", status, advice_on(status)));
    if (!is_request(sent)) return {};
    if (response.is_null()) body.finish();
    if (response.is_null()) throw Broken("its answer ended without a response in MCP");
    if (sent.at("method") == "initialize" && !transfer.session().empty()) {
      headers_.push_back("Mcp-Session-Id: " + transfer.session());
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
      const Patience patience(1s);
      Transfer(url_, headers_, patience).run("DELETE", "", [](std::string_view, bool) { return true; });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the server then drops the session in its own time
    }
  }

 private:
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
