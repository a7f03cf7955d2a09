#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/ids.h"

namespace varve {

/// Device memory that is given back when its last holder lets go.
using SharedBlock = std::shared_ptr<std::uint8_t>;

/// All that a model remembers of the tokens it has read. Only `Model` looks inside. Like a Sequence, it must be
/// destroyed on the model's thread and before the model.
class Checkpoint {
 public:
  int length() const { return length_; }

 private:
  friend class Model;

  struct OnStage {
    SharedBlock state;  // never written again
    std::vector<SharedBlock> pages;
  };

  int length_ = 0;
  int next_position_ = 0;  // rotary; images make it lag behind the length
  Tokens recent_;          // the last few tokens, for the n-gram hash
  std::vector<OnStage> stages_;
};

/// A text that a model is reading. `Model::start` and `Model::resume` make one.
class Sequence {
 public:
  Sequence(Sequence&&) = default;
  Sequence& operator=(Sequence&&) = default;

  int length() const { return now_.length(); }

 private:
  friend class Model;
  Sequence() = default;

  Checkpoint now_;
  /// For each stage, the state before the last pass. The next pass writes over it, unless a checkpoint holds it too.
  std::vector<SharedBlock> previous_states_;
};

}  // namespace varve
