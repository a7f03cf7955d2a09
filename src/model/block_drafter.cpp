#include "model/block_drafter.h"

#include <algorithm>
#include <numeric>

#include "model/block_copy.h"
#include "model/table_rows.h"
#include "model/weight_upload.h"

namespace varve {
namespace {

Half* ring_in(const DraftMemory& memory) { return reinterpret_cast<Half*>(memory.state.get()); }

BlockWeights load_weights(const ModelFile& file, const BlockSizes& sizes, Residence& residence, cpu::WorkerPool& pool,
                          const Progress& progress) {
  Arena memory({residence.allocate(sizes.dense_bytes), sizes.dense_bytes});
  BlockWeights weights = place_block_weights(file, sizes.config, memory);
  upload_weights(weights.loads, residence.device(), pool,
                 [&](std::size_t bytes) { progress(bytes, sizes.dense_bytes); });
  for (const char* table : {kPredecessorTensor, kSuccessorTensor}) page_in(file.tensor(table), pool);
  return weights;
}

template <class T>
T* mapped(Device& device, std::size_t count) {
  return static_cast<T*>(device.allocate_mapped(count * sizeof(T)));
}

/// The start of a workspace, as the host fills it.
class Inputs {
 public:
  Inputs(Residence& residence, std::span<std::uint8_t> on_device)
      : on_device_(on_device.data()), sent_(residence.outbox(on_device.size())) {}

  template <class T>
  T* on_host(T* input) const {
    return reinterpret_cast<T*>(sent_.data() + (reinterpret_cast<std::uint8_t*>(input) - on_device_));
  }
  void send(Device& device) const { device.upload(on_device_, sent_.data(), sent_.size()); }

