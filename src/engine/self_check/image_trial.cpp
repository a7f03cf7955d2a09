#include "engine/self_check/image_trial.h"

#include <algorithm>
#include <cmath>

namespace varve::self_check {

Trial image_trial(PatchGrid grid, int heads, int head_size) {
  const auto prepare = [=](Device& device, SyntheticData& data, int rows) {
    constexpr double kFloatLimit = 1e-4, kHalfLimit = 5e-3;
    constexpr int kSide = 8, kTableSide = 3, kPixels = kColours * kSide * kSide;
    const int width = heads * head_size, stride = round_up(width, kGroupWeights);
    PreparedTrial trial;
    const auto floats = [&](std::size_t count, int each, float rms = 1, float mean = 0) {
      return data.floats(count * each, rms, mean);
    };
    const auto judged = [&](const char* name, float* values, int each, double limit) {
      trial.outputs.push_back({name, values, rows, each, limit});
      return values;
    };
    const auto result = [&](const char* name, int each, double limit) {
      return judged(name, floats(rows, each, 0, NAN), each, limit);
    };

    const auto* bytes = reinterpret_cast<const std::uint8_t*>(floats(rows, kPixels / sizeof(float)));
    const CutPatches cut{grid,
                         kSide,
                         {0.4F, 0.5F, 0.6F},
                         {0.2F, 0.3F, 0.5F},
                         bytes,
                         kTableSide,
                         width,
                         floats(std::size_t{kTableSide} * kTableSide, width),
                         result("pixels", kPixels, kFloatLimit),
                         result("positions", width, kFloatLimit)};
    const AddAndNorm norm{rows,
                          width,
                          stride,
                          1e-6F,
                          judged("residual", floats(rows, width, 1, 3), width, kFloatLimit),
                          floats(rows, width),
                          floats(1, width),
                          floats(1, width),
                          floats(1, width),
                          result("norm", stride, kFloatLimit)};
    const Gelu exact{rows, width, true, floats(1, width), judged("GELU", floats(rows, width), width, kFloatLimit / 4)};
    const Gelu by_tanh{rows, width, false, exact.bias,
                       judged("GELU by tanh", floats(rows, width), width, kFloatLimit / 4)};
    const AttendPatches attend{grid,
                               heads,
                               head_size,
                               stride,
                               floats(rows, 3 * width, 1.5F),
                               floats(3, width),
                               floats(std::max(grid.rows, grid.columns), head_size / 2, 0.7F),
                               result("attention", stride, kHalfLimit)};
    trial.issue = [=, &ops = device.vision_ops()] {
      ops.cut_patches(cut);
      ops.add_and_norm(norm);
      ops.gelu(exact);
      ops.gelu(by_tanh);
      ops.attend_patches(attend);
    };
    return trial;
  };
  return {"image encoder", grid.patches(), prepare};
}

}  // namespace varve::self_check
