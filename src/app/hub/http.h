#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "app/hub/settings.h"
#include "base/error.h"

namespace varve::hub {

/// A failure that may pass: a connection that was refused, dropped or silent, or a server that is busy.
class Interruption : public Error {
 public:
  using Error::Error;
};

inline constexpr std::string_view kOtherRoutes = "HF_ENDPOINT names a mirror of Hugging Face, and HTTPS_PROXY a proxy";

using Receiver = std::function<void(std::string_view)>;

struct ByteRange {
  std::uint64_t first = 0;
  std::optional<std::uint64_t> end;
};

/// Passes a resource to `receive`. If the server ignores the range, the bytes still begin at its first, but go on past
/// its end. Follows redirects. Returns the address of the next page, if there is one. Throws Interruption, as it also
/// does soon after `stop` is asked for, or Error, or what `receive` throws.
std::string http_get(const Settings& settings, const std::string& url, ByteRange range, const Receiver& receive,
                     const std::stop_token& stop = {});

/// Posts `json`, or gets if that is empty, with the token as a key. Passes on the answer whatever its status, and
/// returns that. It reaches this computer without a proxy, and follows no redirect. Throws as http_get does.
int http_call(const Settings& settings, const std::string& url, const std::string& json, const Receiver& receive);

/// Whether a whole address, with its scheme, names a loopback host.
bool is_on_this_computer(std::string_view url);

/// Percent-encodes all but letters, digits and the characters in `keep`.
std::string percent_encoded(std::string_view text, std::string_view keep);

}  // namespace varve::hub
