#include "server/image_fetcher.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "chat/image_file.h"
#include "platform/file.h"
#include "platform/transfer.h"
#include "text/utf8.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestAddress = 8192;

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char code = 0;
    const bool escaped = text[at] == '%' && at + 2 < text.size() &&
                         std::from_chars(&text[at + 1], &text[at + 2] + 1, code, 16).ptr == &text[at + 2] + 1;
    plain += escaped ? static_cast<char>(code) : text[at];
    if (escaped) at += 2;
  }
  return plain;
}

/// What follows "file://". A drive comes after a slash.
std::string path_in_url(std::string_view rest) {
  if (rest.starts_with("localhost/")) rest.remove_prefix(rest.find('/'));
  const std::string path = percent_decoded(rest);
  return path.starts_with('/') && path.find(':') == 2 ? path.substr(1) : path;
}

bool lies_in(const fs::path& folder, const fs::path& path) {
  const fs::path relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

std::string ImageFetcher::fetch(std::string_view address) {
  constexpr std::string_view kFile = "file://";
  address = trim(address);
  const std::string start = to_lower(address.substr(0, 8));
  if (start.starts_with("data:")) return from_data_url(address);
  if (address.empty() || address.size() > kLongestAddress) {
    fail("must be a data URL, which starts like data:image/png;base64,");
  }
  if (start.starts_with("http://") || start.starts_with("https://")) return download(std::string(address));
  return start.starts_with(kFile) ? read(path_in_url(address.substr(kFile.size()))) : read(address);
}

std::string ImageFetcher::from_data_url(std::string_view url) {
  const std::size_t comma = url.find(',');
  if (comma == url.npos || !to_lower(url.substr(0, comma)).ends_with(";base64")) {
    fail("must be in base64, and start like data:image/png;base64,");
  }
  const std::string_view text = url.substr(comma + 1);
  std::optional<std::string> bytes =
      from_base64(text.find('%') == text.npos ? std::string(text) : percent_decoded(text));
  if (!bytes) fail("is not valid base64");
  count(bytes->size());
  return *std::move(bytes);
}

std::string ImageFetcher::download(const std::string& url) {
  if (!places_.web) fail("is a web address; send a data URL, or start the server with --image-urls");
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(began_ + places_.patience - std::chrono::steady_clock::now());
  Transfer transfer(url);
  transfer.use_system_settings();
  transfer.follow_redirects();
  transfer.set(CURLOPT_TIMEOUT_MS, std::max(static_cast<long>(left.count()), 1L));
  transfer.goes_on = wanted_;
  std::string bytes;
  const CURLcode result = transfer.run([&](std::string_view piece) {
    count(piece.size());
    bytes += piece;
    return transfer.status() < 300;
  });
  if (result == CURLE_OPERATION_TIMEDOUT) {
    fail("did not arrive within {:g} s", std::chrono::duration<double>(places_.patience).count());
  }
  if (result != CURLE_OK) fail("could not be fetched: {}", curl().reason(result));
  if (transfer.status() >= 300) fail("could not be fetched: its server answered {}", transfer.status());
  return bytes;
}

std::string ImageFetcher::read(std::string_view path) {
  if (places_.folder.empty()) {
    fail("must be a data URL, which starts like data:image/png;base64, as the server has no --image-dir for paths");
  }
  std::error_code error;
  const fs::path named = fs::absolute(places_.folder), folder = fs::canonical(named, error);
  const fs::path asked = folder / valid_utf8(path);
  // Nothing outside is even looked at, and the answer never tells what is there.
  const bool may_be_inside = !error && (lies_in(folder, asked) || lies_in(named, asked));
  const fs::path real = may_be_inside ? fs::canonical(asked, error) : fs::path();
  if (!lies_in(folder, real) || !fs::is_regular_file(real, error))
    fail("is not a file within the server's --image-dir");
  count(fs::file_size(real));
  try {
    return read_file(real);
  } catch (const Error& failure) {
    fail("could not be read: {}", failure.what());
  }
}

void ImageFetcher::count(std::size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > kMaxImageBytes) fail("takes the request's images past their limit of {} MiB", kMaxImageBytes >> 20);
}

}  // namespace varve
