#pragma once

#include <cstddef>
#include <vector>

#include "model/config.h"

namespace varve {

/// Longer blocks would not be narrow for two sequences, and their last guesses are seldom reached.
inline constexpr int kLongestBlock = 8;

/// The sizes of a block drafter (DFlash2). Its width and vocabulary are the trunk's.
struct BlockConfig {
  int width = 0;
  int vocabulary = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int feed_forward_width = 0;
  int window = 0;  // a row sees the cells less than so many positions back
  double rotary_base = 0;
  float epsilon = 0;
  int block_rows = 0;  // the last token, and a mask for each guess
  TokenId mask_token = 0;
  int convolution_group = 0;
  int selector_rank = 0;
  int candidates = 0;              // the likeliest tokens of a row, among which the selector picks
  std::vector<int> tapped_layers;  // of the trunk: a cell is made from the residuals that they leave

  int tap_width() const { return width * static_cast<int>(tapped_layers.size()); }
  /// Of a row's convolution weights: two taps before a block, and two after it.
  int shift_width() const { return 4 * width / convolution_group; }
  /// A rewind takes back a narrow pass at most, whose cells must not have displaced any that are still in the window.
  int slots() const;
};

/// What a block drafter will occupy.
struct BlockSizes {
  BlockConfig config;
  std::size_t dense_bytes;
  std::size_t state_bytes;  // a sequence's cells

  /// On top of the trunk's, for a pass of `rows`.
  std::size_t activation_bytes(int rows) const;
};

/// The rows of each block when so many sequences draft in one pass.
int rows_of_block(int sequences, int longest = kLongestBlock);

bool is_block_drafter(const ModelFile& file);

/// Both fail if the file holds another kind of drafter, or one that was made for another model.
BlockConfig read_block_config(const ModelFile& file, const ModelConfig& trunk);
/// Reads no weights, but checks all that loading would.
BlockSizes measure_block_drafter(const ModelFile& file, const ModelConfig& trunk);

}  // namespace varve
