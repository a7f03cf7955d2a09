#include "cpu/reference/block_draft.h"

#include "base/half.h"
#include "cpu/reference/maths.h"
#include "cpu/reference/reference_device.h"
#include "cpu/worker_pool.h"

namespace varve::cpu {

using namespace reference;

namespace {

/// rope(rms(head) * norm).
std::array<float, kCellHeadSize> rotated(ConstValues head, const float* norm, float epsilon, ConstValues rotary) {
  std::array<float, kCellHeadSize> out{};
  rms_norm(head, norm, epsilon, out);
  rope(out, rotary);
  return out;
}

std::array<Half, kCellHeadSize> as_halves(ConstValues head) {
  static constexpr float kLargest = 65504;
  std::array<Half, kCellHeadSize> out{};
  std::ranges::transform(head, out.begin(), [](float x) { return to_half(std::clamp(x, -kLargest, kLargest)); });
  return out;
}

std::array<float, kCellHeadSize> as_floats(const Half* head) {
  std::array<float, kCellHeadSize> out{};
  std::transform(head, head + kCellHeadSize, out.begin(), [](Half x) { return to_float(x); });
  return out;
}

void add_convolution(const Convolution& conv, const BlockRows& rows, int row, Values sum) {
  const int groups = conv.width / conv.group;
  for (int k = 0; k <= std::min(row % rows.length, 1); ++k) {
    const ConstValues base = row_of(conv.base, k, conv.width), z = row_of(conv.z, row - k, conv.width);
    for (int g = 0; g < groups; ++g) {
      const float shift = conv.shifts[row * conv.shift_stride + k * groups + g];
      for (int j = g * conv.group; j < (g + 1) * conv.group; ++j) sum[j] += (base[j] + shift) * z[j];
    }
  }
}

}  // namespace

BlockDraftOps& ReferenceDevice::block_draft_ops() {
  if (!block_draft_ops_) block_draft_ops_ = std::make_shared<ReferenceBlockDraftOps>(pool_);
  return *block_draft_ops_;
}

void ReferenceBlockDraftOps::tap_residual(const TapResidual& op) {
  const int streams = op.residual.streams, width = op.residual.width;
  for_each(op.rows, [&](int i) {
    const int row = op.indices[i];
    const Values out = row_of(op.out, i, op.out_stride).first(width);
    std::ranges::fill(out, 0.0F);
    for (int stream = row * streams; stream < (row + 1) * streams; ++stream) {
      add_scaled(out, 1, row_of(op.residual.values, stream, width));
      if (op.pending.values == nullptr) continue;
      const float weight = op.pending.stream_weights != nullptr ? op.pending.stream_weights[stream] : 1;
      add_scaled(out, weight, row_of(op.pending.values, row, width));
    }
    scale(out, 1 / static_cast<float>(streams));
  });
}

void ReferenceBlockDraftOps::store_cells(const StoreCells& op) {
  for_each(op.ring.layers * op.rows, [&](int layer_row) {
    const int layer = layer_row / op.rows, row = layer_row % op.rows;
    const auto [ring, position] = op.places[row];
    for (int head = 0; head < op.ring.kv_heads; ++head) {
      const int index = layer_row * op.ring.kv_heads + head;
      const Head key = rotated(row_of(op.keys, index, kCellHeadSize), row_of(op.key_norms, layer, kCellHeadSize).data(),
                               op.epsilon, row_of(op.rotary, row, kCellHeadSize));
      std::ranges::copy(as_halves(key), ring + op.ring.key(layer, head, position));
      std::ranges::copy(as_halves(row_of(op.values, index, kCellHeadSize)),
                        ring + op.ring.value(layer, head, position));
    }
  });
}

void ReferenceBlockDraftOps::convolve(const Convolve& op) {
  for_each(op.rows.all(), [&](int row) {
    const Values out = row_of(op.out, row, op.convolution.width);
    std::ranges::fill(out, 0.0F);
    add_convolution(op.convolution, op.rows, row, out);
  });
}

void ReferenceBlockDraftOps::convolved_read(const ConvolvedRead& op) {
  for_each(op.rows.all(), [&](int row) {
    const Values residual = row_of(op.residual, row, op.pending.width);
    if (op.pending.z != nullptr) add_convolution(op.pending, op.rows, row, residual);
    rms_norm(residual, op.weight, op.epsilon, row_of(op.out, row, op.pending.width));
  });
}

void ReferenceBlockDraftOps::attend_blocks(const AttendBlocks& op) {
  for_each(op.rows.all() * op.heads, [&](int row_head) {
    const int row = row_head / op.heads, head = row_head % op.heads, kv_head = head / (op.heads / op.ring.kv_heads);
    const int block = row / op.rows.length;
    const BlockContext& context = op.contexts[block];
    std::vector<Head> keys, values;
    for (int position = op.first_seen(context, row % op.rows.length); position < context.end; ++position) {
      keys.push_back(as_floats(context.ring + op.ring.key(op.layer, kv_head, position)));
      values.push_back(as_floats(context.ring + op.ring.value(op.layer, kv_head, position)));
    }
    for (int other = block * op.rows.length; other < (block + 1) * op.rows.length; ++other) {
      keys.push_back(as_floats(key_of(op, other, kv_head).data()));
      values.push_back(as_floats(value_of(op, other, kv_head).data()));
    }

    const Head query = query_of(op, row, head);
    std::vector<float> weights(keys.size());
    std::ranges::transform(keys, weights.begin(), [&](const Head& key) { return dot(query, key); });
    softmax(weights);
    const Values out = row_of(op.out, row_head, kCellHeadSize);
    std::ranges::fill(out, 0.0F);
    for (std::size_t j = 0; j < values.size(); ++j) add_scaled(out, weights[j], values[j]);
  });
}

void ReferenceBlockDraftOps::find_candidates(const FindCandidates& op) {
  for_each(op.rows, [&](int row) {
    const ConstValues logits = row_of(op.logits, row, op.vocabulary);
    const std::span best = row_of(op.out, row, kCandidates);
    std::ranges::fill(best, DraftCandidate{DraftCandidate::kNone, -INFINITY});
    for (int token = 0; token < op.vocabulary; ++token) {
      if (!(logits[token] > best.back().logit)) continue;
      const auto place = std::ranges::upper_bound(best, logits[token], std::greater(), &DraftCandidate::logit);
      std::shift_right(place, best.end(), 1);
      *place = {token, logits[token]};
    }
  });
}

ReferenceBlockDraftOps::Head ReferenceBlockDraftOps::query_of(const AttendBlocks& op, int row, int head) {
  Head query = rotated(row_of(op.queries, row * op.heads + head, kCellHeadSize), op.query_norm, op.epsilon,
                       row_of(op.rotary, row, kCellHeadSize));
  scale(query, 1 / std::sqrt(float{kCellHeadSize}));
  return query;
}

ReferenceBlockDraftOps::HalfHead ReferenceBlockDraftOps::key_of(const AttendBlocks& op, int row, int kv_head) {
  return as_halves(rotated(row_of(op.keys, row * op.ring.kv_heads + kv_head, kCellHeadSize), op.key_norm, op.epsilon,
                           row_of(op.rotary, row, kCellHeadSize)));
}

ReferenceBlockDraftOps::HalfHead ReferenceBlockDraftOps::value_of(const AttendBlocks& op, int row, int kv_head) {
  return as_halves(row_of(op.values, row * op.ring.kv_heads + kv_head, kCellHeadSize));
}

void ReferenceBlockDraftOps::for_each(int count, const std::function<void(int)>& body) {
  if (pool_ != nullptr) return pool_->for_each(count, body);
  for (int i = 0; i < count; ++i) body(i);
}

}  // namespace varve::cpu
