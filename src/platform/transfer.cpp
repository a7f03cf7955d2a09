#include "platform/transfer.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "base/error.h"

namespace varve {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

}  // namespace

Transfer::Transfer(const std::string& url) : secure_(lower_case(url).starts_with("https:")) {
  if (!handle_) fail("libcurl could not be started");
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, "varve");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_HEADERFUNCTION, take_header);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, take_body);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_XFERINFOFUNCTION, tick);
  set(CURLOPT_XFERINFODATA, this);
  set(CURLOPT_NOPROGRESS, 0L);
}

void Transfer::add_header(const std::string& line) {
  headers_.reset(curl().append(headers_.release(), line.c_str()));
  set(CURLOPT_HTTPHEADER, headers_.get());
}

void Transfer::follow_redirects() {
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_REDIR_PROTOCOLS_STR, secure_ ? "https" : "http,https");
}

void Transfer::use_system_settings() {
  const char* direct = std::getenv("no_proxy") != nullptr ? std::getenv("no_proxy") : std::getenv("NO_PROXY");
  if (direct == nullptr || direct != std::string_view("*")) {
    set(CURLOPT_NOPROXY, message("localhost,127.0.0.1,::1,{}", direct != nullptr ? direct : "").c_str());
  }
  if (const char* certificates = std::getenv("SSL_CERT_FILE")) set(CURLOPT_CAINFO, certificates);
}

CURLcode Transfer::run(std::function<bool(std::string_view)> receive) {
  receive_ = std::move(receive);
  const CURLcode result = curl().perform(handle_.get());
  if (thrown_) std::rethrow_exception(thrown_);
  return hung_up_ ? CURLE_OK : result;
}

long Transfer::status() const {
  long code = 0;
  curl().get(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::size_t Transfer::take_header(char* data, std::size_t /*one*/, std::size_t size, void* self) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto& transfer = *static_cast<Transfer*>(self);
  std::string_view line(data, size);
  line = line.substr(0, line.find_last_not_of(kSpace) + 1);
  if (const std::size_t colon = line.find(':'); transfer.on_header && colon != line.npos) {
    const std::size_t value = std::min(line.find_first_not_of(kSpace, colon + 1), line.size());
    transfer.on_header(lower_case(line.substr(0, colon)), line.substr(value));
  }
  return size;
}

std::size_t Transfer::take_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  try {
    transfer.hung_up_ = !transfer.receive_({data, size});
    return transfer.hung_up_ ? 0 : size;
  } catch (...) {
    transfer.thrown_ = std::current_exception();
    return 0;
  }
}

int Transfer::tick(void* self, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  const auto& transfer = *static_cast<Transfer*>(self);
  return !transfer.goes_on || transfer.goes_on() ? 0 : 1;
}

}  // namespace varve
