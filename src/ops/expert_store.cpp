#include "ops/expert_store.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace varve {
namespace {

/// A larger group would keep the disk waiting for the memory that it holds.
constexpr std::size_t kMostInGroup = 64;

class Group {
 public:
  explicit Group(const ExpertBank& bank) : bank_(bank) {}
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    for (const HeldExpert& each : held_) bank_.store->let_go(bank_.index, each.expert);
  }

  /// Only the first may take waiting for.
  bool add(int expert) {
    if (!held_.empty() && (held_.size() == kMostInGroup || !bank_.store->at_hand(bank_.index, expert))) return false;
    const std::uint8_t* record = bank_.store->hold(bank_.index, expert);
    require(record != nullptr || !held_.empty(), "a store has room for one expert");
    if (record != nullptr) held_.push_back({expert, record});
    return record != nullptr;
  }
  std::span<const HeldExpert> held() const { return held_; }

 private:
  const ExpertBank& bank_;
  std::vector<HeldExpert> held_;
};

}  // namespace

void use_in_groups(const ExpertBank& bank, std::vector<int> experts,
                   const std::function<void(std::span<const HeldExpert>)>& use) {
  if (bank.store == nullptr) {
    std::vector<HeldExpert> all;
    for (const int expert : experts) all.push_back({expert, bank.record(expert)});
    return use(all);
  }
  std::array<ExpertStore::Place, kMaxExperts> places{};  // asked once, since reads end meanwhile
  for (const int expert : experts) places.at(expert) = bank.store->place(bank.index, expert);
  std::ranges::stable_sort(experts, {}, [&](int expert) { return places.at(expert); });
  bank.store->expect(bank.index, experts);
  for (auto next = experts.begin(); next != experts.end();) {
    Group group(bank);
    while (next != experts.end() && group.add(*next)) ++next;
    use(group.held());
  }
}

}  // namespace varve
