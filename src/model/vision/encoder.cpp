#include "model/vision/encoder.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "model/vision/weights.h"
#include "ops/arena.h"
#include "tiers/residence.h"

namespace varve {
namespace {

std::vector<float> turns_for(const VisionConfig& config, int lines) {
  constexpr double kBase = 10'000;
  const int quarter = config.head_size() / 4;
  std::vector<float> turns;
  for (int line = 0; line < lines; ++line) {
    for (int i = 0; i < quarter; ++i) {
      const double angle = line * std::pow(kBase, -static_cast<double>(i) / quarter);
      turns.insert(turns.end(), {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
    }
  }
  return turns;
}

/// Where a picture's values lie in the workspace.
struct Places {
  Places(Arena& arena, const VisionConfig& config, PatchGrid grid, std::size_t parcel_bytes) {
    const std::size_t patches = grid.patches();
    const int widest =
        std::max({3 * config.width, round_up(config.feed_forward_width, kGroupWeights), config.patch_values()});
    parcel = arena.take<std::uint8_t>(parcel_bytes);
    turns = arena.take<float>(static_cast<std::size_t>(std::max(grid.rows, grid.columns)) * config.head_size() / 2);
    picture = arena.take<std::uint8_t>(patches * config.patch_values());
    residual = arena.take<float>(patches * config.width);
    input = arena.take<float>(patches * round_up(config.width, kGroupWeights));
    inner = arena.take<float>(patches * widest);
    output = arena.take<float>(patches * std::max(config.width, config.output_width / kMergedPatches));
  }

  std::uint8_t* parcel;
  float* turns;
  std::uint8_t* picture;
  float* residual;
  float* input;  // of a block, and attention's result
  float* inner;  // pixels; queries, keys and values; a hidden layer
  float* output;
};

/// Issues the encoder's ops, for the weights that are on the device.
class Tower {
 public:
  Tower(Device& device, const VisionConfig& config, PatchGrid grid, const Places& places)
      : device_(device), ops_(device.vision_ops()), config_(config), grid_(grid), at_(places) {}

  void enter(const VisionWeights::Entrance& w) {
    device_.begin_stage("image patches");
    CutPatches op{.grid = grid_,
                  .side = config_.patch_side,
                  .picture = at_.picture,
                  .table_side = config_.table_side,
                  .width = config_.width,
                  .table = floats(w.table),
                  .pixels = at_.inner,
                  .positions = at_.residual};
    std::ranges::copy(config_.mean, op.mean);
    std::ranges::copy(config_.deviation, op.deviation);
    ops_.cut_patches(op);
    write(w.patches, at_.inner, w.next_norm, stride());
  }

  void block(const VisionWeights::Block& w, bool last) {
    device_.begin_stage("image projections");
    project(w.qkv.matrix, grid_.patches(), at_.input, at_.inner);
    device_.begin_stage("image attention");
    ops_.attend_patches(
        {grid_, config_.heads, config_.head_size(), stride(), at_.inner, floats(w.qkv.bias), at_.turns, at_.input});
    device_.begin_stage("image projections");
    write(w.out, at_.input, w.norm, stride());
    device_.begin_stage("image feed-forward");
    hidden_layer(w.up, grid_.patches(), false);
    write(w.down, at_.inner, w.next_norm, last ? config_.width : stride());
  }

  /// The patches of a token are now one row.
  void merge(const VisionWeights::Merger& w) {
    const int tokens = grid_.patches() / kMergedPatches;
    device_.begin_stage("image merger");
    hidden_layer(w.up, tokens, true);
    project(w.down, tokens, at_.inner, at_.output);
  }

 private:
  int stride() const { return round_up(config_.width, kGroupWeights); }
  const float* floats(std::size_t offset) const { return reinterpret_cast<const float*>(at_.parcel + offset); }

  void project(const Parcel::PlacedMatrix& matrix, int rows, const float* input, float* out) {
    device_.project({rows, input, 1, {{matrix.shape.at(at_.parcel + matrix.offset), out}}});
  }

  void hidden_layer(const VisionLinear& linear, int rows, bool exact) {
    project(linear.matrix, rows, at_.input, at_.inner);
    ops_.gelu({rows, linear.matrix.shape.rows, exact, floats(linear.bias), at_.inner});
  }

  /// Adds to the residual, and leaves the next input.
  void write(const VisionLinear& linear, const float* from, const VisionNorm& norm, int input_stride) {
    project(linear.matrix, grid_.patches(), from, at_.output);
    ops_.add_and_norm({grid_.patches(), config_.width, input_stride, config_.epsilon, at_.residual, at_.output,
                       floats(linear.bias), floats(norm.weight), floats(norm.bias), at_.input});
  }

  Device& device_;
  VisionOps& ops_;
  const VisionConfig& config_;
  PatchGrid grid_;
  const Places& at_;
};

/// `bring` is called with each parcel before its ops.
template <class Bring>
void issue(Tower tower, const VisionWeights& weights, const Bring& bring) {
  bring(weights.entrance.parcel);
  tower.enter(weights.entrance);
  for (const VisionWeights::Block& block : weights.blocks) {
    bring(block.parcel);
    tower.block(block, &block == &weights.blocks.back());
  }
  bring(weights.merger.parcel);
  tower.merge(weights.merger);
}

/// However few its rows, a picture borrows as a wide pass does: only for a while.
std::span<std::uint8_t> borrow_workspace(Residence& residence, PatchGrid grid, std::size_t bytes) {
  try {
    return residence.begin_pass(kNarrowRows + 1, bytes);
  } catch (const OutOfMemory&) {
    throw OutOfMemory(
        message("out of memory on {}: an image of {} tokens needs {} while it is encoded. Send a smaller image or a "
                "shorter conversation, or lower --max-image-tokens",
                residence.device().name(), grid.patches() / kMergedPatches, byte_count(bytes)));
  }
}

}  // namespace

VisionEncoder::VisionEncoder(ModelFile file, Residence& residence, cpu::WorkerPool& pool, Residence* fallback)
    : file_(std::move(file)),
      config_(VisionConfig::read(file_)),
      weights_(std::make_unique<VisionWeights>(file_, config_)),
      residence_(residence),
      fallback_(fallback),
      pool_(pool) {}

VisionEncoder::~VisionEncoder() = default;

Device& VisionEncoder::device() const { return residence_.device(); }

std::size_t VisionEncoder::workspace_bytes(const VisionConfig& config, int tokens) {
  const std::size_t width = round_up(config.width, kGroupWeights), merged = kMergedPatches * width;
  const std::size_t hidden = round_up(config.feed_forward_width, kGroupWeights);
  // With F32 weights. The spare rows are for vectors and alignment.
  const std::size_t parcel_floats =
      std::max({(static_cast<std::size_t>(config.table_side) * config.table_side + config.patch_values() + 32) * width,
                (4 * width + 2 * hidden + 32) * width + 2 * hidden, (merged + config.output_width + 32) * merged});
  Arena arena;
  const PatchGrid strip{kMergeSide, kMergeSide * tokens};
  const Places places(arena, config, strip, sizeof(float) * parcel_floats);
  // A card rounds a product's input to halves, or attention's heads, which it pads.
  arena.take<Half>(strip.patches() *
                   (std::max({hidden, 4 * width, static_cast<std::size_t>(config.patch_values())}) + 2));
  return arena.peak() + kDeviceAlignment;
}

std::vector<float> VisionEncoder::encode(const Picture& picture) {
  const int side = config_.token_pixels();
  require(picture.width > 0 && picture.height > 0 && picture.width % side == 0 && picture.height % side == 0,
          "a picture is whole tokens");
  try {
    return encode_in(residence_, picture);
  } catch (const OutOfMemory&) {
    if (fallback_ == nullptr) throw;
  }
  return encode_in(*fallback_, picture);
}

std::vector<float> VisionEncoder::encode_in(Residence& residence, const Picture& picture) {
  const PatchGrid grid{picture.height / config_.patch_side, picture.width / config_.patch_side};
  Device& device = residence.device();

  Arena sizes;
  const Places unreal(sizes, config_, grid, weights_->largest_parcel());
  const std::size_t scratch_bytes = device.scratch_bytes(
      {[&] { issue(Tower(device, config_, grid, unreal), *weights_, [](const Parcel& /*parcel*/) {}); }});

  const std::span<std::uint8_t> workspace = borrow_workspace(residence, grid, sizes.peak() + scratch_bytes);
  Arena arena(workspace);
  const Places places(arena, config_, grid, weights_->largest_parcel());
  const std::vector<float> turns = turns_for(config_, std::max(grid.rows, grid.columns));
  device.upload(places.turns, turns.data(), turns.size() * sizeof(float));
  device.upload(places.picture, picture.rgb.data(), picture.rgb.size());

  // A card works on one block while the host reads the next.
  const std::span<std::uint8_t> outbox = residence.outbox(weights_->largest_parcel());
  const auto bring = [&](const Parcel& parcel) {
    parcel.read(outbox, pool_);
    device.begin_stage("image weights");
    device.upload(places.parcel, outbox.data(), parcel.bytes());
  };
  device.run({[&] { issue(Tower(device, config_, grid, places), *weights_, bring); }}, workspace.subspan(arena.used()));

  const std::vector<float>& bias = weights_->merger.down_bias;
  std::vector<float> rows(grid.patches() / kMergedPatches * bias.size());
  device.download(rows.data(), places.output, rows.size() * sizeof(float));
  residence.end_pass();
  for (auto row = rows.begin(); row != rows.end(); row += std::ssize(bias)) {
    std::transform(bias.begin(), bias.end(), row, row, std::plus{});
  }
  return rows;
}

}  // namespace varve
