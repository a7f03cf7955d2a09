#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "ops/attention.h"
#include "ops/delta_net.h"
#include "tiers/ngram_rows.h"

namespace varve {

class ModelFile;

/// How a layer lets tokens see one another.
enum class Mixer { kDeltaNet, kAttention };

/// YaRN: pairs that turn slowly are slowed further, so that a longer text spans the angles that the model knows.
struct Stretch {
  double factor = 1;
  int trained_context = 0;
};

struct RotaryConfig {
  int dims = 0;  // of a head that are rotated
  double base = 0;
  std::array<int, 3> sections{};  // pairs that follow time, row and column
  Stretch stretch;

  /// In radians for each position.
  double frequency(int pair) const;
  /// Of the cosines and sines.
  double amplitude() const;
};

struct AttentionConfig {
  int heads = 0;
  int kv_heads = 0;
  int head_size = kAttentionHeadSize;
  bool normalised = true;  // queries and keys
  bool gated = true;
  int index_heads = 0;   // 0 without an indexer: every position is read
  int block_budget = 0;  // the blocks that the indexer picks

  int width() const { return heads * head_size; }
  int kv_width() const { return kv_heads * head_size; }
  int query_gate_width() const { return gated ? 2 * width() : width(); }
};

struct DeltaConfig {
  int key_heads = 0;
  int value_heads = 0;
  DeltaGate gate = DeltaGate::kSilu;

  int channels() const { return (2 * key_heads + value_heads) * kDeltaHeadSize; }
  int value_width() const { return value_heads * kDeltaHeadSize; }
};

struct ExpertsConfig {
  int count = 0;  // 0 in a dense model
  int used = 0;
  int width = 0;
  int shared_width = 0;
};

inline constexpr int kLongestNgram = 3;

/// The hashed n-gram embedding. A token reads one table row for each head of the hash.
struct NgramConfig {
  int layer = 0;  // it is mixed in before this layer
  int row_width = 0;
  NgramHash hash;
  TokenId image_token = 0;  // stands for a row that brings its own embedding

  int longest() const { return static_cast<int>(hash.multipliers.size()); }
  int width() const { return row_width * static_cast<int>(hash.heads.size()); }
};

/// The sizes of a `qwen4exp`, `qwen35`, `qwen35moe` or `llama` model, without its draft layer.
struct ModelConfig {
  std::string architecture;
  int vocabulary = 0;
  int context_length = 0;  // as trained, or as stretched
  int width = 0;           // of one residual stream
  int streams = 1;
  int hyper_rank = 0;  // 0 without hyper-connections: one stream, read through a plain norm
  float epsilon = 0;
  std::vector<Mixer> mixers;  // one for each layer
  int draft_layers = 0;       // that follow the trunk in its file

  RotaryConfig rotary;
  AttentionConfig attention;
  DeltaConfig delta;
  ExpertsConfig experts;
  int feed_forward_width = 0;  // of a dense model
  std::optional<NgramConfig> ngram;

  int layers() const { return static_cast<int>(mixers.size()); }
  int residual_width() const { return streams * width; }
};

/// Fails, naming the key, if a size is missing or is one that the ops cannot take, or if the file is not a trunk.
ModelConfig read_config(const ModelFile& file);

/// `file`, as if it asked for YaRN over `factor` times the context that it was trained on.
ModelFile with_yarn(const ModelFile& file, double factor);

/// A draft (MTP) layer: one more attention layer, which guesses the token after the next.
struct DraftConfig {
  ModelConfig model;  // as if it were a model of that one layer
  int block = 0;      // its number in its file
};

/// `file` is the trunk's own, or one with the layer alone. Fails if it has none, or one that was made for another
/// model.
DraftConfig read_draft_config(const ModelFile& file, const ModelConfig& trunk);

}  // namespace varve
