#include "app/bench/image_bench.h"

#include <algorithm>
#include <vector>

#include "app/bench/median.h"
#include "app/bench/stage_table.h"
#include "base/stopwatch.h"
#include "engine/verify_encoder.h"

namespace varve::bench {

void time_encoder(LoadedModel& loaded, const BenchOptions& options) {
  VisionEncoder& encoder = loaded.encoder();
  const int side = encoder.config().token_pixels();
  const Picture picture = noise_picture(round_up(options.image->first, side), round_up(options.image->second, side));
  const Peaks peaks = options.stages ? measure_peaks(encoder.device(), loaded.pool()) : Peaks{};

  const auto time_once = [&] { return seconds_of([&] { encoder.encode(picture); }); };
  const double first = time_once();
  std::vector<double> later(5);
  std::ranges::generate(later, time_once);
  fmt::print("image: {} x {}, {} tokens, in {:.3f} s the first time and then {:.3f} s\n", picture.width, picture.height,
             picture.width / side * (picture.height / side), first, median(later));
  if (!options.stages) return;

  Profile profile;
  encoder.device().profile_into(&profile);
  encoder.encode(picture);
  encoder.device().profile_into(nullptr);
  StageTable("the image", peaks, TimeUnit::kMilliseconds).add(profile, 1);
}

}  // namespace varve::bench
