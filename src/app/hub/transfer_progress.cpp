#include "app/hub/transfer_progress.h"

#include <cmath>
#include <cstdio>

#include "base/log.h"
#include "base/stopwatch.h"
#include "platform/terminal.h"

namespace varve::hub {
namespace {

std::string duration_text(double seconds) {
  if (seconds < 90) return message("{:.0f} s", std::ceil(seconds));
  return seconds < 5400 ? message("{:.0f} min", seconds / 60) : message("{:.1f} h", seconds / 3600);
}

}  // namespace

std::string progress_line(std::string_view label, std::uint64_t done_bytes, std::uint64_t total_bytes,
                          double bytes_per_second) {
  std::string line = message("{} {:3}% of {}", label, 100 * done_bytes / total_bytes, byte_count(total_bytes));
  if (bytes_per_second < 1 || done_bytes >= total_bytes) return line;
  return message("{}, {}/s, {} left", line, byte_count(static_cast<std::uint64_t>(bytes_per_second)),
                 duration_text(static_cast<double>(total_bytes - done_bytes) / bytes_per_second));
}

TransferProgress::TransferProgress(std::string_view label, std::uint64_t total_bytes)
    : label_(label), total_bytes_(total_bytes), terminal_(is_terminal(StandardStream::kError)) {}

TransferProgress::~TransferProgress() {
  if (line_open_) std::fputc('\n', stderr);
}

void TransferProgress::show(std::uint64_t done_bytes) {
  constexpr double kRedrawSeconds = 0.5, kRememberedSeconds = 10;
  if (total_bytes_ == 0) return;
  const Moment now{std::chrono::steady_clock::now(), done_bytes};
  if (!begun_) {
    // What an earlier run left says nothing of the rate.
    shown_ = {now.time, done_bytes < total_bytes_ ? done_bytes : 0};
    begun_ = true;
  }
  const double seconds = seconds_since(shown_.time);
  const bool next_tenth = 10 * done_bytes / total_bytes_ > 10 * shown_.bytes / total_bytes_;
  const bool due = done_bytes == total_bytes_ || (seconds > kRedrawSeconds && (terminal_ || next_tenth));
  if (!due || shown_.bytes == total_bytes_) return;

  const double rate = static_cast<double>(done_bytes - shown_.bytes) / seconds;
  bytes_per_second_ =
      bytes_per_second_ == 0 ? rate : std::lerp(bytes_per_second_, rate, std::min(1.0, seconds / kRememberedSeconds));
  shown_ = now;
  const std::string line = progress_line(label_, done_bytes, total_bytes_, bytes_per_second_);
  if (!terminal_) return log_line(line);
  line_open_ = done_bytes < total_bytes_;
  fmt::print(stderr, "\r{:60}{}", line, line_open_ ? "" : "\n");
}

}  // namespace varve::hub
