#include "gpu/kernels/attention.h"
#include "gpu/kernels/attention_parts.h"

namespace varve::gpu {

VARVE_KERNEL(store_kv, kStoreKv) {
  release_next();
  const int index = block_x() * kStoreKvWarps + warp_index();
  const int row = index / args.kv.kv_heads;
  const int head = index % args.kv.kv_heads;
  const TokenRun token = single_token(args.batch, minimum(row, args.batch.rows - 1));
  await_previous();
  if (row >= args.batch.rows) return;

  Half* key_entry = page_entry(token.pages, args.kv.keys(head), token.first_position);
  Half* value_entry = page_entry(token.pages, args.kv.values(head), token.first_position) + 4 * lane_index();
  const float* value = args.values + index * kAttentionHeadSize + 4 * lane_index();
  const Quad value_low = load_quad(value);
  const Quad value_high = load_quad(value + kWarpValues);
  RotatedHead<kAttentionHeadSize> key;
  key.load(PlainHead{args.keys + index * kAttentionHeadSize}, args.key_norm,
           args.batch.rotary + row * args.batch.rotary_dims, args.batch.rotary_dims);

  key.store(key_entry, args.epsilon);
  store_as_halves(value_entry, value_low);
  store_as_halves(value_entry + kWarpValues, value_high);
}

}  // namespace varve::gpu
