#include "gpu/kernels/attention.h"
#include "gpu/kernels/rotated_head.h"
#include "gpu/kernels/token_run.h"

namespace varve::gpu {
namespace {

/// A warp stores a part of a token's key or value, in a page's `head`.
template <int kSize>
VARVE_DEVICE void store_part(const KvLayout& kv, uint8_t* head, int token, int part, const FourFloats& four) {
  using Lanes = HeadLanes<kSize>;
  uint8_t* entry = head + kv.entry(token);
  const int index = Lanes::index(part);
  if (kv.type == KvType::kF16) {
    if (Lanes::stores()) store_as_halves(reinterpret_cast<Half*>(entry) + index, four);
    return;
  }

  float largest = 0.0f;
  VARVE_UNROLL
  for (int i = 0; i < 4; ++i) largest = maximum(largest, absolute(four.v[i]));
  const Half scale{float_to_half(minimum(lanes_max<kKvGroup / 4>(largest), kLargestInt8Kv) / 127.0f)};
  const float step = half_to_float(scale.bits);
  uint32_t codes = 0;
  VARVE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int code = step > 0.0f ? round_to_int(maximum(-127.0f, minimum(four.v[i] / step, 127.0f))) : 0;
    codes |= (static_cast<uint32_t>(code) & 0xff) << 8 * i;
  }
  if (!Lanes::stores()) return;
  *reinterpret_cast<uint32_t*>(entry + index) = codes;
  if (index % kKvGroup == 0) *reinterpret_cast<Half*>(head + kv.scale(token, index / kKvGroup)) = scale;
}

template <int kSize, bool kNormalised>
VARVE_DEVICE void store_heads(const Attend& op) {
  using Lanes = HeadLanes<kSize>;
  release_next();
  const int index = block_x() * kStoreKvWarps + warp_index();
  const int row = index / op.kv.kv_heads;
  const int head = index % op.kv.kv_heads;
  const TokenRun token = single_token(op.batch, minimum(row, op.batch.rows - 1));
  await_previous();
  if (row >= op.batch.rows) return;

  const KvLayout kv = known_layout<kSize>(op.kv, op.kv.type);
  uint8_t* page = token.pages[token.first_position / kPageTokens];
  const int place = token.first_position % kPageTokens;
  FourFloats value[Lanes::kParts];
  VARVE_UNROLL
  for (int part = 0; part < Lanes::kParts; ++part)
    value[part] = load_floats(op.values + index * kSize + Lanes::index(part));
  RotatedHead<kSize, kNormalised> key;
  key.load(PlainHead{op.keys + index * kSize}, op.key_norm, op.batch.rotary + row * op.batch.rotary_dims,
           op.batch.rotary_dims);

  key.finish(op.epsilon, 1.0f,
             [&](int part, const FourFloats& four) { store_part<kSize>(kv, page + kv.keys(head), place, part, four); });
  VARVE_UNROLL
  for (int part = 0; part < Lanes::kParts; ++part)
    store_part<kSize>(kv, page + kv.values(head), place, part, value[part]);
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
