#include "gpu/twins.h"

namespace varve::testing {
namespace {

class Products : public Twins {
 protected:
  struct Shape {
    WeightType type;
    int rows;
  };

  void check_project(int rows, int columns, const std::vector<Shape>& shapes, double tolerance, float outlier = 1) {
    expect_agreement(
        [&](Device& device, SyntheticData& data) {
          std::vector<float> input = data.host_floats(static_cast<std::size_t>(rows) * columns);
          for (std::size_t i = 5; i < input.size(); i += columns) input[i] = outlier;
          Project op{rows, data.place(input)};
          Trial trial;
          for (const Shape& shape : shapes) {
            op.parts[op.count] = {data.matrix(shape.type, shape.rows, columns), poisoned(data, rows * shape.rows)};
            trial.outputs.push_back({op.parts[op.count++].out, rows, shape.rows});
          }
          trial.issue = [&device, op] { device.project(op); };
          return trial;
        },
        tolerance);
  }

  static HyperRead hyper_op(SyntheticData& data, WeightType type, int rows, int streams, int width, int rank) {
    const std::size_t values = static_cast<std::size_t>(rows) * width;
    return {{data.floats(values * streams, 8), rows, streams, width},
            {data.floats(values, 3), data.floats(static_cast<std::size_t>(rows) * streams, 0.3f, 1)},
            1e-6f,
            data.hyper_weights(type, streams, width, rank),
            poisoned(data, rows * width),
            poisoned(data, rows * streams)};
  }
};
VARVE_ON_EACH_CARD(Products);

TEST_P(Products, MatchTheReferenceInEveryFormat) {
  for (const WeightTypeInfo& format : kWeightTypes) {
    SCOPED_TRACE(format.name);
    for (const int rows : {1, 3, 6, 15, 17, 33})
      check_project(rows, 512, {{format.type, 52}}, product_error(format.type, rows));
  }
}

// Where launches overlap, only so long a matrix has blocks of two or three quads.
TEST_P(Products, TakeSeveralQuadsOfALongMatrix) {
  for (const int rows : {6, 11})
    check_project(rows, 256, {{WeightType::Q6_K, 3200}, {WeightType::Q4_K, 1600}}, kInt8Error);
}

TEST_P(Products, TakeMixedFormatsAndRaggedShapesTogether) {
  const std::vector<Shape> shapes{{WeightType::Q5_1, 300}, {WeightType::BF16, 33}, {WeightType::Q5_1, 40}};
  for (const int rows : {1, 16, 65, 100, 150}) check_project(rows, 96, shapes, product_error(WeightType::Q5_1, rows));
}

// With so many blocks for an emulated card, each takes several panels, of both parts, and the last has idle warps.
TEST_P(Products, GoOnFromPanelToPanel) {
  for (const int columns : {64, 96, 128}) {
    check_project(1100, columns, {{WeightType::Q4_0, 900}, {WeightType::Q4_0, 650}}, kHalfError);
  }
}

TEST_P(Products, TakeInputsLongerThanSharedMemory) {
  for (const int rows : {1, 3}) {
    check_project(rows, 17408, {{WeightType::Q6_K, 48}}, kInt8Error);
    check_project(rows, 6464, {{WeightType::BF16, 48}}, kFloatError);
  }
}

TEST_P(Products, SurviveOutliersBeyondTheRangeOfHalves) {
  for (const int rows : {1, 20}) {
    for (const float outlier : {1e3f, 1e6f}) {
      for (const int columns : {256, 6144}) {
        check_project(rows, columns, {{WeightType::Q4_K, 64}}, product_error(WeightType::Q4_K, rows), outlier);
      }
    }
  }
}

TEST_P(Products, ReadHyperConnections) {
  for (const WeightType type : {WeightType::BF16, WeightType::Q8_0}) {
    for (const int rows : {1, 7, 20}) {
      for (const int streams : {4, 2}) {
        const auto setup = [&](Device& device, SyntheticData& data) {
          constexpr int kWidth = 160;
          const HyperRead op = hyper_op(data, type, rows, streams, kWidth, 64);
          // Rounding errors do not average out over two stream weights, so those of all rows are judged together.
          return Trial{[&device, op] { device.hyper_read(op); },
                       {{op.out, rows, kWidth},
                        {op.stream_weights, 1, rows * streams},
                        {op.residual.values, rows, streams * kWidth}}};
        };
        // The gates pass on at most a quarter of a product's error.
        expect_agreement(setup, product_error(type, rows) / 4);
      }
    }
  }
}

// Slices of one group, of an odd number, and longer than a warp loads at once.
TEST_P(Products, ReadHyperConnectionsOfManyRowsTogether) {
  struct Case {
    int rows, streams, width, rank;
    bool adds, injects;
  };
  for (const Case each : {Case{13, 4, 256, 32, true, true}, Case{15, 2, 768, 160, false, true},
                          Case{14, 3, 3328, 64, true, false}, Case{16, 4, 2560, 320, true, true}}) {
    SCOPED_TRACE(each.rows);
    const auto setup = [&](Device& device, SyntheticData& data) {
      const auto [rows, streams, width, rank, adds, injects] = each;
      HyperRead op = hyper_op(data, WeightType::BF16, rows, streams, width, rank);
      if (!adds) op.pending = {};
      if (!injects) op.weights.inject = {};
      Trial trial{[&device, op] { device.hyper_read(op); },
                  {{op.out, rows, width}, {op.residual.values, rows, streams * width}}};
      if (injects) trial.outputs.push_back({op.stream_weights, rows, streams});
      return trial;
    };
    expect_agreement(setup, kFloatError);
  }
}

TEST_P(Products, ReadStreamsThatShareABlockOfTheFormat) {
  const auto setup = [&](Device& device, SyntheticData& data) {
    constexpr int kRows = 3, kStreams = 4, kWidth = 192;
    const HyperRead op{{data.floats(std::size_t{kRows} * kStreams * kWidth, 8), kRows, kStreams, kWidth},
                       {},
                       1e-6f,
                       data.hyper_weights(WeightType::Q6_K, kStreams, kWidth, 256),
                       poisoned(data, kRows * kWidth),
                       poisoned(data, kRows * kStreams)};
    return Trial{[&device, op] { device.hyper_read(op); },
                 {{op.out, kRows, kWidth}, {op.stream_weights, 1, kRows * kStreams}}};
  };
  expect_agreement(setup, kInt8Error / 4);
}

// A read leaves an int8 copy of its output for the next product, which must not be used once the floats have changed.
TEST_P(Products, TakeTheLatestInput) {
  enum class Between { kNothing, kCopy, kOp };
  for (const Between between : {Between::kNothing, Between::kCopy, Between::kOp}) {
    const auto setup = [&](Device& device, SyntheticData& data) {
      constexpr int kRows = 3, kWidth = 160, kValues = kRows * kWidth;
      const HyperRead read{{data.floats(std::size_t{2} * kValues), kRows, 2, kWidth},
                           {},
                           1e-6f,
                           data.hyper_weights(WeightType::BF16, 2, kWidth, 32),
                           poisoned(data, kValues),
                           poisoned(data, kRows * 2)};
      const float* other = data.floats(kValues);
      const Project project{
          kRows, read.out, 1, {{data.matrix(WeightType::Q4_1, 64, kWidth), poisoned(data, kRows * 64)}}};
      const auto issue = [=, &device] {
        device.hyper_read(read);
        if (between == Between::kCopy) device.copy(read.out, other, kValues * sizeof(float));
        if (between == Between::kOp) device.copy_rows({kRows, kWidth, 1, nullptr, other, read.out});
        device.project(project);
      };
      return Trial{issue, {{project.parts[0].out, kRows, 64}}};
    };
    expect_agreement(setup, kInt8Error);
  }
}

TEST_P(Products, ApplyTheRowOps) {
  expect_agreement(
      [](Device& device, SyntheticData& data) {
        constexpr int kRows = 3, kWidth = 1120, kValues = kRows * kWidth;
        const NormRead norm{{data.floats(kValues), kRows, 1, kWidth},
                            {data.floats(kValues), nullptr},
                            1e-6f,
                            data.floats(kWidth),
                            poisoned(data, kValues)};
        const SwiGlu swiglu{kRows, kWidth, norm.out, data.floats(kValues), poisoned(data, kValues)};
        const CopyRows spread{
            kRows, kWidth, 2, data.place(std::vector{2, 0, 2}), swiglu.out, poisoned(data, 2 * kValues)};
        const ResidualWrite write{{spread.out, kRows, 2, kWidth},
                                  {data.floats(kValues), data.floats(std::size_t{2} * kRows)}};
        const auto issue = [=, &device] {
          device.norm_read(norm);
          device.swiglu(swiglu);
          device.copy_rows(spread);
          device.residual_write(write);
        };
        return Trial{issue, {{norm.residual.values, kRows, kWidth}, {spread.out, kRows, 2 * kWidth}}};
      },
      kFloatError);
}

}  // namespace
}  // namespace varve::testing
