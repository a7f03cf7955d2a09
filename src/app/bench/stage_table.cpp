#include "app/bench/stage_table.h"

#include <fmt/base.h>

namespace varve::bench {

StageTable::StageTable(std::string_view title, const Peaks& peaks, TimeUnit unit)
    : peaks_(peaks), units_per_second_(unit == TimeUnit::kMilliseconds ? 1e3 : 1e6) {
  fmt::print("\n{:<34}{:>10}{:>10}{:>10}{:>10}{:>9}\n", title, unit == TimeUnit::kMilliseconds ? "ms" : "us", "MB",
             "GFLOP", "floor", "of floor");
}

void StageTable::print_row(std::string_view name, double seconds, const Work& work, double floor_seconds,
                           int repeats) const {
  const double scale = units_per_second_ / repeats;
  fmt::print("{:<34}{:>10.2f}", name, seconds * scale);
  if (floor_seconds > 0) {
    fmt::print("{:>10.1f}{:>10.2f}{:>10.2f}{:>8.0f}%", work.bytes / 1e6 / repeats, work.flops / 1e9 / repeats,
               floor_seconds * scale, 100 * floor_seconds / seconds);
  }
  fmt::print("\n");
}

void StageTable::add(const Profile::Stage& stage, int repeats) const {
  print_row(stage.name, stage.seconds(), stage.work, peaks_.floor_seconds(stage.work), repeats);
  if (stage.parts.size() == 1) return;
  for (const Profile::Part& part : stage.parts) {
    fmt::print("  {:<26}{:>5}x{:>10.2f}\n", part.kernel, part.launches / repeats,
               part.seconds * units_per_second_ / repeats);
  }
}

void StageTable::add(const Profile& profile, int repeats, std::string_view total) const {
  Work work;
  double seconds = 0, floor_seconds = 0;
  for (const Profile::Stage& stage : profile.stages) {
    add(stage, repeats);
    work += stage.work;
    seconds += stage.seconds();
    floor_seconds += peaks_.floor_seconds(stage.work);
  }
  print_row(total, seconds, work, floor_seconds, repeats);
}

}  // namespace varve::bench
