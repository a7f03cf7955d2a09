#pragma once

#include "gpu/driver.h"
#include "gpu/kernels/operand.h"
#include "ops/device.h"

namespace varve::gpu {

/// The last launch's output as int8. A kernel that makes a narrow product's input can round it on the way, which saves
/// the product a launch. Any later write to the card might change the floats, and so outdates the copy.
class Int8Copy {
 public:
  explicit Int8Copy(Driver& driver)
      : pairs_(reinterpret_cast<Int8Pair*>(driver.allocate(sizeof(Int8Pair) * kCapacity))) {}

  /// Where the next launch, which writes `floats`, must round them to. Null if they are too many.
  Int8Rows promise(const float* floats, int rows, int width) {
    if (rows > kNarrowRows || rows * Int8Rows::pairs_in(width) > kCapacity) return {};
    promised_ = {floats, rows, width};
    return {pairs_, width};
  }

  /// Null unless the last launch promised these very rows.
  Int8Rows find(const float* floats, int rows, int width) const {
    return {held_ == Source{floats, rows, width} ? pairs_ : nullptr, width};
  }

  void note_launch() {
    held_ = promised_;
    promised_ = {};
  }
  void outdate() { held_ = {}; }

 private:
  static constexpr int kCapacity = kNarrowRows * Int8Rows::pairs_in(20480);

  struct Source {
    const float* floats = nullptr;
    int rows = 0;
    int width = 0;

    bool operator==(const Source&) const = default;
  };

  Int8Pair* pairs_;
  Source promised_;
  Source held_;
};

}  // namespace varve::gpu
