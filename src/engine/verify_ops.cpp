#include "engine/verify_ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "cpu/reference/attention_steps.h"
#include "cpu/reference/maths.h"
#include "ops/device.h"

namespace varve {
namespace {

using cpu::reference::row_of;
using Values = std::span<const float>;

/// A row of fewer values may be near zero by chance, so its error is held against the usual size of such rows.
constexpr std::size_t kShortRow = 32;
/// An addition smaller than this share of the sum is lost in the rounding of f32.
constexpr double kLeastAddition = 1e-5;

/// ‖a − b‖, where an empty `b` is zero.
double distance(Values a, Values b = {}) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double difference = b.empty() ? a[i] : double{a[i]} - b[i];
    squares += difference * difference;
  }
  return std::sqrt(squares);
}

double ratio(double error, double scale) { return error == 0 ? 0 : error / scale; }

double standard_deviation(Values scores) {
  const auto count = static_cast<double>(scores.size());
  const double mean = std::accumulate(scores.begin(), scores.end(), 0.0) / count;
  double squares = 0;
  for (const float score : scores) squares += (score - mean) * (score - mean);
  return std::sqrt(squares / count);
}

/// By how much the best candidate that was left out beats the worst that was chosen.
double score_given_up(Values scores, std::span<const std::int32_t> chosen) {
  std::vector<bool> taken(scores.size());
  float worst_taken = INFINITY;
  for (const std::int32_t index : chosen) {
    if (index < 0 || index >= std::ssize(scores) || taken[index]) return INFINITY;
    taken[index] = true;
    worst_taken = std::min(worst_taken, scores[index]);
  }
  float best_left = worst_taken;
  for (std::size_t index = 0; index < scores.size(); ++index) {
    if (!taken[index]) best_left = std::max(best_left, scores[index]);
  }
  return ratio(best_left - worst_taken, standard_deviation(scores));
}

std::vector<float> block_scores(const SelectBlocks& op, int row) {
  const cpu::reference::Token token(op.batch, op.kv, row);
  if (token.whole_blocks() <= op.budget) return {};
  std::vector<float> scores(token.whole_blocks());
  for (int head = 0; head < op.heads; ++head) {
    const cpu::reference::IndexHead query = cpu::reference::index_query(op, row, head);
    for (int block = 0; block < token.whole_blocks(); ++block) {
      const Values key(reinterpret_cast<const float*>(token.block_key(block).values), kIndexHeadSize);
      scores[block] += std::max(0.0F, cpu::reference::dot(query, key));
    }
  }
  return scores;
}

template <class T>
void replace(std::span<T> output, const std::vector<T>& record) {
  std::ranges::copy(record, output.begin());
}

}  // namespace

void OpRecorder::on_values(const OpSite& /*site*/, std::span<float> values, Values /*before*/) {
  records_.push_back({.values = {values.begin(), values.end()}});
}

void OpRecorder::on_routes(const OpSite& site, const RouteRows& op, std::span<Route> routes) {
  Record& record = records_.emplace_back(Record{.routes = {routes.begin(), routes.end()}});
  for (int row = 0; row < site.rows; ++row) {
    const Values scores = row_of(op.scores, row, op.experts);
    record.scores.emplace_back(scores.begin(), scores.end());
  }
}

void OpRecorder::on_blocks(const OpSite& site, const SelectBlocks& op, std::span<std::int32_t> blocks) {
  require(op.kv.type == KvType::kF32, "the reference keeps its keys exactly");
  Record& record = records_.emplace_back(Record{.blocks = {blocks.begin(), blocks.end()}});
  for (int row = 0; row < site.rows; ++row) record.scores.push_back(block_scores(op, row));
}

OpRecorder::Record OpRecorder::take_oldest() {
  require(!records_.empty(), "both devices are given the same ops");
  Record record = std::move(records_.front());
  records_.pop_front();
  return record;
}

void OpJudge::begin_pass(int start, int rows) {
  pass_start_ = start;
  pass_rows_ = rows;
}

