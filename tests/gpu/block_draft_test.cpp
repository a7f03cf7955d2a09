#include "ops/block_draft.h"

#include <algorithm>

#include "base/half.h"
#include "cpu/cpu_device.h"
#include "cpu/worker_pool.h"
#include "gpu/twins.h"

namespace varve::testing {
namespace {

constexpr float kEpsilon = 1e-6F;

float* rows_of(SyntheticData& data, int rows, int width) { return data.floats(static_cast<std::size_t>(rows) * width); }

struct Span {
  int first, end;
};

struct Attention {
  int heads, kv_heads, window, block_rows;
  std::vector<Span> cells;  // of each block
};

const Attention kAttentions[] = {{32, 8, 2048, 8, {{0, 5000}}},  // as published
                                 {8, 2, 2048, 8, {{0, 0}, {100, 165}}},
                                 {12, 2, 66, 8, {{0, 300}, {230, 300}}},  // the oldest cell is a split of its own
                                 {1, 1, 3, 5, {{0, 1}, {0, 40}, {40, 40}}}};

/// The last few cells of each ring are stored first, in the second of two layers. Whatever has no cell is NaN.
Trial attention_trial(const Attention& shape, Device& device, SyntheticData& data) {
  const CellRing ring{2, shape.kv_heads, shape.window + kNarrowRows - 1};
  std::vector<BlockContext> contexts;
  std::vector<CellPlace> places;
  for (const auto [first, end] : shape.cells) {
    const int stored = std::max(first, end - 3);
    std::vector<Half> cells(ring.bytes() / sizeof(Half), Half{0xffff});
    for (int position = std::max(first, end - shape.window + 1); position < stored; ++position) {
      for (int head = 0; head < 2 * shape.kv_heads; ++head) {
        std::ranges::transform(data.host_floats(kCellHeadSize), &cells[ring.key(1, head, position)], to_half);
      }
    }
    Half* placed = data.place(cells);
    contexts.push_back({placed, first, end});
    for (int position = stored; position < end; ++position) places.push_back({placed, position});
  }
  const auto heads = [&](int rows, int count) { return rows_of(data, rows, count * kCellHeadSize); };
  const int stored = static_cast<int>(places.size()), width = shape.heads * kCellHeadSize;
  const BlockRows rows{static_cast<int>(contexts.size()), shape.block_rows};
  const StoreCells store{ring,
                         stored,
                         kEpsilon,
                         data.place(places),
                         heads(stored, 1),
                         heads(2, 1),
                         heads(2 * stored, shape.kv_heads),
                         heads(2 * stored, shape.kv_heads)};
  const AttendBlocks attend{rows,
                            ring,
                            1,
                            shape.heads,
                            shape.window,
                            kEpsilon,
                            data.place(contexts),
                            data.floats(static_cast<std::size_t>(rows.all()) * kCellHeadSize, 0.7F),
                            data.floats(kCellHeadSize, 0.3F, 1.5F),
                            heads(1, 1),
                            heads(rows.all(), shape.heads),
                            heads(rows.all(), shape.kv_heads),
                            heads(rows.all(), shape.kv_heads),
                            data.place(std::vector<float>(static_cast<std::size_t>(rows.all()) * width, NAN))};
  return {[=, &ops = device.block_draft_ops()] {
            ops.store_cells(store);
            ops.attend_blocks(attend);
          },
          {{attend.out, rows.all(), width}}};
}

class BlockDraft : public Twins {};
VARVE_ON_EACH_CARD(BlockDraft);

TEST_P(BlockDraft, AttendsToItsWindowAndItself) {
  for (const Attention& shape : kAttentions) {
    SCOPED_TRACE(shape.heads);
    expect_agreement([&](Device& device, SyntheticData& data) { return attention_trial(shape, device, data); },
                     kHalfError);
  }
}

TEST(BlockDraftOnTheCpu, AttendsAsTheReferenceDoes) {
  using enum cpu::InstructionSet;
  cpu::WorkerPool pool(2);
  std::vector<std::uint8_t> memory(std::size_t{24} << 20);
  const auto result_on = [&](Device& device, const Attention& shape) {
    SyntheticData data(device, memory);
    const Trial trial = attention_trial(shape, device, data);
    trial.issue();
    const auto [values, rows, width] = trial.outputs.front();
    return std::vector(values, values + static_cast<std::ptrdiff_t>(rows) * width);
  };
  for (const Attention& shape : kAttentions) {
    cpu::ReferenceDevice reference(&pool);
    const std::vector<float> expected = result_on(reference, shape);
    for (const cpu::InstructionSet cap : {kPortable, kAvx2, kAvx512}) {
      cpu::CpuDevice device(pool, cap);
      const std::vector<float> got = result_on(device, shape);
      for (std::size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], expected[i], kFloatError) << shape.heads;
    }
  }
}

TEST_P(BlockDraft, TapsChosenRowsAndLeavesTheResidualAlone) {
  for (const auto& [streams, width, pending] : {std::tuple{4, 2560, true}, {1, 5120, true}, {3, 96, false}}) {
    const auto setup = [&](Device& device, SyntheticData& data) -> Trial {
      const Residual residual{rows_of(data, 5, streams * width), 5, streams, width};
      const BlockOutput output{pending ? rows_of(data, 5, width) : nullptr,
                               streams > 1 ? rows_of(data, 5, streams) : nullptr};
      float* taps = rows_of(data, 3, 2 * width);
      const TapResidual op{residual, output, 3, data.place(std::vector{0, 3, 4}), taps + width, 2 * width};
      return {[op, &device] { device.block_draft_ops().tap_residual(op); },
              {{taps, 3, 2 * width}, {residual.values, 5, streams * width}}};
    };
    expect_agreement(setup, kFloatError);
  }
}

TEST_P(BlockDraft, FindsTheCandidatesThatASortDoes) {
  for (const int vocabulary : {11, 2049, GetParam() == CardKind::kReal ? 300'001 : 9001}) {
    SyntheticData data(card(), card_memory_);
    constexpr int kRows = 3;  // plain; with ties; and with few numbers
    std::vector<float> logits = data.host_floats(std::size_t{kRows} * vocabulary);
    for (int token = 0; token < vocabulary; ++token) {
      logits[vocabulary + token] = std::round(100 * logits[vocabulary + token]);
      if (token % 700 != 5) logits[2 * vocabulary + token] = token % 2 == 0 ? NAN : -INFINITY;
    }
    std::vector<DraftCandidate> on_card(std::size_t{kRows} * kCandidates), on_host = on_card;
    const FindCandidates op{kRows, vocabulary, data.place(logits), data.place(on_card)};
    run({[&] { card().block_draft_ops().find_candidates(op); }}, data);
    card().download(on_card.data(), op.out, on_card.size() * sizeof(DraftCandidate));
    cpu::ReferenceDevice().block_draft_ops().find_candidates({kRows, vocabulary, logits.data(), on_host.data()});

    for (int row = 0; row < kRows; ++row) {
      std::vector<DraftCandidate> sorted;
      for (int token = 0; token < vocabulary; ++token) {
        if (const float logit = logits[row * vocabulary + token]; logit > -INFINITY) sorted.push_back({token, logit});
      }
      std::ranges::stable_sort(sorted, std::greater(), &DraftCandidate::logit);
      sorted.resize(kCandidates, {DraftCandidate::kNone, -INFINITY});
      for (int i = 0; i < kCandidates; ++i) {
        for (const DraftCandidate& found : {on_card[row * kCandidates + i], on_host[row * kCandidates + i]}) {
          ASSERT_EQ(std::pair(found.token, found.logit), std::pair(sorted[i].token, sorted[i].logit))
              << row << ", " << i;
        }
      }
    }
  }
}

struct Convolutions {
  Convolutions(SyntheticData& data, BlockRows rows, int width, int group) {
    const int all = rows.all(), stride = 4 * width / group;
    const Convolution second_side{width,
                                  group,
                                  rows_of(data, 2, width),
                                  rows_of(data, all, stride) + stride / 2,
                                  stride,
                                  rows_of(data, all, width)};
    convolve = {rows, second_side, rows_of(data, all, width)};
    read = {rows, second_side, rows_of(data, all, width), kEpsilon, data.floats(width), rows_of(data, all, width)};
  }

  Convolve convolve{};
  ConvolvedRead read{};
};

constexpr std::tuple<BlockRows, int, int> kConvolutions[] = {{{1, 8}, 5120, 16}, {{2, 8}, 2560, 16}, {{3, 5}, 96, 4}};

TEST_P(BlockDraft, ConvolvesWithinEachBlock) {
  for (const auto& [rows, width, group] : kConvolutions) {
    const auto setup = [&](Device& device, SyntheticData& data) -> Trial {
      const Convolutions ops(data, rows, width, group);
      const int all = rows.all();
      return {[ops, &device] {
                device.block_draft_ops().convolve(ops.convolve);
                device.block_draft_ops().convolved_read(ops.read);
              },
              {{ops.convolve.out, all, width}, {ops.read.residual, all, width}, {ops.read.out, all, width}}};
    };
    expect_agreement(setup, kFloatError);
  }
}

/// A product right after the op meets the op's own int8 copy, and a second one rounds the floats itself.
TEST_P(BlockDraft, RoundsItsOutputsAsAProductWould) {
  SyntheticData data(card(), card_memory_);
  BlockDraftOps& ops = card().block_draft_ops();
  const auto expect_same_products = [&](const std::function<void()>& issue, const float* out, int rows, int width) {
    const Matrix matrix = data.matrix(WeightType::Q4_1, kTileRows, width);
    std::vector<float> first(static_cast<std::size_t>(rows) * kTileRows), second = first;
    float *fused = poisoned(data, rows * kTileRows), *plain = poisoned(data, rows * kTileRows);
    const auto all = [&] {
      issue();
      for (float* products : {fused, plain}) card().project({rows, out, 1, {{matrix, products}}});
    };
    run({all}, data);
    card().download(first.data(), fused, sizeof(float) * first.size());
    card().download(second.data(), plain, sizeof(float) * second.size());
    EXPECT_EQ(first, second);
  };
  for (const auto& [rows, width, group] : kConvolutions) {
    const Convolutions both(data, rows, width, group);
    expect_same_products([&] { ops.convolve(both.convolve); }, both.convolve.out, rows.all(), width);
    expect_same_products([&] { ops.convolved_read(both.read); }, both.read.out, rows.all(), width);
  }
  const Trial attention = attention_trial(kAttentions[2], card(), data);
  const auto [out, rows, width] = attention.outputs.front();
  expect_same_products(attention.issue, out, rows, width);
}

}  // namespace
}  // namespace varve::testing
