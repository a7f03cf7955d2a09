#include "cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "cpu/attention_parts.h"
#include "cpu/reference/attention_steps.h"
#include "cpu/reference/maths.h"
#include "cpu/rows.h"
#include "cpu/worker_pool.h"

namespace varve::cpu {
namespace {

using namespace reference;

const AttentionKernels& kernels_for(const KvLayout& kv, InstructionSet cap) {
  require(kv.type != KvType::kF32, "the fast kernels keep keys and values as halves or codes");
  return attention_kernels(cap);
}

/// Runs jobs that each offer their parts to the pool. Many jobs are shared out whole, and the pool, being busy, leaves
/// their parts to them; a few take turns to use all of it.
template <class Job>
void for_each_job(WorkerPool& pool, int jobs, const Job& job) {
  if (jobs >= 4 * pool.threads()) {
    pool.for_each(jobs, [&](int task) { job(jobs - 1 - task); });  // later tokens have more to read
  } else {
    for (int i = 0; i < jobs; ++i) job(i);
  }
}

/// The addresses of a part's keys or values, as halves.
struct Entries {
  template <class Locate>
  Entries(const AttentionKernels& kernels, int size, int part, int total, const Locate& locate)
      : count(std::min(kPartEntries, total - part * kPartEntries)) {
    for (int j = 0; j < count; ++j) {
      const Entry entry = locate(part * kPartEntries + j);
      if (entry.type == KvType::kF16) {
        addresses[j] = reinterpret_cast<const Half*>(entry.values);
        continue;
      }
      if (!decoded) decoded = std::make_unique_for_overwrite<Half[]>(static_cast<std::size_t>(count) * size);
      Half* halves = row_at(decoded.get(), j, size);
      for (int first = 0; first < size; first += kKvGroup) {
        kernels.decode(reinterpret_cast<const std::int8_t*>(entry.values) + first, kKvGroup,
                       to_float(entry.scale(first / kKvGroup)), halves + first);
      }
      addresses[j] = halves;
    }
  }

  int count;
  const Half* addresses[kPartEntries];
  std::unique_ptr<Half[]> decoded;
};

void select_for_row(WorkerPool& pool, const AttentionKernels& kernels, const SelectBlocks& op, int row) {
  const Token token(op.batch, op.kv, row);
  const int blocks = token.whole_blocks();
  if (blocks <= op.budget) {
    select_every_block(op, row, blocks);
    return;
  }

  std::vector<float> queries = zeros(round_up(op.heads, kQueryBundle), kIndexHeadSize);
  for (int head = 0; head < op.heads; ++head) {
    std::ranges::copy(index_query(op, row, head), row_at(queries.data(), head, kIndexHeadSize));
  }

  std::vector<float> scores(blocks);
  pool.for_each(ceil_div(blocks, kPartEntries), [&](int part) {
    const Entries keys(kernels, kIndexHeadSize, part, blocks, [&](int block) { return token.block_key(block); });
    float* totals = row_at(scores.data(), part, kPartEntries);
    for (int first = 0; first < op.heads; first += kQueryBundle) {
      PartScores products[kQueryBundle];
      kernels.score(row_at(queries.data(), first, kIndexHeadSize), kQueryBundle, kIndexHeadSize, keys.addresses,
                    keys.count, products);
      for (const PartScores& head : products) {
        for (int j = 0; j < keys.count; ++j) totals[j] += std::max(0.0F, head.values[j]);
      }
    }
  });
  select_best_blocks(op, row, scores);
}

PartResult attend_part(const AttentionKernels& kernels, ConstValues queries, int size, const Entries& keys,
                       const Entries& values) {
  const int heads = static_cast<int>(queries.size()) / size;
  std::vector<PartScores> weights(heads);
  kernels.score(queries.data(), heads, size, keys.addresses, keys.count, weights.data());

  PartResult result{std::vector<PartSoftmax>(heads), zeros(heads, size)};
  for (int head = 0; head < heads; ++head) result.softmax[head] = kernels.exponentiate(weights[head], keys.count);
  kernels.mix(weights.data(), heads, size, values.addresses, values.count, result.sums.data());
  return result;
}

void attend_group(WorkerPool& pool, const AttentionKernels& kernels, const Attend& op, int row, int kv_head) {
  const Token token(op.batch, op.kv, row);
  const std::vector<int> positions = attended_positions(op, row);
  const int total = static_cast<int>(positions.size());
  const int group = op.heads / op.kv.kv_heads;
  const int size = op.kv.head_size;

  std::vector<float> queries = zeros(round_up(group, kQueryBundle), size);
  for (int i = 0; i < group; ++i) {
    std::ranges::copy(attention_query(op, row, kv_head * group + i), row_at(queries.data(), i, size));
  }

  std::vector<PartResult> parts(ceil_div(total, kPartEntries));
  pool.for_each(static_cast<int>(parts.size()), [&](int part) {
    const Entries keys(kernels, size, part, total, [&](int j) { return token.key(kv_head, positions[j]); });
    const Entries values(kernels, size, part, total, [&](int j) { return token.value(kv_head, positions[j]); });
    parts[part] = attend_part(kernels, queries, size, keys, values);
  });
  pool.for_each(group, [&](int i) { store_output(op, row, kv_head * group + i, merge_parts(parts, i, size)); });
}

}  // namespace

void select_blocks(WorkerPool& pool, const SelectBlocks& op, InstructionSet cap) {
  const AttentionKernels& kernels = kernels_for(op.kv, cap);
  store_block_keys(op);
  if (op.blocks == nullptr) return;
  for_each_job(pool, op.batch.rows, [&](int row) { select_for_row(pool, kernels, op, row); });
}

void attend(WorkerPool& pool, const Attend& op, InstructionSet cap) {
  const AttentionKernels& kernels = kernels_for(op.kv, cap);
  const int kv_heads = op.kv.kv_heads;
  for_each_row(pool, op.batch.rows, 2 * kv_heads * op.kv.head_size, [&](int row) { store_key_and_value(op, row); });
  if (op.out == nullptr) return;
  for_each_job(pool, op.batch.rows * kv_heads,
               [&](int job) { attend_group(pool, kernels, op, job / kv_heads, job % kv_heads); });
}

}  // namespace varve::cpu
