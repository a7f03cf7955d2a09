#include "cpu/vision.h"

#include "base/half.h"
#include "cpu/attention_parts.h"
#include "cpu/reference/maths.h"

namespace varve::cpu {
namespace {

using namespace reference;

/// They share each part of the keys and values while it is in the first-level cache.
constexpr int kTaskQueries = 4 * kQueryBundle;

/// A head of every patch, as the kernels take it.
struct HalfHeads {
  HalfHeads(int patches, int size) : halves(static_cast<std::size_t>(patches) * size), addresses(patches) {
    for (int patch = 0; patch < patches; ++patch) addresses[patch] = row_of(halves.data(), patch, size).data();
  }

  void set(int patch, ConstValues head) {
    std::ranges::transform(head, row_of(halves.data(), patch, head.size()).begin(), [](float x) { return to_half(x); });
  }

  std::vector<Half> halves;
  std::vector<const Half*> addresses;
};

/// Attention for kTaskQueries queries, with a running softmax.
std::vector<float> mixtures(const AttentionKernels& kernels, ConstValues queries, const HalfHeads& keys,
                            const HalfHeads& values) {
  const int size = static_cast<int>(queries.size()) / kTaskQueries, patches = static_cast<int>(keys.addresses.size());
  std::vector<float> sums = zeros(kTaskQueries, size);
  std::vector<PartSoftmax> so_far(kTaskQueries, {-INFINITY, 0});
  PartScores weights[kTaskQueries];
  for (int first = 0; first < patches; first += kPartEntries) {
    const int count = std::min(kPartEntries, patches - first);
    kernels.score(queries.data(), kTaskQueries, size, &keys.addresses[first], count, weights);
    for (int i = 0; i < kTaskQueries; ++i) {
      const PartSoftmax part = kernels.exponentiate(weights[i], count);
      const float highest = std::max(so_far[i].highest, part.highest);
      const float earlier = std::exp(so_far[i].highest - highest), later = std::exp(part.highest - highest);
      scale(row_of(sums.data(), i, size), earlier);
      scale(weights[i].values, later);
      so_far[i] = {highest, so_far[i].sum * earlier + part.sum * later};
    }
    kernels.mix(weights, kTaskQueries, size, &values.addresses[first], count, sums.data());
  }
  for (int i = 0; i < kTaskQueries; ++i) scale(row_of(sums.data(), i, size), 1 / so_far[i].sum);
  return sums;
}

}  // namespace

void CpuVision::attend_patches(const AttendPatches& op) {
  const AttentionKernels& kernels = attention_kernels(cap_);
  const int patches = op.grid.patches(), size = round_up(op.head_size, 32);
  HalfHeads keys(patches, size), values(patches, size);
  for (int head = 0; head < op.heads; ++head) {
    for_each(patches, [&](int patch) {
      std::vector<float> floats(size);
      prepare_head(op, Role::kKey, patch, head, floats);
      keys.set(patch, floats);
      prepare_head(op, Role::kValue, patch, head, floats);
      values.set(patch, floats);
    });
    for_each(ceil_div(patches, kTaskQueries), [&](int task) {
      const int first = task * kTaskQueries, count = std::min(kTaskQueries, patches - first);
      std::vector<float> queries = zeros(kTaskQueries, size);
      for (int i = 0; i < count; ++i) prepare_head(op, Role::kQuery, first + i, head, row_of(queries.data(), i, size));
      const std::vector<float> mixed = mixtures(kernels, queries, keys, values);
      for (int i = 0; i < count; ++i) {
        std::copy_n(row_of(mixed.data(), i, size).begin(), op.head_size, output_head(op, first + i, head).begin());
      }
    });
  }
}

}  // namespace varve::cpu
