#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <span>
#include <vector>

#include "ops/expert_store.h"
#include "platform/pages.h"
#include "tiers/expert_ram.h"
#include "tiers/expert_ranking.h"
#include "tiers/expert_readers.h"
#include "tiers/expert_statistics.h"

namespace varve {

/// Keeps as many experts in RAM as a budget allows, and reads the others from their files.
///
/// What a narrow pass reads is kept, in place of the expert of that size that was needed longest ago. What a wide pass
/// reads only passes through a ring, so a prompt displaces nothing. An expert that the card has got is the first to
/// make way, and one that the card drops comes back over the link, so the two together hold as many as they can.
class RamTier final : public ExpertStore {
 public:
  explicit RamTier(const ExpertRam& ram) : ram_(ram), readers_(ram.patience) {}

  /// Reads nothing.
  ExpertBank add(const ExpertSource& source);
  /// After the last bank. Returns the memory that records will be in, the ring first. Until `fill` returns, `alive` is
  /// called for each expert that is read, and may throw to abandon loading.
  std::span<const Pages> allocate(std::function<void()> alive);
  /// Fills the free memory with what the card lacks, those of `order` first.
  void fill(const ExpertOrder& order);

  void begin_pass(bool narrow);
  /// Starts a few of the reads that nobody is waiting for. It is quick.
  void tend();
  const DiskCounts& counts() const { return counts_; }

  Place place(int bank, int expert) override;
  void expect(int bank, std::span<const int> experts) override;
  const std::uint8_t* hold(int bank, int expert) override;
  bool reserve(int bank, int expert) override;
  void let_go(int bank, int expert) override;
  void note_cached(int bank, int expert) override;
  std::uint8_t* note_dropped(int bank, int expert, bool ever_used) override;
  void note_returned(int bank, int expert, const std::uint8_t* room, bool landed) override;

 private:
  struct Slot;
  using Slots = std::list<Slot*>;

  struct Entry {
    int bank;
    int expert;
    Slot* slot = nullptr;
    bool cached = false;  // on the card
    bool wished = false;  // to be kept, whichever pass reads it
    bool queued = false;  // among the wishes
  };
  /// The slots of one size, or the ring. Each list starts with the one that has been in it longest.
  struct Pool {
    std::size_t slot_bytes;
    Slots free;
    Slots single;
    Slots doubled;    // the card has these too
    Slots returning;  // the card is filling these, and they have no entry yet
  };
  struct Slot {
    std::uint8_t* record;
    Pool* pool;
    Slots* list;
    Slots::iterator in_list;
    Entry* entry = nullptr;
    int holds = 0;
    std::uint64_t turn = 0;  // the last that expected it
    ExpertReaders::Read read;
  };
  struct Bank {
    FiledExperts file;
    Pool* pool;
    std::vector<Entry> entries;
    int cached = 0;
    std::size_t holds_lately = 0;  // since it was last expected
  };

  Entry& entry_of(int bank, int expert) { return banks_[bank].entries[expert]; }
  bool passes(const Slot& slot) const { return slot.pool == &ring_; }
  void add_slots(Pool& pool, std::size_t count);
  std::vector<Entry*> by_worth(const ExpertOrder& order);

  void guess_next(int bank, std::size_t expected);
  void start_what_fits();
  bool start(Entry& entry, bool urgent);
  void read_into(Slot& slot, Entry& entry, bool urgent);
  void wish(Entry& entry);

  Slot* take_slot(Pool& pool);
  Slot* take_ring_by_force();
  bool try_to_free(Slot& slot);
  void free(Slot& slot);
  void assign(Slot& slot, Entry& entry);
  void renew(Slot& slot);
  static void move_to_end(Slot& slot, Slots& list);

  ExpertRam ram_;
  std::deque<Bank> banks_;
  std::deque<Pool> pools_;
  Pool ring_{};
  std::deque<Slot> slots_;
  std::vector<Pages> memory_;
  DiskCounts counts_;
  std::function<void()> alive_;

  bool narrow_ = false;
  std::uint64_t turn_ = 1;  // counts the calls of `expect`
  // Reads that have no slot yet, most urgent first.
  std::deque<Entry*> expected_;
  std::deque<Entry*> guessed_;  // for the next layer of a wide pass
  std::deque<Entry*> wished_;
  std::vector<Slot*> granted_;  // wishes that are being read

  ExpertReaders readers_;  // last, so that it stops before the slots go
};

}  // namespace varve
