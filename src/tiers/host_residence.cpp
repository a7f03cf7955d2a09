#include "tiers/host_residence.h"

#include <algorithm>

#include "base/portable.h"
#include "cpu/cpu_device.h"
#include "platform/heap.h"

namespace varve {
namespace {

bool is_workspace(ByteRange range) { return range.first == 0; }

void for_each_huge_page(std::size_t offset, ByteRange range, const auto& visit) {
  const std::size_t end = ceil_div(offset + range.end, kHugePageBytes);
  for (std::size_t page = (offset + range.first) / kHugePageBytes; page < end; ++page) visit(page);
}

}  // namespace

HostResidence::~HostResidence() {
  if (auto* cpu = dynamic_cast<cpu::CpuDevice*>(&device())) cpu->watch_routes(nullptr);
}

ExpertMap HostResidence::expert_map() const {
  ExpertMap map = Residence::expert_map();
  for (ExpertId id = 0; std::vector<MappedExpert>& row : map) {
    for (MappedExpert& expert : row) expert.heat = ranking_.score(id++);
  }
  return map;
}

void HostResidence::count_routes(const Experts& op) {
  const ExpertId first = first_of_bank_[op.bank.index];
  const std::span routes(op.routes, static_cast<std::size_t>(op.rows) * op.used);
  if (op.rows > kNarrowRows) return ranking_.count_prompt(first, op.bank.experts, routes, op.used);
  ranking_.note(first, routes);
  ranking_.catch_up();
}

void HostResidence::on_open(std::span<const ExpertBank> banks, std::span<std::uint8_t> spare) {
  spare_start_ = kept_bytes_ = spare.data() - memory_.data();
  blocks_in_.resize(ceil_div(memory_.size(), kHugePageBytes));
  for (const ExpertBank& bank : banks) first_of_bank_.push_back(first_of_bank_.back() + bank.experts);
  ranking_ = ExpertRanking(first_of_bank_.back());
  if (auto* cpu = dynamic_cast<cpu::CpuDevice*>(&device())) {
    cpu->watch_routes([this](const Experts& op) { count_routes(op); });
  }
}

void HostResidence::on_borrow(ByteRange range) {
  if (is_workspace(range)) {
    kept_bytes_ = std::max(kept_bytes_, spare_start_ + range.end);
  } else {
    for_each_huge_page(spare_start_, range, [&](std::size_t page) { ++blocks_in_[page]; });
  }
}

void HostResidence::on_return(ByteRange range) {
  if (is_workspace(range)) return;
  for_each_huge_page(spare_start_, range, [&](std::size_t page) {
    const std::size_t first = page * kHugePageBytes;
    if (--blocks_in_[page] == 0 && first >= kept_bytes_) release_pages({memory_.data() + first, kHugePageBytes});
  });
}

}  // namespace varve
