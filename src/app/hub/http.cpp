#include "app/hub/http.h"

#include <algorithm>
#include <cctype>

#include "platform/transfer.h"
#include "server/access.h"

namespace varve::hub {
namespace {

constexpr long kSlowestBytesPerSecond = 1024;  // a trickle counts as silence

void prepare(Transfer& transfer, const Settings& settings, long slowest_bytes_per_second) {
  transfer.set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(settings.longest_connecting.count()));
  transfer.set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings.longest_silence.count()));
  transfer.set(CURLOPT_LOW_SPEED_LIMIT, slowest_bytes_per_second);
  if (!settings.certificates.empty()) transfer.set(CURLOPT_CAINFO, settings.certificates.c_str());
  if (!settings.token.empty()) {
    // libcurl keeps credentials from any other host that it is redirected to.
    transfer.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    transfer.set(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }
}

void check(CURLcode result, const std::string& url) {
  if (result == CURLE_OK) return;
  if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
    fail("{}: {}; SSL_CERT_FILE names the certificates to trust", url, curl().reason(result));
  }
  throw Interruption(message("{}: {}", url, curl().reason(result)));
}

[[noreturn]] void refused(const std::string& url, long status) {
  const std::string answer = message("{} answered {}", url, status);
  if (status == 408 || status == 429 || status >= 500) throw Interruption(answer);
  fail("{}; check the model's name, and set HF_TOKEN if it is private or gated", answer);
}

}  // namespace

std::string http_get(const Settings& settings, const std::string& url, ByteRange range, const Receiver& receive,
                     const std::stop_token& stop) {
  Transfer transfer(url);
  prepare(transfer, settings, kSlowestBytesPerSecond);
  transfer.follow_redirects();
  transfer.set(CURLOPT_FAILONERROR, 1L);
  if (range.first > 0 || range.end) {
    transfer.set(CURLOPT_RANGE, message("{}-{}", range.first, range.end ? std::to_string(*range.end - 1) : "").c_str());
  }
  transfer.goes_on = [&] { return !stop.stop_requested(); };
  std::string next_page;
  transfer.on_header = [&](std::string_view name, std::string_view value) {
    const std::size_t end = value.find(">; rel=\"next\"");
    if (name != "link" || end == value.npos) return;
    const std::size_t start = value.rfind('<', end) + 1;
    next_page = value.substr(start, end - start);
  };

  std::uint64_t unwanted = range.first;  // bytes to drop, if the whole resource comes
  const CURLcode result = transfer.run([&](std::string_view piece) {
    if (transfer.status() >= 300) return true;
    if (transfer.status() == 206) unwanted = 0;
    const std::size_t skipped = std::min<std::uint64_t>(piece.size(), unwanted);
    unwanted -= skipped;
    receive(piece.substr(skipped));
    return true;
  });
  if (result != CURLE_HTTP_RETURNED_ERROR || transfer.status() < 400) check(result, url);
  if (transfer.status() >= 300) refused(url, transfer.status());
  return next_page;
}

int http_call(const Settings& settings, const std::string& url, const std::string& json, const Receiver& receive) {
  Transfer transfer(url);
  prepare(transfer, settings, 1);
  if (is_on_this_computer(url)) transfer.set(CURLOPT_PROXY, "");
  if (!json.empty()) {
    transfer.add_header("Content-Type: application/json");
    transfer.add_header("Expect:");  // or it would wait for leave to send a long body
    transfer.set(CURLOPT_POSTFIELDS, json.c_str());
  }
  const CURLcode result = transfer.run([&](std::string_view piece) {
    receive(piece);
    return true;
  });
  check(result, url);
  return static_cast<int>(transfer.status());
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
