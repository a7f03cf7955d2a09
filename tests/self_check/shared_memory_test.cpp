// Launches are cut to fit each card's shared memory. The emulator refuses any that does not, before it is dropped here.

#include <gtest/gtest.h>

#include "gpu/emulator/emulator.h"
#include "gpu/gpu_device.h"
#include "gpu/lesser_card.h"

namespace varve {
namespace {

struct Architecture {
  const char* name;
  gpu::EmulatedFamily family;
  std::size_t unit_shared_kib;  // from the vendors' tables
  int compute_units;
  bool overlaps;
};

constexpr auto kNvidia = gpu::EmulatedFamily::kNvidia;
constexpr Architecture kArchitectures[] = {{"sm_80", kNvidia, 164, 108, false},
                                           {"sm_86 and sm_89", kNvidia, 100, 28, false},
                                           {"sm_90", kNvidia, 228, 132, true},
                                           {"sm_120", kNvidia, 100, 170, true},
                                           {"RDNA", gpu::EmulatedFamily::kRdna3, 64, 48, false}};

// Flash-Next's.
constexpr int kWidth = 2560, kValueWidth = 6144, kHidden = 640, kRank = 320, kExperts = 512, kUsed = 10, kStreams = 4;
// The 27B's.
constexpr int kDenseWidth = 5120, kDenseHidden = 17408;

class NoHost : public ExpertHost {
  void compute(const ExpertBank& /*bank*/, std::span<const Miss> /*misses*/) override {}
  void observe(int /*bank*/, std::span<const Route> /*routes*/, int /*used*/) override {}
};

/// Its own format if it has whole blocks of that, as in the published files.
Matrix shape_of(WeightType type, int rows, int columns) {
  return matrix_shape(columns % info_of(type).block_weights == 0 ? type : WeightType::IQ4_NL, rows, columns);
}

FeedForward expert_of(WeightType type) {
  return {shape_of(type, kHidden, kWidth), shape_of(type, kHidden, kWidth), shape_of(type, kWidth, kHidden)};
}

TEST(SharedMemory, HoldsEveryNarrowProductOfTheRealModelOnEveryArchitecture) {
  std::vector<ExpertBank> banks;
  for (const WeightTypeInfo& format : kWeightTypes) {
    banks.push_back({static_cast<int>(banks.size()), kExperts, expert_of(format.type)});
  }
  for (const Architecture& architecture : kArchitectures) {
    std::size_t most_bytes = 0;
    const auto drop = [&](gpu::EmulatedLaunch& launch) {
      most_bytes = std::max(most_bytes, launch.shape.shared_bytes);
      launch.lost = true;
    };
    NoHost host;
    const auto card =
        gpu::make_device(gpu::handicapped(gpu::open_emulator({.family = architecture.family,
                                                              .compute_units = architecture.compute_units,
                                                              .shared_bytes = architecture.unit_shared_kib * 1024,
                                                              .tamper = drop}),
                                          {.no_overlap = !architecture.overlaps}));
    card->attach(banks, host);
    const std::span<std::uint8_t> scratch = card->reserve(std::size_t{32} << 20);
    auto* rows_in = reinterpret_cast<float*>(scratch.data());  // never read
    for (const ExpertBank& bank : banks) {
      const WeightType type = bank.shape.gate.type;
      const HyperWeights hyper{nullptr, shape_of(type, kRank, kStreams * kWidth),
                               shape_of(type, kStreams * kWidth, kRank), shape_of(type, kStreams, kStreams * kWidth)};
      for (const int rows : {1, 2, 3, 4, 5, 8, 9, 12, 13, kNarrowRows}) {
        const auto issue = [&] {
          for (int columns = 512; columns <= kValueWidth; columns += 512) {
            const Projection part{shape_of(type, kWidth, columns)}, floats{shape_of(WeightType::BF16, 48, columns)};
            card->project({rows, rows_in, 1, {part}});
            card->project({rows, rows_in, 2, {part, floats}});
          }
          card->project({rows, rows_in, 1, {{shape_of(type, kDenseWidth, kDenseHidden)}}});
          card->hyper_read({.residual = {rows_in, rows, kStreams, kWidth}, .weights = hyper, .out = rows_in});
          card->experts({rows, kUsed, bank, bank.shape, rows_in});
        };
        ASSERT_NO_THROW(card->run({issue}, scratch)) << architecture.name << ", " << info_of(type).name << ", " << rows;
      }
    }
    EXPECT_GT(most_bytes, architecture.unit_shared_kib * 1024 / 2) << architecture.name << " is put to use";
  }
}

}  // namespace
}  // namespace varve
