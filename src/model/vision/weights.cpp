#include "model/vision/weights.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "model/tensor_table.h"

namespace varve {
namespace {

class Collector {
 public:
  Collector(TensorTable& table, Parcel& parcel) : table_(table), parcel_(parcel) {}

  VisionNorm norm(const std::string& name, int width) {
    return {vector(name + ".weight", width, width), vector(name + ".bias", width, width)};
  }

  /// It has `rows` outputs, of which those past the tensor's are zeros.
  VisionLinear linear(const std::string& name, int inputs, int outputs, int rows) {
    return {matrix(name + ".weight", inputs, outputs, rows), vector(name + ".bias", outputs, rows)};
  }
  VisionLinear linear(const std::string& name, int inputs, int outputs) {
    return linear(name, inputs, outputs, outputs);
  }

  Parcel::PlacedMatrix matrix(const std::string& name, int inputs, int outputs, int rows) {
    return parcel_.add_matrix(table_.take(name, {inputs, outputs}), rows, round_up(inputs, kGroupWeights));
  }

  std::size_t vector(const std::string& name, int count, int padded) {
    return parcel_.add_vector(table_.take(name, {count}), padded);
  }

 private:
  TensorTable& table_;
  Parcel& parcel_;
};

}  // namespace

VisionWeights::VisionWeights(const ModelFile& file, const VisionConfig& config) : blocks(config.layers) {
  TensorTable table(file);
  const int width = config.width, hidden = config.feed_forward_width, merged = kMergedPatches * width;
  const auto first_norm_of = [&](int layer) {
    return layer < config.layers ? message("v.blk.{}.ln1", layer) : "v.post_ln";
  };

  // A still image counts as two equal frames.
  const Shape frame{config.patch_side, config.patch_side, kColours, width};
  const Tensor& positions =
      table.take("v.position_embd.weight", {width, std::int64_t{config.table_side} * config.table_side});
  Collector first(table, entrance.parcel);
  entrance.table = entrance.parcel.add_vector(positions, positions.elements());
  entrance.patches = {entrance.parcel.add_matrix(table.take("v.patch_embd.weight", frame), width, config.patch_values(),
                                                 &table.take("v.patch_embd.weight.1", frame)),
                      first.vector("v.patch_embd.bias", width, width)};
  entrance.next_norm = first.norm(first_norm_of(0), width);

  for (int layer = 0; layer < config.layers; ++layer) {
    Block& block = blocks[layer];
    Collector own(table, block.parcel);
    const std::string at = message("v.blk.{}.", layer);
    block.qkv = own.linear(at + "attn_qkv", width, 3 * width);
    block.out = own.linear(at + "attn_out", width, width);
    block.norm = own.norm(at + "ln2", width);
    block.up = own.linear(at + "ffn_up", width, hidden, round_up(hidden, kGroupWeights));
    block.down = own.linear(at + "ffn_down", hidden, width);
    block.next_norm = own.norm(first_norm_of(layer + 1), width);
  }

  Collector last(table, merger.parcel);
  merger.up = last.linear("mm.0", merged, merged);
  merger.down = last.matrix("mm.2.weight", merged, config.output_width, config.output_width);
  merger.down_bias = read_floats(table.take("mm.2.bias", {config.output_width}), 0, config.output_width);
  table.refuse_leftovers();
}

std::size_t VisionWeights::largest_parcel() const {
  std::size_t largest = std::max(entrance.parcel.bytes(), merger.parcel.bytes());
  for (const Block& block : blocks) largest = std::max(largest, block.parcel.bytes());
  return largest;
}

}  // namespace varve
