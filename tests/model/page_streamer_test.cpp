#include "model/page_streamer.h"

#include <algorithm>

#include "model/harness.h"
#include "ops/page_stub.h"
#include "support/files.h"
#include "support/gguf_writer.h"
#include "tiers/card_residence.h"
#include "tiers/fake_card.h"

namespace varve::testing {
namespace {

/// Twelve layers with one small head, on a card that only keeps memory.
class StreamedMemory : public ::testing::Test {
 protected:
  static constexpr int kLayers = 12, kPages = 240, kTokens = kPages * kPageTokens;
  static constexpr std::size_t kPartBytes = KvLayout{0, KvType::kF16, 2, 128}.end(true);
  static constexpr std::size_t kPageBytes = kLayers * kPartBytes;
  static constexpr std::size_t kCardBytes = (kPages + 21) * kPageBytes;

  void start(std::size_t ram_bytes) {
    residence_.open();
    lot_.emplace(card_, pool_, ram_bytes);
    std::vector<KvLayout> layers(kLayers);
    for (int i = 0; i < kLayers; ++i) layers[i] = {i * kPartBytes, KvType::kF16, 2, 128};
    streamer_.emplace(KvStreaming{1000, kTokens}, layers, 8, home(), kept_);
    for (int i = 0; i < kPages; ++i) {
      pages_.push_back(residence_.take(kPageBytes));
      draft_pages_.push_back(residence_.take(kPartBytes));
      std::fill_n(draft_pages_.back().get(), kPartBytes, i);
    }
  }

  KeptBlock::Home home(std::size_t bytes = kPageBytes) { return {&residence_, &lot_.value(), bytes}; }

  /// Returns how many of the pages are then stubs.
  std::ptrdiff_t stream(int length = kTokens) {
    for (int pass = 0; pass < 10; ++pass) {
      streamer_.value().stream(pages_, length, [&](int page) { kept_.move_up(draft_pages_[page], home(kPartBytes)); });
    }
    return std::ranges::count_if(pages_, is_stub, &SharedBlock::get);
  }

  FakeCard card_{kCardBytes};
  cpu::WorkerPool pool_{1};
  CardResidence residence_{card_, pool_, kCardBytes};
  std::optional<ParkingLot> lot_;
  KeptBlocks kept_;
  std::optional<PageStreamer> streamer_;
  std::vector<SharedBlock> pages_, draft_pages_;
};

TEST_F(StreamedMemory, AFullCardGetsMostOfItsRoomBackInOnePiece) {
  start(2 * kCardBytes);
  EXPECT_EQ(stream(1000), 0);
  EXPECT_EQ(stream(), kPages - 2) << "all but the first and the last";
  for (int i = 0; i < kPages; ++i) EXPECT_EQ(draft_pages_[i].get()[kPartBytes - 1], i);

  pages_.pop_back();
  draft_pages_.pop_back();
  EXPECT_NO_THROW(residence_.begin_pass(1, kCardBytes / 4 * 3));
  pages_.clear();
  draft_pages_.clear();
  EXPECT_EQ(residence_.spare_bytes(), kCardBytes);
  EXPECT_EQ(lot_.value().used_bytes(), 0);
}

TEST_F(StreamedMemory, PagesStayWhileAnotherSequenceHasThem) {
  start(2 * kCardBytes);
  std::vector<SharedBlock> other(pages_.begin(), pages_.begin() + 100);
  EXPECT_EQ(stream(), kPages - 101);
  other.clear();
  EXPECT_EQ(stream(), kPages - 2);
}

TEST_F(StreamedMemory, FullRamIsReportedUntilThereIsRoom) {
  start(kCardBytes);
  std::vector<ParkingLot::Copy> parked;
  while (ParkingLot::Copy copy = lot_.value().store(pages_.front().get(), kPageBytes)) parked.push_back(copy);
  EXPECT_EQ(stream(), 0);
  EXPECT_GT(kept_.park(SIZE_MAX).stranded_bytes, 0);
  parked.clear();
  EXPECT_EQ(kept_.park(SIZE_MAX).stranded_bytes, 0);
  EXPECT_EQ(stream(), kPages - 2);
}

using Logits = std::vector<std::vector<float>>;

/// Reads the text past three pages, cutting it at every residue of four both inside pages that leave the card later
/// and after they have left. Returns each row of logits, and notes it in `golden`.
Logits read_with_cuts(Model& model, Golden& golden) {
  Logits all;
  const auto read = [&](std::initializer_list<std::pair<Sequence*, int>> parts) {
    std::vector<TokenRun> batch;
    std::vector<int> ends;
    for (const auto& [sequence, rows] : parts) {
      batch.push_back(golden.next(*sequence, rows, LogitRows::kLast));
      ends.push_back(sequence->length() + rows);
    }
    model.forward(batch, [&](int run, int /*row*/, std::span<float> logits) {
      golden.note(ends[run] - 1, logits);
      all.emplace_back(logits.begin(), logits.end());
    });
  };

  Sequence sequence = model.start();
  std::vector<Checkpoint> cuts;
  for (const int rows : {127, 1, 1, 1}) {
    read({{&sequence, rows}});
    cuts.push_back(model.save(sequence));
  }
  read({{&sequence, 78}});
  for (const Checkpoint& cut : cuts) {
    read({{&sequence, 1}});
    sequence = model.resume(model.save(sequence));
    Sequence branch = model.resume(cut);
    read({{&branch, 2}});
  }
  Sequence branch = model.resume(cuts.back());
  Sequence young = model.start();
  read({{&young, 2}, {&sequence, 2}});
  read({{&branch, 9}, {&sequence, 9}});
  read({{&sequence, 1}});

  const Checkpoint end = model.save(sequence);
  sequence = model.start();
  branch = model.start();
  model.park(SIZE_MAX);
  sequence = model.resume(end);
  read({{&sequence, 1}});
  return all;
}

class StreamedKv : public ::testing::TestWithParam<CardKind> {
 protected:
  void SetUp() override {
    if (const auto reason = why_not_here({kQuantisedFlash, on_card_})) GTEST_SKIP() << *reason;
  }

