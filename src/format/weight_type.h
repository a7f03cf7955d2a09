#pragma once

#include "base/portable.h"

namespace varve {

// The one list of weight formats: X(name, ggml id, weights per block, bytes per block).
#define VARVE_FLOAT_FORMATS(X) \
  X(F32, 0, 1, 4)              \
  X(F16, 1, 1, 2)              \
  X(BF16, 30, 1, 2)

#define VARVE_QUANTISED_FORMATS(X) \
  X(Q2_0, 42, 64, 18)              \
  X(Q4_0, 2, 32, 18)               \
  X(Q4_1, 3, 32, 20)               \
  X(Q5_0, 6, 32, 22)               \
  X(Q5_1, 7, 32, 24)               \
  X(Q8_0, 8, 32, 34)               \
  X(IQ4_NL, 20, 32, 18)            \
  X(MXFP4, 39, 32, 17)             \
  X(Q2_K, 10, 256, 84)             \
  X(Q3_K, 11, 256, 110)            \
  X(Q4_K, 12, 256, 144)            \
  X(Q5_K, 13, 256, 176)            \
  X(Q6_K, 14, 256, 210)            \
  X(IQ4_XS, 23, 256, 136)          \
  X(IQ3_S, 21, 256, 110)           \
  X(IQ3_XXS, 18, 256, 98)          \
  X(IQ2_S, 22, 256, 82)            \
  X(IQ2_XS, 17, 256, 74)           \
  X(IQ2_XXS, 16, 256, 66)          \
  X(IQ1_M, 29, 256, 56)            \
  X(IQ1_S, 19, 256, 50)

#define VARVE_FORMATS(X) VARVE_FLOAT_FORMATS(X) VARVE_QUANTISED_FORMATS(X)

/// Named and numbered as in GGUF files.
enum class WeightType : uint32_t {
#define VARVE_ENUMERATOR(name, id, weights, bytes) name = (id),
  VARVE_FORMATS(VARVE_ENUMERATOR)
#undef VARVE_ENUMERATOR
};

struct WeightTypeInfo {
  WeightType type;
  const char* name;
  int block_weights;
  int block_bytes;
};

inline constexpr WeightTypeInfo kWeightTypes[] = {
#define VARVE_INFO(name, id, weights, bytes) {WeightType::name, #name, weights, bytes},
    VARVE_FORMATS(VARVE_INFO)
#undef VARVE_INFO
};

/// Null if no format has this number.
constexpr const WeightTypeInfo* find_weight_type(uint32_t id) {
  for (const WeightTypeInfo& info : kWeightTypes) {
    if (static_cast<uint32_t>(info.type) == id) return &info;
  }
  return nullptr;
}

constexpr const WeightTypeInfo& info_of(WeightType type) { return *find_weight_type(static_cast<uint32_t>(type)); }

VARVE_INLINE constexpr bool is_quantised(WeightType type) {
  return type != WeightType::F32 && type != WeightType::F16 && type != WeightType::BF16;
}

/// `columns` is a whole number of blocks.
constexpr size_t row_bytes(WeightType type, size_t columns) {
  return columns / info_of(type).block_weights * info_of(type).block_bytes;
}

}  // namespace varve
