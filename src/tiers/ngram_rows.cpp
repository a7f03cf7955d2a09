#include "tiers/ngram_rows.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cpu/worker_pool.h"
#include "format/pack.h"
#include "platform/file.h"

namespace varve {
namespace {

/// A decoded token's rows are read one to a task, all at once; a prompt's are many to a task.
constexpr std::size_t kMostTasks = 256;

}  // namespace

std::vector<std::uint64_t> NgramHash::rows(std::span<const TokenId> before, std::span<const TokenId> tokens) const {
  const auto token_at = [&](std::ptrdiff_t place) {
    if (place >= 0) return tokens[place];
    return -place <= std::ssize(before) ? before[before.size() + place] : reset_token;
  };
  const std::size_t heads_per_length = heads.size() / (multipliers.size() - 1);

  std::vector<std::uint64_t> result;
  result.reserve(tokens.size() * heads.size());
  for (std::ptrdiff_t place = 0; place < std::ssize(tokens); ++place) {
    std::uint64_t hash = static_cast<std::uint64_t>(tokens[place]) * multipliers[0];
    bool hidden = false;
    for (std::ptrdiff_t back = 1; back < std::ssize(multipliers); ++back) {
      const TokenId token = hidden ? reset_token : token_at(place - back);
      hidden = token == reset_token;
      hash ^= static_cast<std::uint64_t>(token) * multipliers[back];
      for (const Head& head : std::span(heads).subspan((back - 1) * heads_per_length, heads_per_length)) {
        result.push_back(head.offset + hash % head.size);
      }
    }
  }
  return result;
}

NgramRows::NgramRows(NgramHash hash, Tensor table, cpu::WorkerPool& pool)
    : hash_(std::move(hash)), table_(std::move(table)), pool_(pool) {
  const auto rows = static_cast<std::uint64_t>(table_.rows());
  for (const NgramHash::Head& head : hash_.heads) {
    if (head.size == 0 || head.offset > rows || head.size > rows - head.offset) {
      fail("{}: an n-gram head has {} rows from row {} on, but {} has {} rows; the file is damaged",
           table_.path().string(), head.size, head.offset, table_.name(), rows);
    }
  }
}

int NgramRows::width() const { return static_cast<int>(table_.columns() * std::ssize(hash_.heads)); }

void NgramRows::read(std::span<const TokenId> before, std::span<const TokenId> tokens, std::span<float> out) const {
  require(out.size() == tokens.size() * width(), "there is room for every token's rows");
  const std::vector<std::uint64_t> rows = hash_.rows(before, tokens);
  const auto columns = static_cast<std::size_t>(table_.columns());
  const std::size_t tasks = std::min(rows.size(), kMostTasks);
  const std::optional<FilePlace> place = table_.place();
  pool_.for_each(static_cast<int>(tasks), [&](int task) {
    std::vector<std::uint8_t> blocks(table_.row_size());
    const std::size_t first = rows.size() * task / tasks;
    const std::size_t end = rows.size() * (task + 1) / tasks;
    // A disk is many times faster with a long queue of reads than with one for each worker.
    for (std::size_t i = first + 1; place && i < end; ++i) {
      place->file->prefetch(place->offset + rows[i] * blocks.size(), blocks.size());
    }
    for (std::size_t i = first; i < end; ++i) {
      table_.read(rows[i] * blocks.size(), blocks);
      decode_file_blocks(table_.type(), blocks.data(), out.subspan(i * columns, columns));
    }
  });
}

}  // namespace varve