  Backend on_card_{Backend::Kind::kCard, GetParam()};
  Backend streamed_{.kind = Backend::Kind::kCard, .card = GetParam(), .kv_streaming = KvStreaming{100, 256}};
  Golden golden_{kQuantisedFlash};
};
INSTANTIATE_TEST_SUITE_P(, StreamedKv, ::testing::Values(CardKind::kEmulatedNvidia, CardKind::kReal),
                         ::testing::PrintToStringParamName());

TEST_P(StreamedKv, GivesTheLogitsOfAColdSequence) {
  const std::filesystem::path path = *path_of(kQuantisedFlash);
  TestModel model(path, streamed_, {}, TestModel::kMemoryBytes, path);
  read_with_cuts(*model, golden_);
  golden_.expect_within_limits(streamed_);
}

TEST_P(StreamedKv, ChangesNoBitInAModelWithTwoAttentionLayers) {
  GgufWriter file = GgufWriter::copy_of(*path_of(kQuantisedFlash));
  std::erase_if(file.tensors, [](const auto& tensor) { return tensor.first.starts_with("blk.2."); });
  for (const auto& [name, tensor] : decltype(file.tensors)(file.tensors)) {
    if (name.starts_with("blk.3.")) file.tensors["blk.2." + name.substr(6)] = tensor;
  }
  file.keys["qwen4exp.attention.recurrent_layers"] = std::vector<std::int64_t>{1, 1, 0, 0, 0};
  file.keys["qwen4exp.attention.compress_ratios"] = std::vector<std::int64_t>{0, 0, 4, 4, 4};
  const TemporaryFolder folder;
  const std::filesystem::path path = file.write(folder / "two.gguf");

  on_card_.int8_kv = streamed_.int8_kv = true;
  TestModel streamed(path, streamed_);
  EXPECT_EQ(read_with_cuts(*streamed, golden_), read_with_cuts(*TestModel(path, on_card_), golden_));

  Sequence sequence = streamed->start();
  for (const int rows : {144, 1}) golden_.read(*streamed, sequence, rows);
  EXPECT_GT(streamed.parking().used_bytes(), 0) << "its second page has left";
}

}  // namespace
}  // namespace varve::testing
