#include "cpu/reference/attention_steps.h"
#include "cpu/reference/maths.h"
#include "cpu/reference/reference_device.h"

namespace varve::cpu {

using namespace reference;

namespace {

void select_for_row(const SelectBlocks& op, int row) {
  const Token token(op.batch, op.kv, row);
  if (token.whole_blocks() <= op.budget) {
    select_every_block(op, row, token.whole_blocks());
    return;
  }
  std::vector<float> scores(token.whole_blocks());
  IndexHead buffer;
  for (int head = 0; head < op.heads; ++head) {
    const IndexHead query = index_query(op, row, head);
    for (int block = 0; block < token.whole_blocks(); ++block) {
      scores[block] += std::max(0.0F, dot(query, token.block_key(block).load(buffer)));
    }
  }
  select_best_blocks(op, row, scores);
}

/// The query heads that share a KV head go together, so that each key and value is fetched once.
void attend_group(const Attend& op, int row, int kv_head) {
  const Token token(op.batch, op.kv, row);
  const std::vector<int> positions = attended_positions(op, row);
  const int group = op.heads / op.kv.kv_heads;
  AttentionHead buffer(op.kv.head_size);

  std::vector<AttentionHead> queries(group);
  for (int i = 0; i < group; ++i) queries[i] = attention_query(op, row, kv_head * group + i);

  std::vector<std::vector<float>> weights(group, std::vector<float>(positions.size()));
  for (std::size_t j = 0; j < positions.size(); ++j) {
    const ConstValues key = token.key(kv_head, positions[j]).load(buffer);
    for (int i = 0; i < group; ++i) weights[i][j] = dot(queries[i], key);
  }
  for (std::vector<float>& scores : weights) softmax(scores);

  std::vector<AttentionHead> mixed(group, AttentionHead(op.kv.head_size));
  for (std::size_t j = 0; j < positions.size(); ++j) {
    const ConstValues value = token.value(kv_head, positions[j]).load(buffer);
    for (int i = 0; i < group; ++i) add_scaled(mixed[i], weights[i][j], value);
  }
  for (int i = 0; i < group; ++i) store_output(op, row, kv_head * group + i, mixed[i]);
}

}  // namespace

void ReferenceDevice::select_blocks(const SelectBlocks& op) {
  store_block_keys(op);
  if (op.blocks == nullptr) return;
  for_each(op.batch.rows, [&](int row) { select_for_row(op, row); });
}

void ReferenceDevice::attend(const Attend& op) {
  for_each(op.batch.rows, [&](int row) { store_key_and_value(op, row); });
  if (op.out == nullptr) return;
  for_each(op.batch.rows * op.kv.kv_heads, [&](int i) { attend_group(op, i / op.kv.kv_heads, i % op.kv.kv_heads); });
}

}  // namespace varve::cpu
