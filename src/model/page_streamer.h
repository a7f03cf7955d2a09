#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "model/kept_blocks.h"
#include "ops/accelerator.h"
#include "ops/attention.h"
#include "tiers/kv_streaming.h"

namespace varve {

/// Replaces a long sequence's pages on one card with stubs (ops/page_stub.h), so that experts get the room. A page's
/// copy in RAM is the one that parking would make, and its checkpoints share the stub.
class PageStreamer {
 public:
  /// `layers` are the parts of a page, whose attention selects `budget` blocks. `home` has a card and a parking lot.
  PageStreamer(const KvStreaming& policy, std::vector<KvLayout> layers, int budget, const KeptBlock::Home& home,
               KeptBlocks& kept);

  /// Moves some more of the pages of a sequence of `length` tokens. If memory is short, they stay.
  /// `on_left` is told the number of each, and may throw OutOfMemory.
  void stream(std::span<SharedBlock> pages, int length, const std::function<void(int page)>& on_left);

 private:
  class HotPages;
  struct Leaving {
    SharedBlock* page;
    KeptBlocks::Handle kept;
  };

  /// Those that are on the card, and in no other sequence.
  std::vector<Leaving> choose(std::span<SharedBlock> pages, std::size_t most);
  bool copy_to_ram(std::span<const Leaving> leaving);
  // Both return those that have left.
  std::vector<Leaving> begin(std::span<SharedBlock> pages);
  std::vector<Leaving> go_on(std::span<SharedBlock> pages, const std::shared_ptr<HotPages>& hot);
  void replace(const Leaving& leaving, const std::shared_ptr<HotPages>& hot);

  KvStreaming policy_;
  std::vector<KvLayout> layers_;
  KeptBlock::Home home_;
  KeptBlocks& kept_;
  Accelerator& card_;
  int first_page_;  // a token that reads all of its sequence must meet no stub
  int most_pages_;
  std::size_t hot_pages_;
  std::weak_ptr<HotPages> hot_;  // every stub holds it
};

}  // namespace varve
