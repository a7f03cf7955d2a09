#pragma once

// Tests that run on every kind of card. Link with gpu_emulator.
//
//   class Scale : public OnEachCard {};
//   VARVE_ON_EACH_CARD(Scale);
//   TEST_P(Scale, Doubles) {
//     float* out = card().allocate<float>(2);
//     const float* input = card().upload(std::vector{1.0f, 2.0f});
//     card().run([&](gpu::Queue& queue) { scale(queue, {input, out}); });
//     EXPECT_EQ(card().download(out, 2), (std::vector{2.0f, 4.0f}));
//   }

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <utility>
#include <vector>

#include "gpu/cards.h"
#include "gpu/emulator/emulator.h"
#include "gpu/queue.h"

namespace varve::testing {

enum class CardKind { kEmulatedNvidia, kEmulatedRdna3, kEmulatedRdna4, kReal };

inline void PrintTo(CardKind kind, std::ostream* out) {  // NOLINT(readability-identifier-naming): GoogleTest's name
  constexpr const char* kNames[] = {"EmulatedNvidia", "EmulatedRdna3Reversed", "EmulatedRdna4", "Real"};
  *out << kNames[static_cast<int>(kind)];
}

/// Null if the real card is asked for and there is none. `emulated` gives an emulator its size.
inline std::unique_ptr<gpu::Driver> open_card(CardKind kind, gpu::EmulatedCard emulated = {}) {
  if (kind == CardKind::kReal) return gpu::list_cards().cards.empty() ? nullptr : gpu::open_driver(0);
  emulated.family = kind == CardKind::kEmulatedNvidia  ? gpu::EmulatedFamily::kNvidia
                    : kind == CardKind::kEmulatedRdna3 ? gpu::EmulatedFamily::kRdna3
                                                       : gpu::EmulatedFamily::kRdna4;
  emulated.reverse_order = kind == CardKind::kEmulatedRdna3;
  return gpu::open_emulator(emulated);
}

/// A driver and a queue. Its memory lasts as long as it does.
class TestCard {
 public:
  explicit TestCard(std::unique_ptr<gpu::Driver> driver) : driver_(std::move(driver)), queue_(*driver_) {}

  gpu::Driver& driver() { return *driver_; }
  gpu::Queue& queue() { return queue_; }

  template <class T>
  T* upload(const std::vector<T>& values) {
    std::uint8_t* memory = driver_->allocate(values.size() * sizeof(T));
    copy(memory, values.data(), values.size() * sizeof(T));
    return reinterpret_cast<T*>(memory);
  }

  /// Every byte is 0xff, which makes a float NaN.
  template <class T>
  T* allocate(std::size_t count) {
    return reinterpret_cast<T*>(upload(std::vector<std::uint8_t>(count * sizeof(T), 0xff)));
  }

  template <class T>
  std::vector<T> download(const T* memory, std::size_t count) {
    std::vector<T> values(count);
    copy(static_cast<void*>(values.data()), static_cast<const void*>(memory), count * sizeof(T));
    return values;
  }

  /// Calls `issue(queue)` to measure its scratch, then again with exactly that much, poisoned, and waits for it.
  template <class Issue>
  void run(Issue&& issue) {
    queue_.measure_scratch();
    issue(queue_);
    const std::size_t bytes = queue_.scratch().peak();
    auto* scratch = allocate<std::uint8_t>(bytes);
    queue_.use_scratch({scratch, bytes});
    issue(queue_);
    driver_->synchronize(queue_.stream());
    driver_->release(scratch);
  }

 private:
  void copy(void* to, const void* from, std::size_t bytes) {
    driver_->copy(to, from, bytes, queue_.stream());
    driver_->synchronize(queue_.stream());
  }

  std::unique_ptr<gpu::Driver> driver_;
  gpu::Queue queue_;
};

class OnEachCard : public ::testing::TestWithParam<CardKind> {
 protected:
  void SetUp() override {
    std::unique_ptr<gpu::Driver> driver = open_card(GetParam());
    if (!driver) GTEST_SKIP() << gpu::list_cards().problem;
    card_.emplace(std::move(driver));
  }

  TestCard& card() { return card_.value(); }
  /// For sizes that would take an emulator too long.
  static bool on_real_card() { return GetParam() == CardKind::kReal; }

 private:
  std::optional<TestCard> card_;
};

}  // namespace varve::testing

#define VARVE_ON_EACH_CARD(Suite)                                                                                \
  INSTANTIATE_TEST_SUITE_P(                                                                                      \
      , Suite,                                                                                                   \
      ::testing::Values(::varve::testing::CardKind::kEmulatedNvidia, ::varve::testing::CardKind::kEmulatedRdna3, \
                        ::varve::testing::CardKind::kEmulatedRdna4, ::varve::testing::CardKind::kReal),          \
      ::testing::PrintToStringParamName())