 private:
  std::uint8_t* on_device_;
  std::span<std::uint8_t> sent_;
};

}  // namespace

BlockDrafter::BlockDrafter(const ModelFile& trunk_file, const ModelFile& draft_file, const BlockSizes& sizes,
                           const Matrix& output, Residence& residence, cpu::WorkerPool& pool, const Progress& progress)
    : config_(sizes.config),
      residence_(residence),
      device_(residence.device()),
      embedding_(trunk_file.tensor(kEmbeddingTensor)),
      output_(output),
      weights_(load_weights(draft_file, sizes, residence, pool, progress)),
      layers_(device_, config_, weights_),
      selector_(draft_file, config_),
      mask_embedding_(config_.width),
      results_{mapped<DraftCandidate>(device_, std::size_t{kNarrowRows} * kCandidates),
               mapped<float>(device_, kNarrowRows * config_.selector_rank)} {
  look_up_row(embedding_, config_.mask_token, mask_embedding_);
}

DraftMemory BlockDrafter::start() {
  DraftMemory memory{.state = residence_.take(state_bytes())};
  device_.zero(memory.state.get(), state_bytes());
  return memory;
}

std::vector<int> BlockDrafter::cells_for(std::span<const TokenRun> batch) const {
  std::vector<int> cells;
  int rows = 0;
  for (const TokenRun& run : batch) rows += cells.emplace_back(run.rows());
  if (rows <= kNarrowRows) return cells;  // so that one recording serves, and a rewind finds the window whole

  // Where several prompts end in one pass, they share the memory of one window.
  for (int most = config_.window - 1;; most = most * 7 / 8) {
    std::ranges::transform(batch, cells.begin(), [&](const TokenRun& run) {
      return std::clamp(most - static_cast<int>(run.upcoming.size()), 0, run.rows());
    });
    if (std::reduce(cells.begin(), cells.end()) <= config_.slots()) return cells;
  }
}

std::size_t BlockDrafter::prepare(std::span<const TrunkRun> runs) {
  int rows = 0;
  for (const TrunkRun& run : runs) {
    SharedBlock& ring = run.memory->state;
    if (run.cells > 0 && ring.use_count() > 1) ring = take_copy(residence_, ring, state_bytes());
    rows += run.cells;
  }
  std::size_t bytes = 0;
  for (const int slice : {std::min(rows, kCellSliceRows), rows % kCellSliceRows}) {
    if (slice > 0) bytes = std::max(bytes, needs_of_cells(slice).bytes());
  }
  return bytes;
}

void BlockDrafter::follow(std::span<const TrunkRun> runs, const float* taps, std::span<std::uint8_t> workspace) {
  std::vector<CellPlace> places;
  int trunk_rows = 0;
  for (const auto& [memory, start, rows, cells] : runs) {
    const int end = start + rows;
    for (int position = end - cells; position < end; ++position) places.push_back({ring_in(*memory), position});
    memory->first_cell = cells < rows ? end - cells : std::max(memory->first_cell, end - config_.slots());
    trunk_rows += rows;
  }
  if (trunk_rows <= kNarrowRows) {
    const auto [key, is_new] = cell_keys_.try_emplace({trunk_rows, taps});
    if (is_new) key->second = new_pass_key();
    return make_cells(places, taps, workspace, key->second);
  }
  for (std::size_t first = 0; first < places.size(); first += kCellSliceRows) {
    const std::size_t count = std::min<std::size_t>(kCellSliceRows, places.size() - first);
    make_cells(std::span(places).subspan(first, count), taps + first * config_.tap_width(), workspace, std::nullopt);
  }
}

PassNeeds BlockDrafter::needs_of_cells(int rows) {
  if (const auto known = narrow_cell_needs_.find(rows); known != narrow_cell_needs_.end()) return known->second;
  Arena arena;
  const CellMaking cells = carve_cell_making(config_, rows, arena);
  PassNeeds needs{cells.input_bytes, arena.peak(), arena.peak()};
  const float* taps = arena.take<float>(0);
  needs.scratch_bytes = device_.scratch_bytes({[&] { layers_.make_cells(cells, taps); }});
  if (rows <= kNarrowRows) narrow_cell_needs_.emplace(rows, needs);
  return needs;
}

void BlockDrafter::make_cells(std::span<const CellPlace> places, const float* taps, std::span<std::uint8_t> workspace,
                              std::optional<std::uint64_t> key) {
  const int rows = static_cast<int>(places.size());
  const PassNeeds needs = needs_of_cells(rows);
  Arena arena(workspace);
  const CellMaking cells = carve_cell_making(config_, rows, arena);

  const Inputs inputs(residence_, workspace.first(needs.input_bytes));
  std::ranges::copy(places, inputs.on_host(cells.places));
  float* rotary = inputs.on_host(cells.rotary);
  for (int first = 0, end = 1; first < rows; first = end++) {
    while (end < rows && places[end].position == places[end - 1].position + 1) ++end;
    rotary = write_block_rotary(config_, places[first].position, end - first, rotary);
  }
  inputs.send(device_);
  device_.run({.issue = [&] { layers_.make_cells(cells, taps); }, .key = key, .awaited = !key},
              needs.scratch_in(workspace));
}

void BlockDrafter::draft(std::span<const Start> starts, const GuessSink& on_guesses,
                         const std::function<void()>& meanwhile) {
  const int blocks = static_cast<int>(starts.size());
  const BlockRows rows{blocks, rows_of_block(blocks, config_.block_rows)};
  if (rows.length < 2) return;
  const PassNeeds needs = needs_of(rows);
  const std::span<std::uint8_t> workspace = residence_.begin_pass(rows.all(), needs.bytes());
  Arena arena(workspace);
  const BlockValues values = carve_block_values(config_, rows, arena);
  send_inputs(starts, values, workspace);
  device_.run({.issue = [&] { layers_.guess(values, output_, results_); }, .key = needs.key, .meanwhile = meanwhile},
              needs.scratch_in(workspace));
  residence_.end_pass();

  std::vector<TokenChoice> guesses(blocks);
  std::ranges::transform(starts, guesses.begin(), [](const Start& start) { return TokenChoice{start.next}; });
  for (int r = 1; r < rows.length; ++r) {
    for (int block = 0; block < blocks; ++block) {
      const std::size_t row = block * rows.length + r;
      guesses[block] = selector_.pick(results_.candidates + row * kCandidates,
                                      results_.selector_hidden + row * config_.selector_rank, guesses[block].token);
    }
    logits_ = values.logits + static_cast<std::size_t>(r) * config_.vocabulary;
    if (!on_guesses(guesses)) return;
  }
}

PassNeeds BlockDrafter::needs_of(BlockRows rows) {
  if (const auto known = block_needs_.find(rows.blocks); known != block_needs_.end()) return known->second;
  Arena arena;
  const BlockValues values = carve_block_values(config_, rows, arena);
  PassNeeds needs{.input_bytes = values.input_bytes,
                  .activation_bytes = arena.peak(),
                  .scratch_offset = arena.peak(),
                  .key = new_pass_key()};
  needs.scratch_bytes = device_.scratch_bytes({[&] { layers_.guess(values, output_, results_); }, needs.key});
  return block_needs_[rows.blocks] = needs;
}

void BlockDrafter::send_inputs(std::span<const Start> starts, const BlockValues& values,
                               std::span<std::uint8_t> workspace) {
  const auto [blocks, length] = values.rows;
  const std::size_t width = config_.width;
  const Inputs inputs(residence_, workspace.first(values.input_bytes));
  float* rotary = inputs.on_host(values.rotary);
  float* embeddings = inputs.on_host(values.embeddings);
  std::fill_n(inputs.on_host(values.embedding_of_row), values.rows.all(), blocks);
  for (int block = 0; block < blocks; ++block) {
    const Start& start = starts[block];
    inputs.on_host(values.contexts)[block] = {ring_in(*start.memory), start.memory->first_cell, start.length};
    *inputs.on_host(values.embedding_of_row + static_cast<std::ptrdiff_t>(block) * length) = block;
    rotary = write_block_rotary(config_, start.length, length, rotary);
    look_up_row(embedding_, start.next, {embeddings + block * width, width});
  }
  std::ranges::copy(mask_embedding_, embeddings + blocks * width);
  inputs.send(device_);
}

}  // namespace varve
