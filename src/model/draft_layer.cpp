#include "model/draft_layer.h"

#include <algorithm>
#include <array>

#include "model/block_copy.h"

namespace varve {
namespace {

using enum CellRun::Kind;

/// Of a run of the trunk, the rows whose cells run at once. A narrow run may be rewound, so all of it waits.
int cells_at_once(int rows) { return rows > kNarrowRows ? rows - 1 : 0; }

/// Where each pass over those cells ends. One ends just before the last row of each mark, which waits there.
std::vector<int> slice_ends(int rows, std::span<const int> marks) {
  std::vector<int> ends;
  int done = 0;
  const auto slice_until = [&](int cells) {
    while (done < cells) done = ends.emplace_back(std::min(done + cell_slice_rows(rows), cells));
  };
  for (const int mark : marks) slice_until(mark - 1);
  slice_until(cells_at_once(rows));
  return ends;
}

int waiting_rows(const DraftLayer::Start& start) { return static_cast<int>(start.memory->waiting.size()); }

void advance(DraftMemory& memory, int cells) {
  memory.cells += cells;
  memory.side = 1 - memory.side;
}

}  // namespace

DraftLayer::DraftLayer(const ModelFile& trunk_file, const ModelFile& draft_file, const DraftSizes& sizes,
                       const HeadWeights& head, Residence& residence, cpu::WorkerPool& pool, const Progress& progress)
    : residence_(residence),
      runner_(trunk_file, draft_file, sizes, head, residence, pool, progress),
      layout_{runner_.state_bytes(), sizes.config.model.residual_width()} {}

DraftMemory DraftLayer::start() {
  DraftMemory memory{.state = residence_.take(layout_.bytes())};
  residence_.device().zero(memory.state.get(), layout_.bytes());
  return memory;
}

DraftMemory DraftLayer::resume(DraftMemory memory) {
  if (memory.cells % kPageTokens != 0) {  // whoever made the checkpoint may still be filling that page
    memory.pages.back() = take_copy(residence_, memory.pages.back(), runner_.page_bytes());
  }
  return memory;
}

std::size_t DraftLayer::prepare(DraftMemory& memory, std::span<const TokenId> tokens, std::span<const int> marks) {
  const int rows = static_cast<int>(tokens.size());
  if (!memory.waiting.empty() && std::ssize(memory.waiting) + rows > kNarrowRows) {
    catch_up(std::array{Start{&memory, tokens.front()}}, kSilent, 0);
  }
  make_room(memory, memory.cells + cells_at_once(rows));
  std::size_t bytes = 0;
  int first = 0;
  for (const int end : slice_ends(rows, marks)) {
    const CellRun slice{.kind = kSilent, .start = memory.cells + first, .tokens = tokens.first(end - first)};
    bytes = std::max(bytes, runner_.workspace_bytes({&slice, 1}));
    first = end;
  }
  return bytes;
}

void DraftLayer::follow(DraftMemory& memory, const TrunkRun& run, std::span<DraftMemory* const> at_marks,
                        std::span<std::uint8_t> workspace) {
  const int rows = static_cast<int>(run.tokens.size());
  int first = 0;
  const auto keep_any_mark = [&] {
    const auto mark = std::ranges::find(run.marks, first + 1);
    if (mark == run.marks.end()) return;
    DraftMemory& kept = *at_marks[mark - run.marks.begin()];
    residence_.device().copy(kept.state.get(), memory.state.get(), layout_.waiting(0));
    kept.cells = memory.cells;
    kept.side = memory.side;
    let_wait(kept, run, first, *mark);
  };
  for (const int end : slice_ends(rows, run.marks)) {
    keep_any_mark();
    const int count = end - first;
    const CellRun slice =
        true_cells(memory, kSilent, run.tokens.subspan(first + 1, count), run.positions.subspan(first, count),
                   run.residuals + static_cast<std::size_t>(first) * layout_.residual_width);
    runner_.run({&slice, 1}, workspace);
    advance(memory, count);
    first = end;
  }
  let_wait(memory, run, first, rows);
}

void DraftLayer::let_wait(DraftMemory& memory, const TrunkRun& run, int first, int end) {
  residence_.device().copy(memory.state.get() + layout_.waiting(memory.waiting.size()),
                           run.residuals + static_cast<std::size_t>(first) * layout_.residual_width,
                           layout_.residual_bytes(end - first));
  for (int row = first; row < end; ++row) memory.waiting.push_back({run.tokens[row], run.positions[row]});
}

void DraftLayer::draft(std::span<const Start> starts, const GuessSink& on_guesses,
                       const std::function<void()>& meanwhile) {
  require(starts.size() <= kNarrowRows, "a step of a draft is a narrow pass");
  int rows = 0;
  for (const Start& start : starts) {
    if (waiting_rows(start) == 0) return;
    rows += waiting_rows(start);
  }
  while (rows > kNarrowRows) {
    const Start& longest = *std::ranges::max_element(starts, {}, waiting_rows);
    rows -= waiting_rows(longest) - 1;
    catch_up({&longest, 1}, kSilent, 1);
  }
  catch_up(starts, kGuessing, 0, meanwhile);

  std::vector<TokenChoice> guesses(starts.size());
  std::vector<Position> positions(starts.size());
  std::vector<CellRun> runs(starts.size());
  // These cells lie past the true ones, which will write over them.
  for (int step = 0;; ++step) {
    std::copy_n(runner_.guesses(), guesses.size(), guesses.begin());
    if (!on_guesses(guesses)) return;
    for (std::size_t i = 0; i < starts.size(); ++i) {
      DraftMemory& memory = *starts[i].memory;
      make_room(memory, memory.cells + step + 1);
      positions[i].fill(starts[i].next_position + step);
      runs[i] = {.kind = kProvisional,
                 .start = memory.cells + step,
                 .tokens = {&guesses[i].token, 1},
                 .positions = {&positions[i], 1},
                 .state_in = step == 0 ? memory.state.get() + layout_.index(memory.side) : runs[i].state_out,
                 .state_out = memory.state.get() + layout_.provisional_index(step % 2),
                 .pages = memory.pages,
                 .shortlist = starts[i].shortlist};
    }
    run_alone(runs, meanwhile);
  }
}

void DraftLayer::make_room(DraftMemory& memory, int cells) {
  if (memory.state.use_count() > 1) memory.state = take_copy(residence_, memory.state, layout_.bytes());
  while (std::ssize(memory.pages) < ceil_div(cells, kPageTokens)) {
    memory.pages.push_back(residence_.take(runner_.page_bytes()));
  }
}

void DraftLayer::catch_up(std::span<const Start> starts, CellRun::Kind kind, int spared,
                          const std::function<void()>& meanwhile) {
  std::array<TokenId, kNarrowRows> tokens{};
  std::array<Position, kNarrowRows> positions{};
  std::vector<CellRun> runs;
  int first = 0;
  for (const Start& start : starts) {
    DraftMemory& memory = *start.memory;
    const int rows = waiting_rows(start) - spared;
    make_room(memory, memory.cells + rows);
    for (int row = 0; row < rows; ++row) {
      tokens[first + row] = row + 1 < waiting_rows(start) ? memory.waiting[row + 1].token : start.next;
      positions[first + row] = memory.waiting[row].position;
    }
    runs.push_back(true_cells(memory, kind, std::span(tokens).subspan(first, rows),
                              std::span(positions).subspan(first, rows),
                              reinterpret_cast<const float*>(memory.state.get() + layout_.waiting(0))));
    if (kind == kGuessing) runs.back().shortlist = start.shortlist;
    first += rows;
  }
  run_alone(runs, meanwhile);
  for (const Start& start : starts) {
    DraftMemory& memory = *start.memory;
    const int rows = waiting_rows(start) - spared;
    advance(memory, rows);
    memory.waiting.erase(memory.waiting.begin(), memory.waiting.begin() + rows);
    if (spared == 0) continue;
    residence_.device().copy(memory.state.get() + layout_.waiting(0), memory.state.get() + layout_.waiting(rows),
                             layout_.residual_bytes(spared));
  }
}

CellRun DraftLayer::true_cells(const DraftMemory& memory, CellRun::Kind kind, std::span<const TokenId> tokens,
                               std::span<const Position> positions, const float* residuals) const {
  return {.kind = kind,
          .start = memory.cells,
          .tokens = tokens,
          .positions = positions,
          .residuals = residuals,
          .state_in = memory.state.get() + layout_.index(memory.side),
          .state_out = memory.state.get() + layout_.index(1 - memory.side),
          .pages = memory.pages};
}

void DraftLayer::run_alone(std::span<const CellRun> runs, const std::function<void()>& meanwhile) {
  int rows = 0;
  for (const CellRun& cells : runs) rows += static_cast<int>(cells.tokens.size());
  runner_.run(runs, residence_.begin_pass(rows, runner_.workspace_bytes(runs)), meanwhile);
  residence_.end_pass();
}

}  // namespace varve
