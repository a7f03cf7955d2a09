#pragma once

#include <cstdint>

#include "tiers/model_needs.h"

namespace varve {

/// What one token gains and loses if a sequence's KV lies in RAM, and experts have its room on the card.
class StreamingTrade {
 public:
  /// Experts and KV share `room_bytes` of the card.
  StreamingTrade(const Footprint& layers, int selected_tokens, std::uint64_t room_bytes, std::uint64_t page_bytes,
                 int context)
      : layers_(layers),
        selected_tokens_(selected_tokens),
        room_bytes_(static_cast<double>(room_bytes)),
        page_bytes_(page_bytes),
        context_(context) {}

  /// Of experts that are no longer missed, in a sequence of `tokens`.
  std::uint64_t spared_bytes(int tokens) const;
  /// Of KV, if none of the selected blocks is hot.
  std::uint64_t fetched_bytes() const;
  /// From this length on it is faster; the whole context if never.
  int break_even_tokens() const;

 private:
  double kv_bytes(int tokens) const;
  double missed_share(double kv_bytes_on_card) const;

  Footprint layers_;
  int selected_tokens_;
  double room_bytes_;
  std::uint64_t page_bytes_;
  int context_;
};

}  // namespace varve
