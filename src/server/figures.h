#pragma once

#include <nlohmann/json.hpp>

#include "engine/activity.h"
#include "server/journal.h"
#include "server/json_field.h"

// What several status routes report alike. A figure that is not known is null, never 0.

namespace varve {

inline constexpr double kMilliseconds = 1000;  // in a second

Json ratio(auto part, auto whole) {
  return whole > 0 ? Json(static_cast<double>(part) / static_cast<double>(whole)) : Json();
}

/// `request` may be null, here and below.
Json count_of(const RequestActivity* request, int RequestActivity::* count);
/// Tokens a second of its reply so far.
Json rate_of(const RequestActivity* request);
/// The newest first.
Json recent_requests(const Journal::Summary& journal);
Json totals_of(const Journal::Summary& journal);
Json ram_figures();

}  // namespace varve
