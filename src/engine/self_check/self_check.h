#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/self_check/examiner.h"
#include "gpu/lesser_card.h"

namespace varve::self_check {

/// Something that is meant to make a card faster, and that it can do without.
struct Ability {
  const char* name;
  const char* substitute;
  bool gpu::CardInfo::* offered;
  bool gpu::Handicap::* withheld;
  bool timed = false;  // whether it pays depends on the card
};

/// The most valuable first.
inline constexpr std::array kAbilities{
    Ability{"graphs", "each kernel is launched by itself and the host waits for misses", &gpu::CardInfo::replays_graphs,
            &gpu::Handicap::no_graphs},
    Ability{"reads of pinned RAM", "the CPU computes all misses and KV stays on the card", &gpu::CardInfo::reads_pinned,
            &gpu::Handicap::no_pinned_reads},
    Ability{"narrow products on the matrix units", "they use packed dot products", &gpu::CardInfo::specialised_products,
            &gpu::Handicap::portable_products, true},
    Ability{"overlapping launches", "each kernel waits for the one before", &gpu::CardInfo::overlaps_launches,
            &gpu::Handicap::no_overlap, true}};

struct Outcome {
  /// The fault that each of kAbilities brought; empty if none.
  std::array<std::string, kAbilities.size()> faults;
  /// The fault that remained without any of them; empty if the card may be used.
  std::string refusal;
  /// Of the way in which the card is to be used, or was refused. They are not remembered.
  std::vector<Finding> findings;
  /// Which of kAbilities work, but lost their race.
  std::array<bool, kAbilities.size()> slower = {};
  /// What came of each race, in words; empty if there was none. They are not remembered either.
  std::array<std::string, kAbilities.size()> races = {};

  /// Makes `handicap` also withhold what failed or was slower.
  void withhold(gpu::Handicap& handicap) const;
  /// A sentence for each ability that failed.
  std::vector<std::string> warnings() const;
};

using Opener = std::function<std::unique_ptr<gpu::Driver>()>;

/// Examines a card once. If it fails, it is examined without any ability, and then gets them back one by one. It is
/// opened anew each time, since a fault may spoil all later work. Throws if it cannot be opened or has no room.
Outcome check_card(const Opener& open);

}  // namespace varve::self_check
