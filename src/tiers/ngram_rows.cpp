#include "tiers/ngram_rows.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cpu/worker_pool.h"
#include "format/pack.h"
#include "platform/file.h"
#include "tiers/row_cache.h"

namespace varve {
namespace {

/// A decoded token's rows are read one to a task, all at once; a prompt's are many to a task.
constexpr std::size_t kMostTasks = 256;
constexpr int kFewestReaders = 2;
constexpr int kMostReaders = 8;

std::vector<RowCache::Slot> slots_for(RowCache& cache, std::span<const std::uint64_t> hashes, int lengths) {
  std::vector<RowCache::Slot> slots(hashes.size());
  for (std::size_t i = 0; i < hashes.size(); ++i) slots[i] = cache.slot_for({hashes[i], static_cast<int>(i % lengths)});
  return slots;
}

}  // namespace

std::vector<std::uint64_t> NgramHash::hashes(std::span<const TokenId> before, std::span<const TokenId> tokens) const {
  const auto token_at = [&](std::ptrdiff_t place) {
    if (place >= 0) return tokens[place];
    return -place <= std::ssize(before) ? before[before.size() + place] : reset_token;
  };
  std::vector<std::uint64_t> result;
  result.reserve(tokens.size() * lengths());
  for (std::ptrdiff_t place = 0; place < std::ssize(tokens); ++place) {
    std::uint64_t hash = static_cast<std::uint64_t>(tokens[place]) * multipliers[0];
    bool hidden = false;
    for (std::ptrdiff_t back = 1; back <= lengths(); ++back) {
      const TokenId token = hidden ? reset_token : token_at(place - back);
      hidden = token == reset_token;
      hash ^= static_cast<std::uint64_t>(token) * multipliers[back];
      result.push_back(hash);
    }
  }
  return result;
}

NgramRows::NgramRows(NgramHash hash, Tensor table, cpu::WorkerPool& pool, std::size_t cache_bytes)
    : hash_(std::move(hash)), table_(std::move(table)), pool_(pool) {
  const auto rows = static_cast<std::uint64_t>(table_.rows());
  for (const NgramHash::Head& head : hash_.heads) {
    if (head.size == 0 || head.offset > rows || head.size > rows - head.offset) {
      fail("{}: an n-gram head has {} rows from row {} on, but {} has {} rows; the file is damaged",
           table_.path().string(), head.size, head.offset, table_.name(), rows);
    }
  }
  constexpr std::size_t kMostTokens = std::size_t{1} << 17;  // however short the rows
  const std::size_t tokens =
      std::clamp<std::size_t>(cache_bytes / (table_.row_size() * hash_.heads.size()), 1, kMostTokens);
  const auto offset_of = [this](RowCache::Key key, int row) {
    return hash_.row(key.hash, key.family * hash_.heads_per_length() + row) * table_.row_size();
  };
  RowCache::Disk disk{.read = [this, offset_of](RowCache::Key key, int row,
                                                std::span<std::uint8_t> to) { table_.read(offset_of(key, row), to); },
                      .announce =
                          [this, offset_of, place = table_.place()](RowCache::Key key, int row) {
                            if (place) place->file->prefetch(place->offset + offset_of(key, row), table_.row_size());
                          }};
  // One core is left to feed the card.
  cache_ =
      std::make_unique<RowCache>(RowCache::Shape{table_.row_size(), hash_.heads_per_length(), tokens * hash_.lengths()},
                                 std::clamp(pool.threads() - 1, kFewestReaders, kMostReaders), std::move(disk));
}

NgramRows::~NgramRows() = default;

int NgramRows::width() const { return static_cast<int>(table_.columns() * std::ssize(hash_.heads)); }

std::size_t NgramRows::cached_tokens() const { return cache_->capacity() / hash_.lengths(); }

template <class Use>
void NgramRows::for_each_row(std::span<const std::uint64_t> hashes, const Use& use) {
  const int group = hash_.heads_per_length();
  for (std::size_t done = 0; done < hashes.size(); done += cache_->capacity()) {
    const std::vector<RowCache::Slot> slots =
        slots_for(*cache_, hashes.subspan(done, std::min(hashes.size() - done, cache_->capacity())), hash_.lengths());
    const std::size_t rows = slots.size() * group;
    const std::size_t tasks = std::min(rows, kMostTasks);
    pool_.for_each(static_cast<int>(tasks), [&](int task) {
      for (std::size_t i = rows * task / tasks; i < rows * (task + 1) / tasks; ++i) {
        use(done * group + i, cache_->row(slots[i / group], static_cast<int>(i % group)));
      }
    });
  }
}

void NgramRows::read(std::span<const TokenId> before, std::span<const TokenId> tokens, std::span<float> out) {
  require(out.size() == tokens.size() * width(), "there is room for every token's rows");
  const auto columns = static_cast<std::size_t>(table_.columns());
  for_each_row(hash_.hashes(before, tokens), [&](std::size_t number, std::span<const std::uint8_t> row) {
    decode_file_blocks(table_.type(), row.data(), out.subspan(number * columns, columns));
  });
}

void NgramRows::fetch(std::span<const TokenId> before, std::span<const TokenId> tokens) {
  try {
    for_each_row(hash_.hashes(before, tokens), [](std::size_t /*number*/, std::span<const std::uint8_t> /*row*/) {});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the row is still wanted
  }
}

void NgramRows::read_ahead(std::span<const TokenId> before, std::span<const TokenId> tokens) {
  const std::span first = tokens.first(std::min(tokens.size(), cached_tokens() / 3));
  cache_->read_ahead(slots_for(*cache_, hash_.hashes(before, first), hash_.lengths()));
}

void NgramRows::cancel_reading_ahead() { cache_->cancel_reading_ahead(); }

}  // namespace varve
