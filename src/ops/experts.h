#pragma once

#include "format/matrix.h"

namespace varve {

inline constexpr int kMaxExperts = 1024;
inline constexpr int kMaxExpertsUsed = 16;

struct Route {
  int32_t expert;
  float weight;
};

/// Picks each row's `used` highest-scoring experts, best first; ties go to the lower id.
/// The weights are the softmax of the chosen scores.
struct RouteRows {
  int32_t rows;
  int32_t experts;
  int32_t used;
  const float* scores;  // [rows, experts]
  Route* routes;        // [rows, used]
};

/// F(x) = down * (silu(gate * x) * (up * x)).
struct FeedForward {
  Matrix gate;
  Matrix up;
  Matrix down;

  /// A routed expert is one record, the three matrices end to end, so that moving it is one transfer.
  VARVE_INLINE constexpr size_t record_bytes() const { return gate.bytes() + up.bytes() + down.bytes(); }
  VARVE_INLINE FeedForward at(const uint8_t* record) const {
    return {gate.at(record), up.at(record + gate.bytes()), down.at(record + gate.bytes() + up.bytes())};
  }
  /// With offsets in a record for addresses, for kernels that find the record themselves.
  FeedForward as_offsets() const {
    const auto offset = [](size_t bytes) { return reinterpret_cast<const uint8_t*>(bytes); };  // NOLINT(*-int-to-ptr)
    return {gate.at(nullptr), up.at(offset(gate.bytes())), down.at(offset(gate.bytes() + up.bytes()))};
  }
};

class ExpertStore;

/// A layer's routed experts.
struct ExpertBank {
  int32_t index;  // among the banks of its device, from 0
  int32_t experts;
  FeedForward shape;       // without addresses
  const uint8_t* records;  // [experts, record_bytes], in host memory
  /// If there is one, only that knows where a record is.
  ExpertStore* store = nullptr;

  VARVE_INLINE const uint8_t* record(int expert) const { return records + expert * shape.record_bytes(); }
};

/// out = sum of weight * F_expert(input) over a row's routes, in their order, + sigmoid(shared_score) F_shared(input).
/// A row's experts are distinct.
struct Experts {
  int32_t rows;
  int32_t used;
  ExpertBank bank;
  FeedForward shared;
  const float* input;          // [rows, width]
  const Route* routes;         // [rows, used]
  const float* shared_scores;  // [rows]
  float* out;                  // [rows, width]
  bool host_is_busy = false;   // preparing inputs of this pass's later layers
};

}  // namespace varve
