#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace varve {

/// Writes one line to standard error. Safe from any thread.
void log_line(std::string_view line);

template <class... Args>
void log_info(fmt::format_string<Args...> pattern, Args&&... arguments) {
  log_line(format_message(pattern.get(), fmt::make_format_args(arguments...)));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> pattern, Args&&... arguments) {
  log_line("warning: " + format_message(pattern.get(), fmt::make_format_args(arguments...)));
}

/// "1.5 GiB", "320 MiB", "12 B".
std::string byte_count(std::uint64_t bytes);

/// Told how far a long job has come. It may throw to abandon the job.
using Progress = std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)>;

}  // namespace varve
