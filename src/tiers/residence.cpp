#include "tiers/residence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ops/arena.h"
#include "tiers/ram_tier.h"

namespace varve {

Residence::Residence(Device& device, std::span<std::uint8_t> memory, cpu::WorkerPool& pool)
    : device_(device),
      kv_type_(device.kv_type()),
      spare_(memory.first(memory.size() / kDeviceAlignment * kDeviceAlignment)),
      experts_(pool) {}

std::uint8_t* Residence::allocate(std::size_t bytes) {
  require(!blocks_, "weights are placed before the residence opens");
  if (bytes > spare_.size()) run_short("weights", bytes);
  std::uint8_t* address = spare_.data();
  spare_ = spare_.subspan(round_up(bytes, kDeviceAlignment));
  return address;
}

ExpertBank Residence::load_experts(const ExpertSource& source, const Progress& progress) {
  require(!blocks_, "experts are loaded before the residence opens");
  const ExpertBank bank = experts_.load(source, progress);
  if (bank.store == nullptr) on_experts_memory({bank.records, bank.record(bank.experts)});
  return bank;
}

void Residence::open(const std::function<void()>& alive) {
  require(!blocks_, "a residence opens once");
  blocks_.emplace(spare_.size());
  experts_.check_pages();
  if (tier() != nullptr) {
    for (const Pages& memory : tier()->allocate(alive)) on_experts_memory(memory.bytes());
  }
  on_open(experts_.banks(), spare_);
  if (tier() != nullptr) tier()->fill(known_order());
}

ExpertStatistics Residence::statistics() const { return {.disk = tier() != nullptr ? tier()->counts() : DiskCounts()}; }

ExpertMap Residence::expert_map() const {
  using enum MappedExpert::Tier;
  ExpertMap map;
  for (const ExpertBank& bank : experts_.banks()) {
    std::vector<MappedExpert>& row = map.emplace_back(bank.experts);
    for (int expert = 0; expert < bank.experts; ++expert) {
      row[expert].tier = bank.store == nullptr || bank.store->at_hand(bank.index, expert) ? kRam : kDisk;
    }
  }
  return map;
}

std::shared_ptr<std::uint8_t> Residence::take(std::size_t bytes) {
  // A stage without attention has empty pages, which need addresses all the same.
  const std::size_t rounded = round_up(std::max<std::size_t>(bytes, 1), kDeviceAlignment);
  const std::optional<ByteRange> range = blocks_.value().take(rounded, workspace_bytes_);
  if (!range) run_short("a longer context", bytes);
  on_borrow(*range);
  return {spare_.data() + range->first, [this, taken = *range](std::uint8_t* /*address*/) {
            blocks_->give_back(taken);
            on_return(taken);
          }};
}

std::size_t Residence::spare_bytes() const { return blocks_ ? blocks_->free_bytes() : spare_.size(); }

std::span<std::uint8_t> Residence::begin_pass(int rows, std::size_t workspace_bytes) {
  if (workspace_bytes > blocks_.value().lowest_taken()) run_short("the workspace of a pass", workspace_bytes);
  if (rows <= kNarrowRows) narrow_workspace_bytes_ = std::max(narrow_workspace_bytes_, workspace_bytes);
  resize_workspace(std::max(narrow_workspace_bytes_, workspace_bytes));
  if (tier() != nullptr) tier()->begin_pass(rows <= kNarrowRows);
  on_begin(rows);
  return spare_.first(workspace_bytes);
}

void Residence::end_pass() {
  resize_workspace(narrow_workspace_bytes_);
  on_end();
}

std::span<float> Residence::receive(const float* from, std::size_t count) {
  const std::span<std::uint8_t> inbox = grown(inbox_, count * sizeof(float));
  device_.download(inbox.data(), from, inbox.size());
  return {reinterpret_cast<float*>(inbox.data()), count};
}

std::span<std::uint8_t> Residence::grown(Pages& box, std::size_t bytes) {
  if (bytes > box.size()) {
    Pages larger(round_up(bytes + bytes / 8, kHugePageBytes));
    on_new_box(box.bytes(), larger.bytes());
    box = std::move(larger);
  }
  return box.bytes().first(bytes);
}

void Residence::resize_workspace(std::size_t bytes) {
  if (bytes == workspace_bytes_) return;
  on_borrow({0, bytes});
  on_return({0, workspace_bytes_});
  workspace_bytes_ = bytes;
}

void Residence::run_short(const char* purpose, std::size_t bytes) const {
  throw OutOfMemory(message(
      "out of memory on {}: no room for {} for {}, with {} unused. Send fewer or shorter requests at once, or lower "
      "--context or --parallel",
      device_.name(), byte_count(bytes), purpose, byte_count(spare_bytes())));
}

}  // namespace varve
