#include "tiers/planner/prediction.h"

#include <algorithm>
#include <cmath>

namespace varve {
namespace {

constexpr Bytes kUsualDiskRate = 3'000'000'000;

double ratio(Bytes amount, Bytes whole) { return static_cast<double>(amount) / static_cast<double>(whole); }

/// Rows go down one card's link and up the next's, while both cards wait.
double handing_over_seconds(std::span<const Room> rooms, int rows) {
  constexpr double kLatency = 100e-6;  // a wait, two copies and a launch
  double seconds = 0;
  for (std::size_t s = 1; s < rooms.size(); ++s) {
    const Bytes bytes = rooms[s].model->residual_bytes * rows;
    seconds += kLatency + ratio(bytes, rooms[s - 1].card->link_bytes) + ratio(bytes, rooms[s].card->link_bytes);
  }
  return seconds;
}

}  // namespace

double missed_uses(double cached_share) {
  constexpr double kDecay = 7;  // fits the stand-in's 9% at 24 GiB and 31% at 12 GiB
  return cached_share < 1 ? std::exp(-kDecay * std::max(cached_share, 0.0)) : 0;
}

double chunk_link_seconds(const Room& room, int rows) {
  const Bytes cached = left_of(room.spare, room.workspace_bytes(rows));
  return std::max(ratio(left_of(room.layers.expert_bytes, cached), room.card->link_bytes),
                  ratio(left_of(room.beyond_ram, cached), kUsualDiskRate));
}

double chunk_arithmetic_seconds(const Room& room, int rows) {
  // A weight takes two operations and about 6.4 bits. Whole prompts reach a quarter of the matrix units' rate.
  constexpr double kOperationsPerByte = 2.5, kReached = 0.25;
  return kOperationsPerByte / kReached * rows * ratio(room.layers.token_bytes(), room.card->matrix_operations);
}

double prompt_seconds(std::span<const Room> rooms, int tokens, int chunk_rows) {
  constexpr double kUnhidden = 0.15;  // a layer's last experts can be sent only once it has routed
  const int chunks = ceil_div(tokens, chunk_rows), rows = ceil_div(tokens, chunks);
  double through = 0, slowest = 0;
  for (const Room& room : rooms) {
    const double link = chunk_link_seconds(room, rows), arithmetic = chunk_arithmetic_seconds(room, rows);
    const double seconds = std::max(link, arithmetic) + kUnhidden * std::min(link, arithmetic);
    through += seconds;
    slowest = std::max(slowest, seconds);
  }
  return through + (chunks - 1) * slowest + chunks * handing_over_seconds(rooms, rows);
}

double window_seconds(std::span<const Room> rooms, const Machine& machine) {
  constexpr int kWindowRows = 4;
  // Half of a narrow pass is spent on latency, of launches above all, whatever the card.
  constexpr double kUsualMemoryRate = 800e9, kCoreRate = 4e9, kRamRate = 50e9;
  const double host_rate = std::min(kCoreRate * machine.cores, kRamRate);
  double seconds = handing_over_seconds(rooms, kWindowRows);
  for (const Room& room : rooms) {
    const Footprint& layers = room.layers;
    const Bytes used = kWindowRows * layers.token_expert_bytes, read = layers.token_dense_bytes + used;
    seconds += ratio(read, room.card->memory_bytes) + static_cast<double>(read) / kUsualMemoryRate;
    if (layers.expert_bytes == 0) continue;
    const auto missed_bytes = [&](Bytes held) {
      return missed_uses(ratio(held, layers.expert_bytes)) * static_cast<double>(used);
    };
    const Bytes cached = left_of(room.spare, room.kv_bytes(kLongPromptTokens));
    seconds += missed_bytes(cached) / (host_rate + static_cast<double>(room.card->link_bytes));
    seconds += missed_bytes(cached + layers.expert_bytes - room.beyond_ram) / static_cast<double>(kUsualDiskRate);
  }
  return seconds;
}

}  // namespace varve
