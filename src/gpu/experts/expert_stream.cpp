#include "gpu/experts/expert_stream.h"

#include <algorithm>

namespace varve::gpu {

ExpertStream::ExpertStream(Driver& driver, Stream arithmetic, const SlotTable& slots)
    : driver_(driver), arithmetic_(arithmetic), copies_(driver.create_stream()), slots_(slots) {
  // The whole ring then holds about what a layer lacks when a third of the experts are cached.
  constexpr int kWavesPerBank = 12;
  std::vector<std::size_t> wave_bytes;
  for (const ExpertBank& bank : slots.banks()) {
    buffer_bytes_ = std::max(buffer_bytes_, bank.shape.record_bytes());
    wave_bytes.push_back(bank.experts / kWavesPerBank * bank.shape.record_bytes());
  }
  // Not the very largest, which is a draft layer's that is never streamed.
  std::ranges::sort(wave_bytes);
  buffer_bytes_ = round_up(std::max(buffer_bytes_, wave_bytes[wave_bytes.size() * 7 / 8]), kDeviceAlignment);
  for (Event& event : filled_) event = driver.create_event();
  for (Event& event : emptied_) event = driver.create_event();
}

void ExpertStream::use_buffers(std::span<std::uint8_t> memory) {
  memory_ = memory.data();
  buffers_ = memory.size() / buffer_bytes_;
  // What was enqueued so far may still be using this memory for something else.
  for (std::size_t i = 0; i < buffers_; ++i) driver_.record(emptied_.at(i), arithmetic_);
}

void ExpertStream::request(const ExpertBank& bank, std::span<const int> rows_of_expert) {
  const std::size_t capacity = buffer_bytes_ / bank.shape.record_bytes();
  bool room = false;
  for (int expert = 0; expert < bank.experts; ++expert) {
    if (slots_.slot(bank.index, expert) != nullptr) continue;
    if (!rows_of_expert.empty() && rows_of_expert[expert] == 0) continue;
    if (!room) waves_.push_back({bank.index, {}, memory_ + (released_ + waves_.size()) % buffers_ * buffer_bytes_});
    waves_.back().experts.push_back(expert);
    room = waves_.back().experts.size() < capacity;
  }
  start_copies();
}

void ExpertStream::start_copies() {
  for (; started_ < released_ + std::min(buffers_, waves_.size()); ++started_) {
    const Wave& wave = waves_[started_ - released_];
    const ExpertBank& bank = slots_.banks()[wave.bank];
    const std::size_t bytes = bank.shape.record_bytes();
    driver_.wait(copies_, emptied_.at(started_ % buffers_));
    // Neighbours in the bank go as one copy, which is a little faster.
    for (std::size_t first = 0, end = 1; first < wave.experts.size(); first = end++) {
      while (end < wave.experts.size() && wave.experts[end] == wave.experts[end - 1] + 1) ++end;
      driver_.copy(wave.buffer + first * bytes, bank.record(wave.experts[first]), (end - first) * bytes, copies_);
    }
    driver_.record(filled_.at(started_ % buffers_), copies_);
  }
}

void ExpertStream::acquire() { driver_.wait(arithmetic_, filled_.at(released_ % buffers_)); }

void ExpertStream::release() {
  driver_.record(emptied_.at(released_ % buffers_), arithmetic_);
  waves_.pop_front();
  ++released_;
  start_copies();
}

void ExpertStream::finish() {
  if (started_ > 0) driver_.synchronize(copies_);
  waves_.clear();
  started_ = released_ = 0;
}

}  // namespace varve::gpu
