#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "model/block_config.h"
#include "model/config.h"
#include "ops/attention.h"
#include "ops/experts.h"

namespace varve {

/// Layers [first, end).
struct LayerRange {
  int first;
  int end;

  bool contains(int layer) const { return first <= layer && layer < end; }
};

struct LayerSizes {
  /// On its device for good: everything but routed experts. The last layer's includes the head.
  std::size_t dense_bytes;
  FeedForward expert;       // the shape of a routed expert; all zeros in a dense model
  std::size_t state_bytes;  // its part of one recurrent state; a running sequence holds two states
};

struct DraftSizes {
  DraftConfig config;
  LayerSizes layer;

  std::size_t expert_bytes() const { return config.model.experts.count * layer.expert.record_bytes(); }
  std::size_t kv_page_bytes(KvType type) const;
  /// On top of the trunk's, for a pass of `rows`.
  std::size_t activation_bytes(int rows) const;
};

/// What a model will occupy, known from its file's headers.
struct ModelSizes {
  ModelConfig config;
  std::vector<LayerSizes> layers;
  // At most one of these two, which the sums below leave out.
  std::optional<DraftSizes> draft;
  std::optional<BlockSizes> block_drafter;

  LayerRange all_layers() const { return {0, config.layers()}; }
  std::size_t dense_bytes(LayerRange range) const;
  std::size_t expert_bytes(LayerRange range) const;
  std::size_t state_bytes(LayerRange range) const;
  std::size_t kv_page_bytes(LayerRange range, KvType type) const;
  /// The workspace for the activations of a pass of `rows`. The device's own scratch memory comes on top.
  std::size_t activation_bytes(int rows) const;
};

/// Reads no weights, but checks all that loading would: fails on an unknown or missing tensor or a wrong shape.
/// `draft_file` holds the draft layer or block drafter, if one is to be used; it may be `file`.
ModelSizes measure_model(const ModelFile& file, const ModelFile* draft_file = nullptr);
DraftSizes measure_draft(const ModelFile& draft_file, const ModelConfig& trunk);
/// `trunk`, with whichever kind of drafter the file holds.
ModelSizes with_drafter(ModelSizes trunk, const ModelFile& draft_file);

}  // namespace varve
