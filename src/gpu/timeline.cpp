#include "gpu/timeline.h"

#include <algorithm>

#include "gpu/kernels/rows.h"

namespace varve::gpu {
namespace {

constexpr std::size_t kMaxLaunches = 1 << 16;

}  // namespace

Timeline::Timeline(Queue& queue, Profile& profile)
    : queue_(queue), profile_(profile), stamps_(queue.driver().allocate(kMaxLaunches * sizeof(std::uint64_t))) {}

Timeline::~Timeline() { queue_.driver().release(stamps_); }

void Timeline::begin(Marks& marks) {
  marks_ = &marks;
  stage_ = kUnnamedStage;
  queue_.use_stamps([this](const char* kernel) {
    require(marks_->launches.size() < kMaxLaunches, "a pass fits the timeline");
    marks_->launches.push_back({stage_, kernel});
    return reinterpret_cast<std::uint64_t*>(stamps_) + (marks_->launches.size() - 1);
  });
  queue_.launch(kFetchWords, {1}, 0, {});  // does nothing but start the clock
}

void Timeline::end() {
  queue_.use_stamps({});
  marks_ = nullptr;
}

void Timeline::collect(const Marks& marks) {
  std::vector<std::uint64_t> ends(marks.launches.size());
  queue_.driver().copy(ends.data(), stamps_, ends.size() * sizeof(std::uint64_t), queue_.stream());
  queue_.driver().synchronize(queue_.stream());
  for (std::size_t i = 1; i < ends.size(); ++i) {
    ends[i] = std::max(ends[i], ends[i - 1]);
    const Marks::Launch& launch = marks.launches[i];
    profile_.stage(launch.stage).add_time(launch.kernel, 1e-9 * static_cast<double>(ends[i] - ends[i - 1]));
  }
  for (const Marks::Op& op : marks.ops) profile_.stage(op.stage).work += op.work;
}

}  // namespace varve::gpu
