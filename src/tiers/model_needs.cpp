#include "tiers/model_needs.h"

#include <algorithm>

namespace varve {

Footprint& Footprint::operator+=(const Footprint& more) {
  dense_bytes += more.dense_bytes;
  expert_bytes += more.expert_bytes;
  largest_bank_bytes = std::max(largest_bank_bytes, more.largest_bank_bytes);
  token_dense_bytes += more.token_dense_bytes;
  token_expert_bytes += more.token_expert_bytes;
  state_bytes += more.state_bytes;
  kv_page_bytes += more.kv_page_bytes;
  int8_kv_page_bytes += more.int8_kv_page_bytes;
  return *this;
}

Footprint ModelNeeds::part(int first, int end) const {
  Footprint sum;
  for (int layer = first; layer < end; ++layer) sum += layers[layer];
  return sum;
}

}  // namespace varve
