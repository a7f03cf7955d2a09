#include "model/page_streamer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "ops/page_stub.h"

namespace varve {

static_assert(ParkingLot::kFrameBytes == kPageFrameBytes);

/// Pages whose parts serve the card as hot parts.
class PageStreamer::HotPages {
 public:
  explicit HotPages(Accelerator& card) : card_(card) {}
  ~HotPages() { card_.use_hot_parts({}); }
  HotPages(const HotPages&) = delete;
  HotPages& operator=(const HotPages&) = delete;

  void use(std::vector<SharedBlock> pages, std::span<const KvLayout> layers) {
    pages_ = std::move(pages);
    std::vector<std::uint8_t*> parts;
    for (const SharedBlock& page : pages_) {
      for (const KvLayout& layer : layers) parts.push_back(page.get() + layer.offset);
    }
    card_.use_hot_parts(parts);
  }

 private:
  Accelerator& card_;
  std::vector<SharedBlock> pages_;
};

PageStreamer::PageStreamer(const KvStreaming& policy, std::vector<KvLayout> layers, int budget,
                           const KeptBlock::Home& home, KeptBlocks& kept)
    : policy_(policy),
      layers_(std::move(layers)),
      home_(home),
      kept_(kept),
      card_(dynamic_cast<Accelerator&>(home.residence->device())),
      first_page_(ceil_div(budget + 1, kPageBlocks)),
      most_pages_(ceil_div(policy.most_tokens, kPageTokens)) {
  require(!layers_.empty() && fits_a_stub(layers_.front()), "the pages can have stubs");
  // A wide pass needs a part for each page, and a narrow one a slot for each block that it selects.
  const int parts = std::max(most_pages_, 2 * kNarrowRows * budget / kPageBlocks);
  hot_pages_ = ceil_div<std::size_t>(parts, layers_.size());
}

void PageStreamer::stream(std::span<SharedBlock> pages, int length, const std::function<void(int page)>& on_left) {
  const int end = std::min((length - kNarrowRows) / kPageTokens, most_pages_);  // the draft layer lags by that much
  if (length <= policy_.from_tokens || end <= first_page_) return;
  const std::span movable = pages.subspan(first_page_, end - first_page_);
  try {
    const std::shared_ptr<HotPages> hot = hot_.lock();
    for (const Leaving& left : hot ? go_on(movable, hot) : begin(movable))
      on_left(static_cast<int>(left.page - pages.data()));
  } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): the sequence runs as it is
  }
}

std::vector<PageStreamer::Leaving> PageStreamer::go_on(std::span<SharedBlock> pages,
                                                       const std::shared_ptr<HotPages>& hot) {
  const auto stubs = static_cast<int>(hot.use_count()) - 1;
  const auto allowed = static_cast<std::size_t>(std::max(most_pages_ - stubs, 0));
  std::vector<Leaving> leaving = choose(pages, std::min(allowed, ceil_div(policy_.bytes_per_pass, home_.bytes)));
  if (!copy_to_ram(leaving)) return {};
  for (const Leaving& page : leaving) replace(page, hot);
  return leaving;
}

/// The hot pages are made of the first to leave. Taken afresh, they would lie where a prompt's workspace has to grow.
std::vector<PageStreamer::Leaving> PageStreamer::begin(std::span<SharedBlock> pages) {
  std::vector<Leaving> leaving = choose(pages, 2 * hot_pages_);
  if (leaving.size() < std::min(2 * hot_pages_, pages.size()) || !copy_to_ram(leaving)) return {};

  const std::size_t reused = leaving.size() / 2;
  std::vector<SharedBlock> hot_pages(hot_pages_ - reused);
  for (SharedBlock& page : hot_pages) page = home_.residence->take(home_.bytes);
  const auto hot = std::make_shared<HotPages>(card_);
  for (std::size_t i = 0; i < leaving.size(); ++i) {
    // Each page that was freed before has room for this one's stub too.
    if (i + reused >= leaving.size()) hot_pages.push_back(*leaving[i].page);
    replace(leaving[i], hot);
  }
  hot->use(std::move(hot_pages), layers_);
  hot_ = hot;
  return leaving;
}

std::vector<PageStreamer::Leaving> PageStreamer::choose(std::span<SharedBlock> pages, std::size_t most) {
  std::vector<Leaving> leaving;
  for (SharedBlock& page : pages) {
    if (leaving.size() == most) break;
    if (is_stub(page.get())) continue;
    if (KeptBlocks::Handle kept = kept_.keep_unshared(page, home_)) leaving.push_back({&page, std::move(kept)});
  }
  return leaving;
}

bool PageStreamer::copy_to_ram(std::span<const Leaving> leaving) {
  ParkingLot& lot = *home_.parking;
  const std::size_t bytes = round_up(home_.bytes, kPageFrameBytes) *
                            std::ranges::count_if(leaving, [](const Leaving& page) { return !page.kept->in_ram; });
  if (bytes > lot.spare_bytes()) {
    kept_.ask_for_ram(lot, bytes);
    return false;
  }
  lot.prepare(bytes);
  if (!lot.all_pinned()) return false;
  for (const Leaving& page : leaving) {
    if (!page.kept->in_ram) page.kept->in_ram = lot.store(page.page->get(), home_.bytes);
  }
  return true;
}

void PageStreamer::replace(const Leaving& leaving, const std::shared_ptr<HotPages>& hot) {
  const auto frame_at = [&](std::size_t offset) {
    return home_.parking->frame(leaving.kept->in_ram, offset / kPageFrameBytes);
  };
  std::vector<StubPart> parts(layers_.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const KvLayout& layer = layers_[i];
    const std::uint8_t** frame = parts[i].frames;
    for (std::size_t at = layer.offset / kPageFrameBytes * kPageFrameBytes; at < layer.block_keys();
         at += kPageFrameBytes) {
      *frame++ = frame_at(at);
    }
    for (std::size_t at = layer.block_keys(); auto& key : parts[i].block_keys) {  // none straddles two frames
      std::memcpy(key, frame_at(at) + at % kPageFrameBytes, sizeof(key));
      at += sizeof(key);
    }
  }

  // The page goes first, so that its stub is sure to find room.
  leaving.page->reset();
  kept_.send_back({&leaving.kept, 1});
  const SharedBlock memory = home_.residence->take(sizeof(StubPart) * parts.size());
  card_.upload(memory.get(), parts.data(), sizeof(StubPart) * parts.size());
  kept_.replace(leaving.kept, {std::make_shared<std::pair<SharedBlock, std::shared_ptr<HotPages>>>(memory, hot),
                               memory.get() + kStubMark});
  *leaving.page = share_page(leaving.kept);
}

}  // namespace varve
