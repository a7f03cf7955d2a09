#include "cpu/reference/block_draft.h"

#include <algorithm>
#include <vector>

#include "cpu/attention_parts.h"
#include "cpu/cpu_device.h"
#include "cpu/reference/maths.h"

namespace varve::cpu {
namespace {

using namespace reference;

/// Only attention takes long enough to need more than the reference.
class CpuBlockDraftOps final : public ReferenceBlockDraftOps {
 public:
  CpuBlockDraftOps(WorkerPool& pool, InstructionSet cap)
      : ReferenceBlockDraftOps(&pool), kernels_(attention_kernels(cap)) {}

  void attend_blocks(const AttendBlocks& op) override {
    const int kv_heads = op.ring.kv_heads, group = op.heads / kv_heads, length = op.rows.length;
    std::vector<Job> jobs(static_cast<std::size_t>(op.rows.blocks) * kv_heads);
    const int count = static_cast<int>(jobs.size()), most_parts = ceil_div(op.window + length, kPartEntries);
    for_each(count, [&](int job) { jobs[job].prepare(op, job / kv_heads, job % kv_heads); });
    for_each(count * most_parts, [&](int task) {
      Job& job = jobs[task / most_parts];
      if (const int part = task % most_parts; part < std::ssize(job.parts)) job.parts[part] = attend_part(job, part);
    });
    for_each(op.rows.all(), [&](int row) {
      for (int head = 0; head < op.heads; ++head) {
        const Job& job = jobs[row / length * kv_heads + head / group];
        std::ranges::copy(merge_parts(job.parts, row % length * group + head % group, kCellHeadSize),
                          row_of(op.out, row * op.heads + head, kCellHeadSize).begin());
      }
    });
  }

 private:
  /// One KV head of one block. Its entries are the cells that the first row sees, and then the block's own rows.
  struct Job {
    void prepare(const AttendBlocks& op, int block, int kv_head) {
      const BlockContext& context = op.contexts[block];
      const int group = op.heads / op.ring.kv_heads, first = op.first_seen(context, 0);
      for (int position = first; position < context.end; ++position) {
        keys.push_back(context.ring + op.ring.key(op.layer, kv_head, position));
        values.push_back(context.ring + op.ring.value(op.layer, kv_head, position));
      }
      own.reserve(std::size_t{2} * op.rows.length);
      for (int r = 0; r < op.rows.length; ++r) {
        const int row = block * op.rows.length + r;
        keys.push_back(own.emplace_back(key_of(op, row, kv_head)).data());
        values.push_back(own.emplace_back(value_of(op, row, kv_head)).data());
        for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
          std::ranges::copy(query_of(op, row, head), std::back_inserter(queries));
          unseen.push_back(std::min(op.first_seen(context, r), context.end) - first);
        }
      }
      unseen.resize(round_up<std::size_t>(unseen.size(), kQueryBundle));
      queries.resize(unseen.size() * kCellHeadSize);
      parts.resize(ceil_div<std::size_t>(keys.size(), kPartEntries));
    }

    std::vector<const Half*> keys, values;
    std::vector<HalfHead> own;
    std::vector<float> queries;
    std::vector<int> unseen;  // for each query, how many of the first entries lie outside its window
    std::vector<PartResult> parts;
  };

  PartResult attend_part(const Job& job, int part) const {
    const int first = part * kPartEntries, count = std::min(kPartEntries, static_cast<int>(job.keys.size()) - first);
    const int queries = static_cast<int>(job.unseen.size());
    std::vector<PartScores> weights(queries);
    kernels_.score(job.queries.data(), queries, kCellHeadSize, &job.keys[first], count, weights.data());
    PartResult result{std::vector<PartSoftmax>(queries), zeros(queries, kCellHeadSize)};
    for (int query = 0; query < queries; ++query) {
      if (part == 0) std::fill_n(weights[query].values, job.unseen[query], -INFINITY);
      result.softmax[query] = kernels_.exponentiate(weights[query], count);
    }
    kernels_.mix(weights.data(), queries, kCellHeadSize, &job.values[first], count, result.sums.data());
    return result;
  }

  const AttentionKernels& kernels_;
};

}  // namespace

BlockDraftOps& CpuDevice::block_draft_ops() {
  if (!block_draft_ops_) block_draft_ops_ = std::make_shared<CpuBlockDraftOps>(workers_, instruction_set_);
  return *block_draft_ops_;
}

}  // namespace varve::cpu
