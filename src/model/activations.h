#pragma once

// Where the values of a pass lie on its device. The addresses depend on the pass's shape and on nothing else.

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/config.h"
#include "ops/arena.h"
#include "ops/experts.h"
#include "ops/sample.h"

namespace varve {

/// Logits are computed for this many rows at a time: a row of them is a megabyte.
inline constexpr int kLogitSliceRows = 64;

/// A drafter reads a prompt this many rows at a time, so that it needs little memory beside the trunk's.
inline constexpr int kCellSliceRows = 512;
/// The draft layer's are longer in a long run, since the card waits for the host between two.
constexpr int cell_slice_rows(int run_rows) { return std::max(kCellSliceRows, run_rows / 8); }

/// All that decides which ops a stage issues, and with which arguments.
struct PassShape {
  enum class Kind {
    kPlain,
    kTentative,  // keeps the inputs of the stateful ops
    kReplay,     // runs only those ops again, on some of the kept rows
  };

  /// What the device chooses from the logits of the picked rows.
  enum class Choices { kNone, kTokens, kWithLogprobs };

  Kind kind = Kind::kPlain;
  int rows = 0;
  int segments = 1;
  int context_bound = 0;
  int picked_rows = 0;  // those that get logits
  Choices choices = Choices::kNone;
  int first_kept_row = 0;  // of a replay
  int cell_rows = 0;       // those that a block drafter makes cells of
  std::vector<int> tapped_layers;
  /// If states are wanted from inside a segment, the rows of each leg: a stretch that the stateful ops take by itself.
  std::vector<int> leg_rows;

  auto operator<=>(const PassShape&) const = default;
};

/// For a pass of `rows` whose longest segment ends at `longest`. A recorded pass is good until its bound is reached, so
/// it gets the model's whole context.
int context_bound(const ModelConfig& config, int rows, int longest);

/// For Pass::key. Never repeated, so that stages and models may share a device.
std::uint64_t new_pass_key();

/// What a stage is told before a pass. It is one run of memory, so that one transfer fills it.
struct PassInputs {
  Segment* segments;
  std::int32_t* segment_of_row;
  Segment* legs;        // each is the only segment of its own batch...
  std::int32_t* zeros;  // ...whose `segment_of_row` these are
  std::int32_t* picked_rows;
  SampleRow* samples;  // for each of those, if the pass makes choices
  std::int32_t* cell_rows;
  float* rotary;
  float* entering;   // the embeddings on the first stage; the residual on the others
  float* cell_taps;  // [cell rows, tap width] as the stages before have left them; not on the first
  float* ngram;      // [rows, the table's rows end to end], if the stage has the n-gram layer
  /// Each segment's in turn. They come last, because only those in use are sent.
  std::uint8_t** pages;
};

struct DeltaInputs {
  float* qkv;
  float* z;
  float* alpha;
  float* beta;
};

struct IndexInputs {
  float* queries;
  float* keys;
};

struct NgramInputs {
  float* key;
  float* value;
};

/// Only one block runs at a time, so the blocks' buffers all overlap. They are also the start of the device's scratch
/// memory, of which each block holds only its `bytes`: the one with the least to hold, a mixture, needs the most
/// scratch.
struct Activations {
  float* residual;
  float* block_input;
  float* block_output;
  float* stream_weights[2];  // a read fills one while it applies the other
  std::vector<float*> taps;
  std::size_t scratch_offset;  // in the arena

  struct {
    DeltaInputs inputs;
    float* mixed;
    std::size_t bytes;
  } delta;
  struct {
    IndexInputs index;
    float* queries_gates;
    float* keys;
    float* values;
    std::int32_t* blocks;
    float* mixed;
    std::size_t bytes;
  } attention;
  struct {
    float* scores;
    float* shared_scores;
    Route* routes;
    std::size_t bytes;
  } experts;
  struct {
    float* gate;
    float* up;
    float* hidden;
    std::size_t bytes;
  } dense;
  struct {
    NgramInputs inputs;
    std::size_t bytes;
  } ngram;
  struct {
    float* residual;
    float* logits;
    std::size_t bytes;
  } head;
};

/// What a pass of one shape takes of its device's memory.
struct PassNeeds {
  std::size_t input_bytes;
  std::size_t activation_bytes;  // with the inputs
  std::size_t scratch_offset;
  std::size_t scratch_bytes;
  std::optional<std::uint64_t> key;

  std::size_t bytes() const { return std::max(activation_bytes, scratch_offset + scratch_bytes); }
  std::span<std::uint8_t> scratch_in(std::span<std::uint8_t> workspace) const {
    return workspace.subspan(scratch_offset, scratch_bytes);
  }
};

/// The parts of the model that a stage holds, beside its layers.
struct StageRole {
  bool first;
  bool has_ngram;
  bool feeds_draft = false;  // the draft layer reads the residual that it leaves
  int tap_width = 0;         // of a block drafter
};

/// Where the values of a pass of the draft layer lie.
struct CellValues {
  PassInputs inputs;  // first, as in a stage's pass
  float* followed;    // [rows, streams, width]: the residuals that the cells follow
  float* normalised;  // likewise
  Activations activations;
};

PassInputs carve_inputs(const ModelConfig& config, StageRole role, const PassShape& shape, Arena& arena);
/// `entering` is that of the pass's inputs. It becomes the residual or, once embedded, a block's output.
Activations carve_activations(const ModelConfig& config, StageRole role, const PassShape& shape, float* entering,
                              Arena& arena);

PassInputs carve_cell_inputs(const ModelConfig& config, const PassShape& shape, Arena& arena);
CellValues carve_cells(const ModelConfig& config, const PassShape& shape, Arena& arena);

DeltaInputs carve_delta_inputs(const ModelConfig& config, std::size_t rows, Arena& arena);
IndexInputs carve_index_inputs(const ModelConfig& config, std::size_t rows, Arena& arena);
NgramInputs carve_ngram_inputs(const ModelConfig& config, std::size_t rows, Arena& arena);

}  // namespace varve
