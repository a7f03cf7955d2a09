#include "cpu/reference/vision.h"

#include <array>
#include <numbers>

#include "cpu/reference/maths.h"
#include "cpu/worker_pool.h"

namespace varve::cpu {
namespace {

using namespace reference;

/// A place between two lines of the position table.
struct Between {
  Between(int index, int count, int table_side) {
    const float place = static_cast<float>(index * (table_side - 1)) / static_cast<float>(count - 1);
    const int before = static_cast<int>(place);
    const float beyond = place - static_cast<float>(before);
    lines = {before, std::min(before + 1, table_side - 1)};
    weights = {1 - beyond, beyond};
  }

  std::array<int, 2> lines;
  std::array<float, 2> weights;
};

float exact_gelu(float x) { return x * (1 + std::erf(x / std::numbers::sqrt2_v<float>)) / 2; }

/// (1 + tanh(u)) / 2 is sigmoid(2 u).
float tanh_gelu(float x) {
  return x *
         sigmoid(2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float> * (x + 0.044715F * x * x * x));
}

}  // namespace

void ReferenceVision::cut_patches(const CutPatches& op) {
  for_each(op.grid.patches(), [&](int patch) {
    const int row = op.grid.row_of(patch), column = op.grid.column_of(patch), area = op.side * op.side;
    const Values pixels = row_of(op.pixels, patch, std::size_t{kColours} * area);
    for (int i = 0; i < kColours * area; ++i) {
      const int colour = i / area, y = row * op.side + i % area / op.side, x = column * op.side + i % op.side;
      const float byte = row_of(op.picture, y * op.grid.columns * op.side + x, kColours)[colour];
      pixels[i] = (byte / 255 - op.mean[colour]) / op.deviation[colour];
    }

    const Between down(row, op.grid.rows, op.table_side), across(column, op.grid.columns, op.table_side);
    const Values position = row_of(op.positions, patch, op.width);
    std::ranges::fill(position, 0.0F);
    for (const int y : {0, 1}) {
      for (const int x : {0, 1}) {
        add_scaled(position, down.weights[y] * across.weights[x],
                   row_of(op.table, down.lines[y] * op.table_side + across.lines[x], op.width));
      }
    }
  });
}

void ReferenceVision::add_and_norm(const AddAndNorm& op) {
  for_each(op.rows, [&](int row) {
    const Values residual = row_of(op.residual, row, op.width), out = row_of(op.out, row, op.stride);
    const ConstValues added = row_of(op.added, row, op.width);
    for (int i = 0; i < op.width; ++i) residual[i] += added[i] + op.added_bias[i];
    const auto mean = static_cast<float>(std::accumulate(residual.begin(), residual.end(), 0.0) / op.width);

    std::ranges::fill(std::ranges::transform(residual, out.begin(), [=](float x) { return x - mean; }).out, out.end(),
                      0.0F);
    rms_norm(out.first(op.width), op.weight, op.epsilon, out);
    add_scaled(out.first(op.width), 1, row_of(op.bias, 0, op.width));
  });
}

void ReferenceVision::gelu(const Gelu& op) {
  for_each(op.rows, [&](int row) {
    const Values values = row_of(op.values, row, op.width);
    add_scaled(values, 1, row_of(op.bias, 0, op.width));
    std::ranges::transform(values, values.begin(), op.exact ? exact_gelu : tanh_gelu);
  });
}

void ReferenceVision::attend_patches(const AttendPatches& op) {
  const int patches = op.grid.patches(), size = round_up(op.head_size, 16);  // as `dot` needs
  std::vector<float> keys = zeros(patches, size), values = zeros(patches, size);
  for (int head = 0; head < op.heads; ++head) {
    for_each(patches, [&](int patch) {
      prepare_head(op, Role::kKey, patch, head, row_of(keys.data(), patch, size));
      prepare_head(op, Role::kValue, patch, head, row_of(values.data(), patch, size));
    });
    for_each(patches, [&](int patch) {
      std::vector<float> query(size), weights(patches);
      prepare_head(op, Role::kQuery, patch, head, query);
      for (int j = 0; j < patches; ++j) weights[j] = dot(query, row_of(keys.data(), j, size));
      softmax(weights);
      const Values out = output_head(op, patch, head);
      std::ranges::fill(out, 0.0F);
      for (int j = 0; j < patches; ++j) add_scaled(out, weights[j], row_of(values.data(), j, size));
    });
  }
}

void ReferenceVision::prepare_head(const AttendPatches& op, Role role, int patch, int head, std::span<float> out) {
  const int index = static_cast<int>(role) * op.heads + head, half = op.head_size / 2;
  out = out.first(op.head_size);
  std::ranges::copy(row_of(op.qkv, 3 * patch * op.heads + index, op.head_size), out.begin());
  add_scaled(out, 1, row_of(op.bias, index, op.head_size));
  if (role == Role::kValue) return;
  for (int i = 0; i < half; ++i) {
    const float x = out[i], y = out[half + i], cosine = op.turn(patch, i)[0], sine = op.turn(patch, i)[1];
    out[i] = x * cosine - y * sine;
    out[half + i] = x * sine + y * cosine;
  }
  if (role == Role::kQuery) scale(out, 1 / std::sqrt(static_cast<float>(op.head_size)));
}

std::span<float> ReferenceVision::output_head(const AttendPatches& op, int patch, int head) {
  const Values row = row_of(op.out, patch, op.stride), out = row_of(row.data(), head, op.head_size);
  if (head == op.heads - 1) std::fill(out.data() + out.size(), row.data() + row.size(), 0.0F);
  return out;
}

void ReferenceVision::for_each(int count, const std::function<void(int)>& body) {
  if (pool_ != nullptr) return pool_->for_each(count, body);
  for (int i = 0; i < count; ++i) body(i);
}

}  // namespace varve::cpu
