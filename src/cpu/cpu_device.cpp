#include "cpu/cpu_device.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "cpu/attention.h"
#include "cpu/reference/maths.h"
#include "cpu/rows.h"
#include "platform/topology.h"

namespace varve::cpu {

using reference::sigmoid;
using reference::silu;

CpuDevice::CpuDevice(WorkerPool& pool, InstructionSet cap)
    : ReferenceDevice(&pool),
      workers_(pool),
      instruction_set_(best_instruction_set(cap)),
      kernels_(best_kernels(cap)),
      products_(pool, kernels_),
      experts_(pool, cap) {}

std::string CpuDevice::name() const {
  const int threads = workers_.threads();
  return message("{} ({}, {} thread{})", cpu_name(), name_of(instruction_set_), threads, threads == 1 ? "" : "s");
}

void CpuDevice::run(const Pass& pass, std::span<std::uint8_t> /*scratch*/) {
  clock_.begin_pass();
  pass.issue();
  clock_.begin_stage(kUnnamedStage);
}

void CpuDevice::project(const Project& op) {
  clock_.count(op);
  multiply(op);
}

void CpuDevice::multiply(const Project& op) {
  const std::size_t rows = op.rows;
  const std::span<const Projection> parts(op.parts, op.count);
  const int columns = parts.front().weights.columns;
  const bool quantises =
      std::ranges::any_of(parts, [](const Projection& part) { return is_quantised(part.weights.type); });
  const int row_groups = quantises ? columns / kGroupWeights : 0;

  QuantisedGroup* groups = groups_.take(rows * row_groups);
  Operand* operands = operands_.take(rows);
  for_each_row(workers_, op.rows, quantises ? columns : 1, [&](int row) {
    QuantisedGroup* quantised = row_at(groups, row, row_groups);
    operands[row] = {row_at(op.input, row, columns), quantised};
    kernels_.quantise(operands[row].values, row_groups, quantised);
  });

  float** outs = outs_.take(rows * parts.size());
  for (const Projection& part : parts) {
    for (std::size_t row = 0; row < rows; ++row) outs[row] = row_at(part.out, row, part.weights.rows);
    products_.add(part.weights, {operands, rows}, outs);
    outs += rows;
  }
  products_.run();
}

void CpuDevice::swiglu(const SwiGlu& op) {
  for_each_row(workers_, op.rows, op.width, [&](int row) {
    kernels_.swiglu(row_at(op.gate, row, op.width), row_at(op.up, row, op.width), op.width,
                    row_at(op.out, row, op.width));
  });
}

void CpuDevice::hyper_read(const HyperRead& op) {
  clock_.count(op);
  const int rows = op.residual.rows;
  const int streams = op.residual.streams;
  const int width = op.residual.width;
  const HyperWeights& weights = op.weights;
  const int rank = weights.down.rows;
  const float per_stream = 1 / static_cast<float>(streams);

  float* normed = values_.take(static_cast<std::size_t>(rows) * (2 * streams * width + rank));
  float* gates = row_at(normed, rows * streams, width);
  float* hidden = row_at(gates, rows * streams, width);

  for_each_row(workers_, rows * streams, width, [&](int i) {
    float* stream = row_at(op.residual.values, i, width);
    if (op.pending.values != nullptr) {
      const float weight = op.pending.stream_weights != nullptr ? op.pending.stream_weights[i] : 1;
      kernels_.add_scaled(stream, weight, row_at(op.pending.values, i / streams, width), width);
    }
    const float factor = 1 / std::sqrt(kernels_.sum_of_squares(stream, width) / static_cast<float>(width) + op.epsilon);
    kernels_.multiply(factor, stream, row_at(weights.norm, i % streams, width), width, row_at(normed, i, width));
  });

  const int injected = weights.inject.rows;
  multiply({rows, normed, injected > 0 ? 2 : 1, {{weights.down, hidden}, {weights.inject, op.stream_weights}}});
  for_each_row(workers_, rows, rank, [&](int row) {
    for (float& value : std::span(row_at(hidden, row, rank), rank)) value = silu(value * per_stream);
    for (float& value : std::span(row_at(op.stream_weights, row, injected), injected))
      value = 2 * sigmoid(value * per_stream);
  });

  multiply({rows, hidden, 1, {{weights.up, gates}}});
  for_each_row(workers_, rows, streams * width, [&](int row) {
    float* out = row_at(op.out, row, width);
    std::fill_n(out, width, 0.0f);
    for (int i = row * streams; i < (row + 1) * streams; ++i) {
      kernels_.add_gated(out, per_stream, row_at(gates, i, width), row_at(normed, i, width), width);
    }
  });
}

void CpuDevice::select_blocks(const SelectBlocks& op) {
  clock_.count(op);
  cpu::select_blocks(workers_, op, instruction_set_);
}

void CpuDevice::attend(const Attend& op) {
  clock_.count(op);
  cpu::attend(workers_, op, instruction_set_);
}

void CpuDevice::experts(const Experts& op) {
  clock_.count(op);
  if (watcher_) watcher_(op);
  // Every use of an expert has a result of its own until they are summed; this bounds their memory.
  constexpr int kRowsAtOnce = 512;
  for (int first = 0; first < op.rows; first += kRowsAtOnce)
    experts_of_rows(op, first, std::min(kRowsAtOnce, op.rows - first));
}

void CpuDevice::experts_of_rows(const Experts& op, int first_row, int rows) {
  const int width = op.bank.shape.gate.columns;
  const int row_uses = op.used + 1;  // the shared expert is last
  float* results = values_.take(static_cast<std::size_t>(rows) * row_uses * width);

  uses_.clear();
  for (int row = first_row; row < first_row + rows; ++row) {
    for (int i = 0; i < row_uses; ++i) {
      const int expert = i < op.used ? op.routes[row * op.used + i].expert : op.bank.experts;
      uses_.push_back({expert, row_at(op.input, row, width), row_at(results, uses_.size(), width)});
    }
  }
  std::ranges::sort(uses_, {}, &Miss::expert);
  experts_.compute(op.bank, op.shared, uses_);

  for_each_row(workers_, rows, row_uses * width, [&](int index) {
    const int row = first_row + index;
    float* out = row_at(op.out, row, width);
    std::fill_n(out, width, 0.0f);
    for (int i = 0; i < row_uses; ++i) {
      const float weight = i < op.used ? op.routes[row * op.used + i].weight : sigmoid(op.shared_scores[row]);
      kernels_.add_scaled(out, weight, row_at(results, index * row_uses + i, width), width);
    }
  });
}

}  // namespace varve::cpu
