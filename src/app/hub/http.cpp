#include "app/hub/http.h"

#include <algorithm>
#include <cctype>
#include <exception>
#include <memory>

#include "platform/curl.h"
#include "server/access.h"
#include "text/utf8.h"

namespace varve::hub {
namespace {

constexpr long kSlowestBytesPerSecond = 1024;  // a trickle counts as silence

class Transfer {
 public:
  Transfer(const Settings& settings, const std::string& url, const Receiver& receive) : url_(url), receive_(receive) {
    if (!handle_) fail("libcurl could not be started");
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "varve");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(settings.longest_connecting.count()));
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings.longest_silence.count()));
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    if (!settings.certificates.empty()) set(CURLOPT_CAINFO, settings.certificates.c_str());
    if (!settings.token.empty()) {
      // libcurl keeps credentials from any other host that it is redirected to.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
    }
  }

  std::string get(ByteRange range, const std::stop_token& stop) {
    unwanted_ = range.first;
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_REDIR_PROTOCOLS_STR, url_.starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_LOW_SPEED_LIMIT, kSlowestBytesPerSecond);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, on_tick);
    set(CURLOPT_XFERINFODATA, &stop);
    if (range.first > 0 || range.end) {
      set(CURLOPT_RANGE, message("{}-{}", range.first, range.end ? std::to_string(*range.end - 1) : "").c_str());
    }
    perform();
    if (status() >= 300) refused(status());
    return next_page_;
  }

  int call(const std::string& json) {
    any_status_ = true;
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    if (is_on_this_computer(url_)) set(CURLOPT_PROXY, "");
    // libcurl only reads this list. Without "Expect:", it would wait for leave to send a long body.
    std::string type = "Content-Type: application/json", expect = "Expect:";
    curl_slist last{expect.data(), nullptr}, headers{type.data(), &last};
    if (!json.empty()) {
      set(CURLOPT_HTTPHEADER, &headers);
      set(CURLOPT_POSTFIELDS, json.c_str());
    }
    perform();
    return static_cast<int>(status());
  }

 private:
  template <class T>
  void set(CURLoption option, T value) {
    curl().set(handle_.get(), option, value);
  }

  void perform() {
    const CURLcode result = curl().perform(handle_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (result == CURLE_OK || (result == CURLE_HTTP_RETURNED_ERROR && status() >= 400)) return;
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
      fail("{}: {}; SSL_CERT_FILE names the certificates to trust", url_, curl().reason(result));
    }
    throw Interruption(message("{}: {}", url_, curl().reason(result)));
  }

  long status() const {
    long code = 0;
    curl().get(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  [[noreturn]] void refused(long code) const {
    const std::string answer = message("{} answered {}", url_, code);
    if (code == 408 || code == 429 || code >= 500) throw Interruption(answer);
    fail("{}; check the model's name, and set HF_TOKEN if it is private or gated", answer);
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (transfer.status() >= 300 && !transfer.any_status_) return size;
    if (transfer.status() == 206) transfer.unwanted_ = 0;
    const std::size_t skipped = std::min<std::uint64_t>(size, transfer.unwanted_);
    transfer.unwanted_ -= skipped;
    try {
      transfer.receive_({data + skipped, size - skipped});
      return size;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return 0;
    }
  }

  static int on_tick(void* stop, curl_off_t /*size*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
  }

  /// Looks for `Link: <address>; rel="next"`.
  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    const std::string_view line(data, size);
    const std::size_t end = line.find(">; rel=\"next\"");
    if (end != line.npos && to_lower(line).starts_with("link:")) {
      const std::size_t start = line.rfind('<', end) + 1;
      static_cast<Transfer*>(self)->next_page_ = line.substr(start, end - start);
    }
    return size;
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl().open(), curl().close};
  const std::string& url_;
  const Receiver& receive_;
  bool any_status_ = false;
  std::uint64_t unwanted_ = 0;  // bytes to drop, if the whole resource comes
  std::string next_page_;
  std::exception_ptr thrown_;
};

}  // namespace

std::string http_get(const Settings& settings, const std::string& url, ByteRange range, const Receiver& receive,
                     const std::stop_token& stop) {
  return Transfer(settings, url, receive).get(range, stop);
}

int http_call(const Settings& settings, const std::string& url, const std::string& json, const Receiver& receive) {
  return Transfer(settings, url, receive).call(json);
}

bool is_on_this_computer(std::string_view url) {
  url.remove_prefix(url.find("//") + 2);
  const std::string_view host =
      url.starts_with('[') ? url.substr(1, url.find(']') - 1) : url.substr(0, url.find_first_of(":/"));
  return is_loopback(std::string(host));
}

std::string percent_encoded(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char byte : text) {
    const int code = static_cast<unsigned char>(byte);
    encoded +=
        std::isalnum(code) != 0 || keep.find(byte) != keep.npos ? std::string(1, byte) : message("%{:02X}", code);
  }
  return encoded;
}

}  // namespace varve::hub
