#include "model/table_rows.h"

#include <algorithm>

#include "base/error.h"
#include "cpu/worker_pool.h"
#include "format/pack.h"
#include "platform/pages.h"

namespace varve {

void look_up_row(const Tensor& table, TokenId token, std::span<float> values) {
  require(token >= 0 && token < table.rows(), "tokens are in the vocabulary");
  decode_file_blocks(table.type(), &table.bytes()[token * table.row_size()], values);
}

void prefetch_row(const Tensor& table, TokenId token) {
  constexpr std::size_t kLineBytes = 64;
  const std::span<const std::uint8_t> row = table.bytes().subspan(token * table.row_size(), table.row_size());
  for (std::size_t at = 0; at < row.size(); at += kLineBytes) __builtin_prefetch(&row[at]);
  __builtin_prefetch(&row.back());
}

void page_in(const Tensor& table, cpu::WorkerPool& pool) {
  constexpr std::size_t kPageBytes = 4096;
  const std::span<const std::uint8_t> bytes = table.bytes();
  pool.for_each(static_cast<int>(ceil_div(bytes.size(), kHugePageBytes)), [&](int part) {
    const std::size_t end = std::min(bytes.size(), (part + 1) * kHugePageBytes);
    for (std::size_t at = part * kHugePageBytes; at < end; at += kPageBytes) {
      [[maybe_unused]] const volatile std::uint8_t touched = bytes[at];
    }
  });
}

}  // namespace varve
