#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "ops/accelerator.h"
#include "platform/pages.h"

namespace varve::testing {

/// A card that does no arithmetic. A background copy spoils its destination at once, and lands only when the test lets
/// it, so that reading a slot too early, or reusing one too soon, shows in its bytes.
class FakeCard : public Accelerator {
 public:
  explicit FakeCard(std::size_t bytes) : memory_(bytes) {}

  void land(std::size_t copies) { await(landed_ + std::min(copies, flying_.size())); }
  std::size_t in_flight() const { return flying_.size(); }
  ExpertHost& host() const { return *host_; }
  const std::uint8_t* slot(int bank, int expert) const { return slots_[bank][expert]; }

  /// Whether reading the expert from its slot, if it has one, gives its record.
  bool is_sound(int bank, int expert) const {
    const std::uint8_t* record = slot(bank, expert);
    return record == nullptr ||
           std::memcmp(record, banks_[bank].record(expert), banks_[bank].shape.record_bytes()) == 0;
  }
  bool all_are_sound() const {
    return std::ranges::all_of(banks_, [&](const ExpertBank& bank) {
      for (int expert = 0; expert < bank.experts; ++expert) {
        if (!is_sound(bank.index, expert)) return false;
      }
      return true;
    });
  }
  std::size_t published(int bank) const { return slots_[bank].size() - std::ranges::count(slots_[bank], nullptr); }
  std::size_t published() const {
    std::size_t total = 0;
    for (const ExpertBank& bank : banks_) total += published(bank.index);
    return total;
  }

  /// Copies an expert to one of its bank's landings, as a kernel would. Null if there are not that many.
  const std::uint8_t* pull(int bank, int expert, std::size_t landing) {
    if (landing >= landings_[bank].size()) return nullptr;
    std::memcpy(landings_[bank][landing], banks_[bank].record(expert), banks_[bank].shape.record_bytes());
    return landings_[bank][landing];
  }

  /// Fills and publishes a slot at once, as a wide pass would.
  void place(int bank, Placement placement) {
    std::memcpy(placement.slot, banks_[bank].record(placement.expert), banks_[bank].shape.record_bytes());
    set_slot(bank, placement.expert, placement.slot);
  }

  bool allows_pinning = true;
  std::size_t pinnable_bytes = SIZE_MAX;
  int pageable_copies = 0;
  std::map<const std::uint8_t*, std::size_t> pinned;
  std::size_t downloaded_bytes = 0;
  std::map<int, PullShare> offered_share;  // by bank
  int waits = 0;
  int calls = 0;  // that start copies or ask after them

  std::size_t free_bytes() const override { return memory_.size(); }
  std::span<std::uint8_t> reserve(std::size_t bytes) override { return memory_.bytes().first(bytes); }
  bool pin(std::span<const std::uint8_t> memory) override {
    const std::lock_guard lock(pinning_);
    if (memory.size() > pinnable_bytes) return false;
    pinnable_bytes -= memory.size();
    return allows_pinning && pinned.emplace(memory.data(), memory.size()).second;
  }
  void unpin(std::span<const std::uint8_t> memory) override { pinned.erase(memory.data()); }

  void attach(std::span<const ExpertBank> banks, ExpertHost& host) override {
    attach(banks);
    host_ = &host;
  }
  void attach(std::span<const ExpertBank> banks) {
    banks_.assign(banks.begin(), banks.end());
    for (const ExpertBank& bank : banks) slots_.emplace_back(bank.experts);
  }
  void set_slot(int bank, int expert, const std::uint8_t* record) override { slots_[bank][expert] = record; }

  void offer_landings(int bank, std::span<std::uint8_t* const> slots, PullShare share) override {
    offered_share[bank] = share;
    landings_[bank].assign(slots.begin(), slots.end());
  }

  CopyTicket copy_in_background(std::uint8_t* to, const std::uint8_t* from, std::size_t bytes) override {
    ++calls;
    const std::uint8_t* on_host = from >= memory_.data() && from < memory_.data() + memory_.size() ? to : from;
    const auto has_it = [&](const auto& range) {
      return on_host >= range.first && on_host < range.first + range.second;
    };
    if (std::ranges::none_of(pinned, has_it) && !has_it(std::pair(mapped_.data(), mapped_.size()))) ++pageable_copies;
    const auto reads_it = [&](const Copy& copy) { return copy.from < to + bytes && to < copy.from + copy.bytes; };
    if (on_host == to || std::ranges::none_of(flying_, reads_it)) std::memset(to, 0xEE, bytes);
    flying_.push_back({to, from, bytes});
    return landed_ + flying_.size();
  }
  CopyTicket landed() override {
    ++calls;
    return landed_;
  }
  void await(CopyTicket ticket) override {
    ++waits;
    for (; landed_ < ticket; ++landed_, flying_.pop_front()) {
      std::memcpy(flying_.front().to, flying_.front().from, flying_.front().bytes);
    }
  }

  void download_in_background(std::uint8_t* to, const std::uint8_t* from, std::size_t bytes) override {
    std::memset(to, 0xEE, bytes);
    downloading_.push_back({to, from, bytes});
  }
  void finish_downloads() override {
    for (const auto& [to, from, bytes] : std::exchange(downloading_, {})) download(to, from, bytes);
  }

  std::string name() const override { return "fake card"; }
  void use_hot_parts(std::span<std::uint8_t* const> /*parts*/) override {}
  KvType kv_type() const override { return KvType::kF16; }
  void upload(void*, const void*, std::size_t) override {}
  void download(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
    downloaded_bytes += bytes;
  }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void zero(void*, std::size_t) override {}
  void* allocate_mapped(std::size_t bytes) override { return (mapped_ = Pages(bytes)).data(); }
  std::size_t scratch_bytes(const Pass&) override { return 0; }
  void run(const Pass&, std::span<std::uint8_t>) override {}
  void project(const Project&) override {}
  void swiglu(const SwiGlu&) override {}
  void copy_rows(const CopyRows&) override {}
  void residual_write(const ResidualWrite&) override {}
  void norm_read(const NormRead&) override {}
  void hyper_read(const HyperRead&) override {}
  void delta_net(const DeltaNet&) override {}
  void select_blocks(const SelectBlocks&) override {}
  void attend(const Attend&) override {}
  void ngram_mix(const NgramMix&) override {}
  void route(const RouteRows&) override {}
  void experts(const Experts&) override {}
  void sample(const Sample&) override {}

 private:
  struct Copy {
    std::uint8_t* to;
    const std::uint8_t* from;
    std::size_t bytes;
  };

  Pages memory_;
  Pages mapped_;  // only the latest
  std::vector<ExpertBank> banks_;
  ExpertHost* host_ = nullptr;
  std::vector<std::vector<const std::uint8_t*>> slots_;
  std::map<int, std::vector<std::uint8_t*>> landings_;
  std::deque<Copy> flying_;
  std::vector<Copy> downloading_;
  std::mutex pinning_;
  CopyTicket landed_ = 0;
};

}  // namespace varve::testing
