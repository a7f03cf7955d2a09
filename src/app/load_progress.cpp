#include "app/load_progress.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include "base/log.h"
#include "platform/terminal.h"

namespace varve {

LoadProgress::LoadProgress(std::string_view label) : label_(label), terminal_(is_terminal(StandardStream::kError)) {}

LoadProgress::~LoadProgress() {
  if (line_open_) std::fputc('\n', stderr);
}

void LoadProgress::show(std::uint64_t done_bytes, std::uint64_t total_bytes) {
  constexpr int kBarWidth = 16;  // a line that wraps cannot be redrawn
  if (total_bytes == 0) return;
  const int percent = static_cast<int>(100 * std::min(done_bytes, total_bytes) / total_bytes);
  const int steps = terminal_ ? percent : percent / 20;
  if (steps <= steps_shown_) return;
  steps_shown_ = steps;

  const std::string amount = message("{:3}% of {}", percent, byte_count(total_bytes));
  if (!terminal_) return log_info("{} {}", label_, amount);
  line_open_ = percent < 100;
  const std::string bar(percent * kBarWidth / 100, '#');
  fmt::print(stderr, "\r{} [{:{}}] {}{}", label_, bar, kBarWidth, amount, line_open_ ? "" : "\n");
}

}  // namespace varve