template <class ErrorOf>
void OpJudge::judge(const OpSite& site, int group_rows, const ErrorOf& error_of) {
  const std::string name = message("{} ({})", site.stage, site.output);
  auto op = std::ranges::find(errors_, name, &OpErrors::name);
  if (op == errors_.end()) op = errors_.insert(op, {name});
  WorstRow& worst = pass_rows_ > kNarrowRows ? op->wide : op->narrow;
  std::vector<double> errors(site.rows);
  for (int row = 0; row < site.rows; ++row) {
    const double error = error_of(row);
    errors[row] = std::isnan(error) ? INFINITY : error;
  }
  group_rows = std::min(group_rows, site.rows);
  for (auto first = errors.begin(); errors.end() - first >= group_rows; ++first) {
    const auto end = first + group_rows;
    const double error = std::sqrt(std::inner_product(first, end, first, 0.0) / group_rows);
    if (error <= worst.error) continue;
    const auto row = static_cast<int>(std::max_element(first, end) - errors.begin());
    worst = {worst.rows, error, site.layer, pass_start_, row};
  }
  worst.rows += site.rows;
}

double OpJudge::typical_size(const OpSite& site, Values values) {
  MeanSquare& seen = short_rows_[{site.stage, site.layer}];
  seen.sum += std::pow(distance(values), 2);
  seen.count += site.rows;
  return std::sqrt(seen.sum / static_cast<double>(seen.count));
}

void OpJudge::on_values(const OpSite& site, std::span<float> values, Values before) {
  const std::vector<float> record = recorder_.take_oldest().values;
  require(record.size() == values.size(), "both devices are given the same ops");
  const std::size_t width = values.size() / site.rows;
  const double least_size = width < kShortRow ? typical_size(site, record) : 0;
  judge(site, pass_rows_ > kNarrowRows ? kWideGroupRows : 1, [&](int row) {
    const Values expected = row_of(record.data(), row, width);
    const Values old = before.empty() ? before : row_of(before.data(), row, width);
    const double size = std::max({distance(expected, old), kLeastAddition * distance(old), least_size});
    return ratio(distance(row_of(values.data(), row, width), expected), size);
  });
  replace(values, record);
}

void OpJudge::on_routes(const OpSite& site, const RouteRows& op, std::span<Route> routes) {
  const OpRecorder::Record record = recorder_.take_oldest();
  require(record.routes.size() == routes.size(), "both devices are given the same ops");
  judge(site, 1, [&](int row) {
    std::vector<std::int32_t> experts;
    std::vector<float> weights;
    std::vector<float> expected;  // what the scores give the experts that were chosen
    for (const Route& route : row_of(routes.data(), row, op.used)) {
      experts.push_back(route.expert);
      weights.push_back(route.weight);
    }
    const double given_up = score_given_up(record.scores[row], experts);
    if (std::isinf(given_up)) return given_up;
    for (const std::int32_t expert : experts) expected.push_back(record.scores[row][expert]);
    cpu::reference::softmax(expected);
    return given_up + ratio(distance(weights, expected), distance(expected));
  });
  replace(routes, record.routes);
}

void OpJudge::on_blocks(const OpSite& site, const SelectBlocks& op, std::span<std::int32_t> blocks) {
  const OpRecorder::Record record = recorder_.take_oldest();
  require(record.blocks.size() == blocks.size(), "both devices are given the same ops");
  judge(site, 1, [&](int row) -> double {
    const std::span<const std::int32_t> chosen = row_of(blocks.data(), row, op.budget);
    if (record.scores[row].empty()) {
      return std::ranges::equal(chosen, row_of(record.blocks.data(), row, op.budget)) ? 0 : INFINITY;
    }
    return std::ranges::is_sorted(chosen) ? score_given_up(record.scores[row], chosen) : INFINITY;
  });
  replace(blocks, record.blocks);
}

}  // namespace varve
