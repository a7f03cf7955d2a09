#include <array>
#include <chrono>
#include <ctime>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/template.h"

namespace varve::jinja {
namespace {

Value range(const Arguments& arguments) {
  constexpr std::size_t kMostItems = 100'000;  // as in Jinja's sandbox
  const bool has_start = arguments.positional.size() > 1;
  const std::int64_t stop = arguments.get(has_start ? 1 : 0).integer();
  const std::int64_t step = arguments.get(2, "step", 1).integer();
  List items;
  for (std::int64_t at = has_start ? arguments.get(0).integer() : 0; step < 0 ? at > stop : at < stop;
       at = arithmetic("+", at, step).integer()) {
    if (items.size() == kMostItems) fail("a range has more than {} items", kMostItems);
    items.emplace_back(at);
  }
  return items;
}

Value dict(const Arguments& arguments) {
  Mapping entries = arguments.get(0, "", Mapping()).mapping();
  for (const auto& [key, value] : arguments.named) entries.set(key, value);
  return entries;
}

Value raise_exception(const Arguments& arguments) { throw Refusal(arguments.get(0, "message").text()); }

/// In UTC, so that servers in different places write the same prompt.
Value strftime_now(const Arguments& arguments) {
  using namespace std::chrono;
  const auto now = floor<seconds>(system_clock::now());
  const sys_days today = floor<days>(now);
  const year_month_day date(today);
  const hh_mm_ss clock(now - today);
  std::tm time{};
  time.tm_year = static_cast<int>(date.year()) - 1900;
  time.tm_mon = static_cast<int>(unsigned{date.month()}) - 1;
  time.tm_mday = static_cast<int>(unsigned{date.day()});
  time.tm_wday = static_cast<int>(weekday(today).c_encoding());
  time.tm_yday = static_cast<int>((today - sys_days(date.year() / January / 1)).count());
  time.tm_hour = static_cast<int>(clock.hours().count());
  time.tm_min = static_cast<int>(clock.minutes().count());
  time.tm_sec = static_cast<int>(clock.seconds().count());

  std::array<char, 256> text{};
  const Value format = arguments.get(0, "format");
  return std::string(text.data(), std::strftime(text.data(), text.size(), format.string().c_str(), &time));
}

}  // namespace

const Mapping& global_functions() {
  static const Mapping functions = {{"dict", Value(Function(dict))},
                                    {"raise_exception", Value(Function(raise_exception))},
                                    {"range", Value(Function(range))},
                                    {"strftime_now", Value(Function(strftime_now))}};
  return functions;
}

}  // namespace varve::jinja
