#include "gpu/experts/expert_stream.h"

#include <algorithm>

#include "base/portable.h"
#include "ops/arena.h"

namespace varve::gpu {

ExpertStream::ExpertStream(Driver& driver, Stream arithmetic)
    : driver_(driver), arithmetic_(arithmetic), copies_(driver.create_stream()) {}

void ExpertStream::begin(std::span<std::uint8_t> memory) {
  memory_ = memory;
  release(0);  // what was enqueued so far may still be using this memory for something else
}

void ExpertStream::finish() {
  if (sent_ > 0) driver_.synchronize(copies_);
  while (!filled_.empty()) drop_first(filled_);
  while (!emptied_.empty()) drop_first(emptied_);
  sent_ = marked_ = landed_ = released_ = writable_ = 0;
}

ExpertStream::Position ExpertStream::start_of(std::size_t bytes) const {
  return sent_ % capacity() + bytes <= capacity() ? sent_ : round_up(sent_, capacity());
}

bool ExpertStream::has_room(std::size_t record_bytes) const {
  const std::size_t bytes = round_up(record_bytes, kDeviceAlignment);
  return start_of(bytes) + bytes <= released_ + capacity();
}

const std::uint8_t* ExpertStream::send(std::span<const std::uint8_t> record) {
  if (!has_room(record.size())) return nullptr;
  const std::size_t bytes = round_up(record.size(), kDeviceAlignment);
  const Position start = start_of(bytes);
  while (writable_ < start + bytes) {
    driver_.wait(copies_, emptied_.front().event);
    writable_ = drop_first(emptied_);
  }
  std::uint8_t* place = &memory_[start % capacity()];
  driver_.copy(place, record.data(), record.size(), copies_);
  sent_ = start + bytes;
  if (sent_ - marked_ >= batch_bytes()) end_batch();
  return place;
}

ExpertStream::Position ExpertStream::landed() {
  while (!filled_.empty() && driver_.reached(filled_.front().event)) landed_ = drop_first(filled_);
  return landed_;
}

void ExpertStream::acquire(Position end) {
  if (end <= landed_) return;
  if (end > marked_) end_batch();
  driver_.wait(arithmetic_, std::ranges::lower_bound(filled_, end, {}, &Mark::end)->event);
}

void ExpertStream::release(Position end) {
  released_ = end;
  emptied_.push_back(mark(end + capacity(), arithmetic_));
}

ExpertStream::Mark ExpertStream::mark(Position end, Stream stream) {
  if (spare_events_.empty()) spare_events_.push_back(driver_.create_event());
  const Event event = spare_events_.back();
  spare_events_.pop_back();
  driver_.record(event, stream);
  return {end, event};
}

void ExpertStream::end_batch() {
  marked_ = sent_;
  filled_.push_back(mark(sent_, copies_));
}

ExpertStream::Position ExpertStream::drop_first(std::deque<Mark>& marks) {
  const Mark first = marks.front();
  marks.pop_front();
  spare_events_.push_back(first.event);
  return first.end;
}

}  // namespace varve::gpu
