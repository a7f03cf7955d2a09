#include "gpu/launch/products.h"

#include <algorithm>

#include "format/pack.h"

namespace varve::gpu {
namespace {

const Kernel<MatmulArgs>& matmul_kernel(WeightType type) {
  switch (type) {
#define VARVE_CASE(name, ...) \
  case WeightType::name:      \
    return kMatmul##name;
    VARVE_FORMATS(VARVE_CASE)
#undef VARVE_CASE
  }
  broken_invariant("every format has a kernel", std::source_location::current());
}

}  // namespace

Products::Products(Queue& queue) : queue_(queue) {
  Driver& driver = queue.driver();
  for (const WeightTypeInfo& info : kWeightTypes) {
    const std::span<const uint32_t> words = codebook_of(info.type);
    if (words.empty()) continue;
    uint8_t* on_card = driver.allocate(words.size_bytes());
    driver.copy(on_card, words.data(), words.size_bytes(), queue.stream());
    codebooks_[info.type] = {reinterpret_cast<const uint32_t*>(on_card), static_cast<int32_t>(words.size())};
  }
  driver.synchronize(queue.stream());  // kernels read codebooks before they wait for anything
}

Codebook Products::codebook(const Matrix& matrix) const {
  const auto found = codebooks_.find(matrix.type);
  return found != codebooks_.end() ? found->second : Codebook{};
}

void Products::project(const Project& op) {
  if (op.rows <= kNarrowRows) return project_narrow(op);
  const Arena::Scope scope(queue_.scratch());
  matmul(to_halves(op.input, op.rows, op.parts[0].weights.columns), {op.rows}, std::span(op.parts, op.count));
}

int Products::tile_shift(int tiles) const {
  constexpr int kLargest = 3;  // with longer blocks, the card idles while the last few finish
  const int at_once = queue_.card().compute_units * kProject.one.blocks_per_unit;
  int shift = 0;
  while (shift < kLargest && ceil_div(tiles, 1 << shift) > at_once) ++shift;
  return shift;
}

void Products::project_narrow(const Project& op) {
  const std::span parts(op.parts, op.count);
  int tiles = 0;
  bool any_quantised = false;
  for (const Projection& part : parts) {
    tiles += part.weights.tiles();
    any_quantised |= is_quantised(part.weights.type);
  }
  const int shift = tile_shift(tiles);

  ProjectArgs args{op.input, op.rows};
  int first_block = 0;
  for (const Projection& part : parts) {
    // A float tile has about four times the bytes, and would be the last to finish.
    const int own_shift = any_quantised && !is_quantised(part.weights.type) ? std::max(shift - 2, 0) : shift;
    args.parts[args.count++] = {weights(part.weights), part.out, first_block, own_shift};
    first_block += blocks(part.weights, own_shift);
  }
  matvec(kProject, op.rows, {first_block, row_groups(op.rows)}, args);
}

HalfRows Products::take_half_rows(int rows, int width) {
  Arena& scratch = queue_.scratch();
  return {scratch.take<Half>(static_cast<size_t>(rows) * width), scratch.take<float>(rows)};
}

void Products::to_halves(const ToHalvesArgs& args) {
  queue_.launch(kToHalves, {ceil_div(args.rows, kRowWarps)}, 0, args);
}

HalfRows Products::to_halves(const float* input, int rows, int width) {
  const HalfRows out = take_half_rows(rows, width);
  to_halves({ToHalvesArgs::Function::kIdentity, rows, width, 1, input, nullptr, out});
  return out;
}

void Products::matmul(const HalfRows& input, const Rows& rows, std::span<const Projection> parts) {
  const int row_blocks = rows.runs.empty() ? ceil_div(rows.rows, kMatmulRows) : static_cast<int>(rows.runs.size());
  for (const WeightTypeInfo& info : kWeightTypes) {
    MatmulArgs args{input, rows.input_rows, rows.runs.data(), rows.rows};
    int strips = 0;
    for (const Projection& part : parts) {
      if (part.weights.type != info.type || part.weights.rows == 0) continue;
      args.codebook = codebook(part.weights);
      args.parts[args.count++] = {part.weights, part.out};
      strips += ceil_div(part.weights.rows, kStripRows);
    }
    queue_.launch(matmul_kernel(info.type), {ceil_div(strips, kMatmulStrips), row_blocks}, sizeof(MatmulShared), args);
  }
}

}  // namespace varve::gpu
