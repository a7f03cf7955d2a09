#include "model/chunk_cuts.h"

#include <algorithm>
#include <cstdint>

#include "base/portable.h"
#include "ops/device.h"

namespace varve {
namespace {

/// The last place for a cut in `run` that is at most `row`, and leaves wide parts after `taken` rows; else `taken`.
int place_for_cut(const TokenRun& run, int taken, int row) {
  row = std::min(row, run.rows() - kNarrowRows - 1);
  while (std::ranges::binary_search(run.marks, row)) --row;
  return row - taken > kNarrowRows ? row : taken;
}

}  // namespace

std::vector<std::vector<RunPart>> cut_into_chunks(std::span<const TokenRun> batch, int chunk_rows) {
  std::int64_t total = 0;
  for (const TokenRun& run : batch) total += run.rows();
  const std::int64_t wanted = ceil_div<std::int64_t>(total, chunk_rows);

  std::vector<std::vector<RunPart>> chunks(1);
  std::int64_t next = 1, chunk_start = 0, run_start = 0;
  for (int index = 0; index < std::ssize(batch); run_start += batch[index++].rows()) {
    const TokenRun& run = batch[index];
    int taken = 0;
    for (; next < wanted && total * next / wanted < run_start + run.rows(); ++next) {
      const int cut = place_for_cut(run, taken, static_cast<int>(total * next / wanted - run_start));
      if (std::min(run_start + cut - chunk_start, total - run_start - cut) <= kNarrowRows) continue;
      if (cut > taken) chunks.back().push_back({index, taken, cut - taken});
      chunks.emplace_back();
      chunk_start = run_start + cut;
      taken = cut;
    }
    chunks.back().push_back({index, taken, run.rows() - taken});
  }
  return chunks;
}

}  // namespace varve
