#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "model/activations.h"
#include "model/sizes.h"
#include "model/tensor_table.h"
#include "ops/device.h"
#include "tiers/expert_arena.h"

namespace varve {

// Pointers are addresses on the layer's device. `kept` has room for the inputs of a tentative pass.

struct DeltaWeights {
  Matrix qkv, z, alpha, beta, out;
  const float* convolution;
  const float* decay;
  const float* alpha_bias;
  const float* norm;
  std::size_t state_offset;
  DeltaInputs kept;
};

struct IndexWeights {
  Matrix query, key;
  const float* query_norm;
  const float* key_norm;
  std::size_t state_offset;
  IndexInputs kept;
};

struct AttentionWeights {
  Matrix query_gate, key, value, out;
  const float* query_norm;  // both are null unless the heads are normalised
  const float* key_norm;
  KvLayout kv;
  std::optional<IndexWeights> index;
};

struct MixtureWeights {
  Matrix router, shared_router;
  FeedForward shared;
  ExpertSource source;
  ExpertBank bank;  // only its shape, until the experts are loaded
};

struct NgramWeights {
  Matrix key, value;
  const float* key_norm;
  const float* query_norm;
  const float* convolution_norm;
  const float* convolution;
  std::size_t state_offset;
  NgramInputs kept;
  float* kept_residual;
};

/// A model without hyper-connections has only the `norm` of each HyperWeights.
struct LayerWeights {
  std::optional<NgramWeights> ngram;
  HyperWeights mixer_read;
  std::variant<DeltaWeights, AttentionWeights> mixer;
  HyperWeights feed_forward_read;
  std::variant<MixtureWeights, FeedForward> feed_forward;
};

struct HeadWeights {
  HyperWeights read;
  Matrix output;  // its last rows are repeated before it, for a Shortlist
};

/// A cell of the draft layer enters its residual as R_s = hidden * (rms(Q) * hidden_norm)_s + embedding * (rms(e) *
/// embedding_norm), for the residual Q that it follows and the embedding e of the token after that.
struct DraftWeights {
  const float* embedding_norm;
  const float* hidden_norm;  // one norm over all the streams
  Matrix embedding, hidden;
  HyperWeights head_read;  // before the trunk's output matrix
  float* carried;          // room for a residual of each sequence, from a step of a draft to the next
};

/// Rows that are to be packed at `target`, after widening them to F32 if that is its type.
struct MatrixLoad {
  TensorRows source;
  Matrix target;
  /// If not 0, the size of heads in which the file has the two rows that a rotation pairs side by side. The ops want
  /// them half a head apart.
  int interleaved_head = 0;
  int first_column = 0;  // the target may be narrower than the source
};

/// A tensor that is to be decoded to F32.
struct VectorLoad {
  const Tensor* source;
  float* target;
};

using WeightLoad = std::variant<MatrixLoad, VectorLoad>;

/// The places of some layers' weights, of their parts of a state and a page, and what is to be read into them.
struct StageWeights {
  std::vector<LayerWeights> layers;
  std::optional<HeadWeights> head;    // if the last layer is among them
  std::optional<DraftWeights> draft;  // if the one layer is a draft layer
  std::size_t state_bytes = 0;
  std::size_t page_bytes = 0;
  std::vector<WeightLoad> loads;  // by ascending address
};

/// Checks the tensors of `range` and gives each a place in `memory`. It reads none of them.
StageWeights place_weights(const ModelConfig& config, LayerRange range, KvType kv_type, TensorTable& tensors,
                           Arena& memory);

StageWeights place_draft_weights(const DraftConfig& config, KvType kv_type, TensorTable& tensors, Arena& memory);

// The two tables whose rows the host looks up.
inline constexpr const char* kEmbeddingTensor = "token_embd.weight";
inline constexpr const char* kNgramTensor = "per_layer_token_embd.weight";

void check_embedding(const ModelConfig& config, TensorTable& tensors);
void check_ngram_table(const ModelFile& file, const NgramConfig& ngram, TensorTable& tensors);

}  // namespace varve
