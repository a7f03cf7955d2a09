#include "cpu/expert_kernels.h"

#include <algorithm>

#include "cpu/rows.h"

namespace varve::cpu {

ExpertKernels::ExpertKernels(WorkerPool& pool, InstructionSet cap)
    : pool_(pool), kernels_(best_kernels(cap)), products_(pool, kernels_) {}

void ExpertKernels::compute(const ExpertBank& bank, std::span<const Miss> misses) { compute(bank, {}, misses); }

void ExpertKernels::compute(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses) {
  const std::size_t count = misses.size();
  runs_.clear();
  for (std::size_t i = 0; i < count; ++i) {
    const int expert = misses[i].expert;
    if (i == 0 || expert != misses[i - 1].expert) {
      runs_.push_back({expert == bank.experts ? shared : bank.shape.at(bank.record(expert)), i, 0});
    }
    ++runs_.back().count;
  }
  quantise_inputs(misses, bank.shape.gate.columns);

  // Each miss has room for its gate, its up and their product.
  const int stride = std::max(bank.shape.gate.rows, shared.gate.rows);
  float* hidden = hidden_.take(3 * count * stride);
  float** gates = outs_.take(3 * count);
  float** ups = gates + count;
  float** outs = ups + count;
  for (std::size_t i = 0; i < count; ++i) {
    gates[i] = row_at(hidden, 3 * i, stride);
    ups[i] = gates[i] + stride;
    outs[i] = misses[i].out;
  }
  const auto operands_of = [this](const Run& run) { return std::span(operands_).subspan(run.first, run.count); };

  for (const Run& run : runs_) {
    products_.add(run.weights.gate, operands_of(run), gates + run.first);
    products_.add(run.weights.up, operands_of(run), ups + run.first);
  }
  products_.run();

  QuantisedGroup* groups = groups_.take(count * stride / kGroupWeights);
  for_each_row(pool_, static_cast<int>(count), stride, [&](int i) {
    const int width = (misses[i].expert == bank.experts ? shared : bank.shape).gate.rows;
    float* values = ups[i] + stride;
    QuantisedGroup* quantised = row_at(groups, i, stride / kGroupWeights);
    kernels_.swiglu(gates[i], ups[i], width, values);
    kernels_.quantise(values, width / kGroupWeights, quantised);
    operands_[i] = {values, quantised};
  });

  for (const Run& run : runs_) products_.add(run.weights.down, operands_of(run), outs + run.first);
  products_.run();
}

/// A row that goes to several experts is quantised once.
void ExpertKernels::quantise_inputs(std::span<const Miss> misses, int width) {
  distinct_inputs_.clear();
  for (const Miss& miss : misses) distinct_inputs_.push_back(miss.input);
  std::ranges::sort(distinct_inputs_);
  distinct_inputs_.erase(std::ranges::unique(distinct_inputs_).begin(), distinct_inputs_.end());

  const int row_groups = width / kGroupWeights;
  QuantisedGroup* groups = groups_.take(distinct_inputs_.size() * row_groups);
  for_each_row(pool_, static_cast<int>(distinct_inputs_.size()), width,
               [&](int i) { kernels_.quantise(distinct_inputs_[i], row_groups, row_at(groups, i, row_groups)); });

  operands_.clear();
  for (const Miss& miss : misses) {
    const auto index = std::ranges::lower_bound(distinct_inputs_, miss.input) - distinct_inputs_.begin();
    operands_.push_back({miss.input, row_at(groups, index, row_groups)});
  }
}

}  // namespace varve::cpu
