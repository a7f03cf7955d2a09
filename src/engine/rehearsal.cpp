#include "engine/rehearsal.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/error.h"
#include "engine/draft_policy.h"
#include "engine/executor.h"

namespace varve {
namespace {

using Readers = std::vector<std::unique_ptr<Executor::Reader>>;

/// The first reader gets all the guesses, and keeps none. One token throughout disturbs the expert cache least.
void rehearse_window(Executor& executor, const Readers& readers, int rows) {
  const std::array<TokenId, kNarrowRows> tokens{};
  const std::array<SampleRow, kNarrowRows> samples{};
  std::vector<Executor::Run> runs;
  std::vector<Executor::KeptRun> kept;
  for (const auto& reader : readers) {
    const std::size_t own = runs.empty() ? rows + 1 - readers.size() : 1;
    runs.push_back({reader.get(), std::span(tokens).first(own), std::span(samples).first(own)});
    kept.push_back({reader.get(), 1});
  }
  executor.forward(runs);
  if (runs.front().tentative()) executor.rewind(kept);
}

}  // namespace

void rehearse_rounds(Executor& executor) {
  constexpr int kMostReplies = 4;  // a card keeps the recordings of few more
  const Limits limits = executor.limits();
  if (limits.drafting == Drafting::kNone || limits.context < kPageTokens) return;
  try {
    Readers readers;
    for (int replies = 1; replies <= std::min(limits.parallel, kMostReplies); ++replies) {
      readers.push_back(executor.open(nullptr));
      rehearse_window(executor, readers, replies);
      for (const int rows : DraftPolicy::kWindows) {
        if (rows > replies) rehearse_window(executor, readers, rows);
      }
    }
  } catch (const OutOfMemory&) {
    return;  // the rest are recorded when they are needed
  }
}

}  // namespace varve
