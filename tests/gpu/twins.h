#pragma once

// Runs the same ops on a card and on the reference, with the same synthetic arguments.

#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "cpu/reference/reference_device.h"
#include "gpu/gpu_device.h"
#include "ops/synthetic.h"
#include "support/cards.h"

namespace varve::testing {

// Rounding to 8 bits with a scale per 32 leaves an error of 0.4% in uniform values; halves leave 0.02% for each
// operand.
inline constexpr double kFloatError = 2e-5, kHalfError = 1e-3, kInt8Error = 8e-3;

inline double product_error(WeightType type, int rows) {
  if (rows > kNarrowRows) return kHalfError;
  return is_quantised(type) ? kInt8Error : kFloatError;
}

struct Trial {
  struct Output {
    const float* values;
    int rows;
    int width;
  };
  std::function<void()> issue;
  std::vector<Output> outputs;
};

class Twins : public ::testing::TestWithParam<CardKind> {
 protected:
  using Setup = std::function<Trial(Device&, SyntheticData&)>;

  void SetUp() override {
    std::unique_ptr<gpu::Driver> driver = open_card(GetParam());
    if (!driver) GTEST_SKIP() << gpu::list_cards().problem;
    card_ = gpu::make_device(std::move(driver), patience());
    card_memory_ = card_->reserve(kMemoryBytes);
  }

  virtual std::chrono::milliseconds patience() const { return std::chrono::minutes(1); }
  gpu::GpuDevice& card() { return *card_; }

  /// Every row of every output is within `tolerance` of the reference's, relative to its size.
  void expect_agreement(const Setup& setup, double tolerance, std::optional<std::uint64_t> key = {}) {
    cpu::ReferenceDevice reference;
    SyntheticData host_data(reference, host_memory_), card_data(*card_, card_memory_);
    const Trial expected = setup(reference, host_data), actual = setup(*card_, card_data);
    expected.issue();
    run({actual.issue, key}, card_data);

    for (std::size_t i = 0; i < expected.outputs.size(); ++i) {
      const auto [values, rows, width] = expected.outputs[i];
      std::vector<float> got(static_cast<std::size_t>(rows) * width);
      card_->download(got.data(), actual.outputs[i].values, got.size() * sizeof(float));
      for (int row = 0; row < rows; ++row) {
        double error = 0, size = 0;
        for (int j = row * width; j < (row + 1) * width; ++j) {
          error += std::pow(got[j] - values[j], 2);
          size += std::pow(values[j], 2);
        }
        ASSERT_LE(std::sqrt(error / size), tolerance) << "output " << i << ", row " << row << " of " << rows;
      }
    }
  }

  void run(const Pass& pass, SyntheticData& data) {
    const std::size_t bytes = card_->scratch_bytes(pass);
    card_->run(pass, {data.place(std::vector<std::uint8_t>(bytes, 0xff)), bytes});
  }

  static float* poisoned(SyntheticData& data, int count) { return data.place(std::vector<float>(count, NAN)); }

  static constexpr std::size_t kMemoryBytes = std::size_t{32} << 20;
  std::vector<std::uint8_t> host_memory_ = std::vector<std::uint8_t>(kMemoryBytes);
  std::unique_ptr<gpu::GpuDevice> card_;
  std::span<std::uint8_t> card_memory_;
};

}  // namespace varve::testing
