#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "model/probe.h"

namespace varve {

/// Rounding activations to 8 bits costs about 1%; losing a row's least expert, several times that.
inline constexpr double kOpErrorLimit = 0.02;
/// Among thousands of rows, rounding alone brings a few to the limit. So the values of a wide pass are judged over so
/// many consecutive rows, among which one row with twice the limit still fails.
inline constexpr int kWideGroupRows = 4;

struct WorstRow {
  std::int64_t rows = 0;  // that were judged
  double error = 0;       // infinite for NaN, or for a choice that is no choice at all
  int layer = 0;
  int pass_start = 0;
  int row = 0;
};

/// The error of a row of values is relative to its size, or to what the op added to it. The error of a choice of
/// experts or blocks is the score that it gives up, in standard deviations of the scores, so near-ties cost nothing.
struct OpErrors {
  std::string name;
  WorstRow wide;
  WorstRow narrow;
};

/// Keeps the output of every op of the reference device, whose memory it reads.
class OpRecorder final : public Probe {
 public:
  struct Record {
    std::vector<float> values;
    std::vector<Route> routes;
    std::vector<std::int32_t> blocks;
    std::vector<std::vector<float>> scores;  // of each row's candidates; none where it had no choice
  };

  void on_values(const OpSite& site, std::span<float> values, std::span<const float> before) override;
  void on_routes(const OpSite& site, const RouteRows& op, std::span<Route> routes) override;
  void on_blocks(const OpSite& site, const SelectBlocks& op, std::span<std::int32_t> blocks) override;

  Record take_oldest();

 private:
  std::deque<Record> records_;
};

/// Compares each output of the same pass on another device with its record, and then puts the record in its place.
class OpJudge final : public Probe {
 public:
  explicit OpJudge(OpRecorder& recorder) : recorder_(recorder) {}

  void begin_pass(int start, int rows);
  const std::vector<OpErrors>& errors() const { return errors_; }

  void on_values(const OpSite& site, std::span<float> values, std::span<const float> before) override;
  void on_routes(const OpSite& site, const RouteRows& op, std::span<Route> routes) override;
  void on_blocks(const OpSite& site, const SelectBlocks& op, std::span<std::int32_t> blocks) override;

 private:
  struct MeanSquare {
    double sum = 0;
    std::int64_t count = 0;
  };

  double typical_size(const OpSite& site, std::span<const float> values);
  /// Notes the worst root mean square of `error_of(row)` over any `group_rows` consecutive rows.
  template <class ErrorOf>
  void judge(const OpSite& site, int group_rows, const ErrorOf& error_of);

  OpRecorder& recorder_;
  int pass_start_ = 0;
  int pass_rows_ = 0;
  std::vector<OpErrors> errors_;
  std::map<std::tuple<std::string, int>, MeanSquare> short_rows_;  // by stage and layer
};

}  // namespace varve
