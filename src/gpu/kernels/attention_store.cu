#include "gpu/kernels/attention.h"
#include "gpu/kernels/attention_parts.h"

namespace varve::gpu {
namespace {

template <int kSize, bool kNormalised>
VARVE_DEVICE void store_heads(const Attend& op) {
  using Quads = HeadQuads<kSize>;
  release_next();
  const int index = block_x() * kStoreKvWarps + warp_index();
  const int row = index / op.kv.kv_heads;
  const int head = index % op.kv.kv_heads;
  const TokenRun token = single_token(op.batch, minimum(row, op.batch.rows - 1));
  await_previous();
  if (row >= op.batch.rows) return;

  Half* key_entry = page_entry<kSize>(token.pages, op.kv.keys(head), token.first_position);
  Half* value_entry = page_entry<kSize>(token.pages, op.kv.values(head), token.first_position);
  Quad value[Quads::kParts];
  VARVE_UNROLL
  for (int part = 0; part < Quads::kParts; ++part)
    value[part] = load_quad(op.values + index * kSize + Quads::index(part));
  RotatedHead<kSize, kNormalised> key;
  key.load(PlainHead{op.keys + index * kSize}, op.key_norm, op.batch.rotary + row * op.batch.rotary_dims,
           op.batch.rotary_dims);

  key.store(key_entry, op.epsilon);
  VARVE_UNROLL
  for (int part = 0; part < Quads::kParts; ++part) {
    if (Quads::stores()) store_as_halves(value_entry + Quads::index(part), value[part]);
  }
}

template <int kSize>
VARVE_DEVICE void store_kv(const Attend& op) {
  if (op.key_norm != nullptr) {
    store_heads<kSize, true>(op);
  } else {
    store_heads<kSize, false>(op);
  }
}

}  // namespace

VARVE_KERNEL(store_kv_64, kAttend64.store) { store_kv<64>(args); }
VARVE_KERNEL(store_kv_128, kAttend128.store) { store_kv<128>(args); }
VARVE_KERNEL(store_kv_256, kAttend256.store) { store_kv<256>(args); }

}  // namespace varve::gpu
