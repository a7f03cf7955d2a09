#pragma once

#include <cstdint>
#include <functional>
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

/// Passes a resource to `receive`, from byte `offset` on even if the server ignores ranges. Follows redirects. Returns
/// the address of its next page, if it has one. Throws Interruption, Error, or what `receive` throws.
std::string http_get(const Settings& settings, const std::string& url, std::uint64_t offset,
                     const std::function<void(std::string_view)>& receive);

/// Percent-encodes all but letters, digits and the characters in `keep`.
std::string percent_encoded(std::string_view text, std::string_view keep);

}  // namespace varve::hub
