#include "tiers/expert_arena.h"

#include <algorithm>
#include <utility>

#include "cpu/worker_pool.h"
#include "format/pack.h"
#include "platform/memory.h"
#include "platform/numa.h"

namespace varve {
namespace {

Matrix shape_of(const ExpertRows& rows) {
  return matrix_shape(rows.tensor->type(), rows.rows, static_cast<int>(rows.tensor->columns()));
}

}  // namespace

ExpertBank ExpertArena::load(const ExpertSource& source, const Progress& progress) {
  const FeedForward shape{shape_of(source.gate), shape_of(source.up), shape_of(source.down)};
  Pages memory(source.experts * shape.record_bytes());
  if (ram_.node) prefer_node(memory.bytes(), *ram_.node);

  // One matrix at a time goes through a buffer that stays in the core's cache.
  std::vector<std::vector<std::uint8_t>> buffers(pool_.threads());
  pool_.for_each(source.experts, [&](int expert, int thread) {
    std::uint8_t* to = memory.data() + expert * shape.record_bytes();
    std::vector<std::uint8_t>& buffer = buffers[thread];
    for (const ExpertRows& rows : {source.gate, source.up, source.down}) {
      const Tensor& tensor = *rows.tensor;
      const std::size_t bytes = rows.rows * tensor.row_size();
      buffer.resize(std::max(buffer.size(), bytes));
      tensor.read((tensor.rows() / source.experts * expert + rows.first_row) * tensor.row_size(),
                  std::span(buffer).first(bytes));
      const Matrix matrix = shape_of(rows);
      pack_matrix(matrix, buffer.data(), to);
      to += matrix.bytes();
    }
  });
  if (progress) progress(memory.size(), memory.size());

  banks_.push_back({static_cast<std::int32_t>(banks_.size()), source.experts, shape, memory.data()});
  memory_.push_back(std::move(memory));
  return banks_.back();
}

void ExpertArena::check_pages() const {
  constexpr std::uint64_t kWorthSaying = std::uint64_t{1} << 30;
  std::uint64_t bytes = 0;
  for (const Pages& memory : memory_) bytes += memory.size();
  const std::optional<std::uint64_t> huge = bytes_in_huge_pages();
  if (!huge || *huge + std::max(bytes / 10, kWorthSaying) > bytes) return;
  log_warning(
      "at most {} of the {} of experts is in huge pages, so the CPU will compute them more slowly; either "
      "/sys/kernel/mm/transparent_hugepage/enabled is \"never\", or free memory is too fragmented",
      byte_count(*huge), byte_count(bytes));
}

}  // namespace varve
