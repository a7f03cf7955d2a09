#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace varve {

struct Card {
  std::string name;
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;  // once our own driver context and kernels are on it
  std::string fault;             // why it cannot be used; empty if it can
  // A second. These defaults are a usual desktop's.
  std::uint64_t link_bytes = 25'000'000'000;
  std::uint64_t matrix_operations = 150'000'000'000'000;
  std::uint64_t memory_bytes = 800'000'000'000;
};

/// What the planner knows of a computer.
struct Machine {
  std::string cpu;
  int cores = 1;  // physical, and ours to use
  int performance_cores = 1;
  bool avx2 = true;
  std::uint64_t ram_bytes = 0;
  std::uint64_t available_ram_bytes = 0;
  std::vector<Card> cards;     // as `gpu:N` numbers them
  std::string no_card_reason;  // if there are none
};

/// This computer, without its cards.
Machine measure_host();

}  // namespace varve
