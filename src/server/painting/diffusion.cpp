#include "server/painting/diffusion.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.h"
#include "platform/file.h"

namespace varve::painting {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kFixedBytes = std::uint64_t{2} << 30, kBytesAPixel = 4096;
constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";

/// Qwen-Image-2.1-Turbo was distilled for this schedule.
constexpr int kTurboSteps = 8;
constexpr const char* kTurboSigmas = "1.0,0.978453,0.95418,0.926626,0.89508,0.845148,0.704534,0.414568,0.0";

/// Of a flag that is given twice the last counts, so the user's come after the defaults and before the request's.
Program command_for(const Options& options, const Order& order, const fs::path& folder) {
  std::vector<std::string> words = {"--diffusion-fa"};
  const auto add = [&](const char* flag, const auto& value) {
    words.insert(words.end(), {flag, message("{}", value)});
  };
  add("--diffusion-model", options.diffusion_model);
  add("--vae", options.vae);
  add("--llm", options.llm);
  add("--sampling-method", "euler");
  add("--cfg-scale", 1);
  if (order.steps == kTurboSteps) add("--sigmas", kTurboSigmas);
  words.insert(words.end(), options.program.arguments.begin(), options.program.arguments.end());
  add("--steps", order.steps);
  add("--width", order.width);
  add("--height", order.height);
  add("--seed", order.seed);
  add("--batch-count", order.count);
  add("--output", (folder / "image.png").string());
  add("--prompt", order.prompt);
  Program program = options.program;
  program.arguments = std::move(words);
  return program;
}

std::unique_ptr<ChildProcess> start(const Program& program) {
  try {
    return std::make_unique<ChildProcess>(program);
  } catch (const Error& error) {
    fail("cannot start {}: {}", program.command, error.what());
  }
}

void run(const Program& program, std::chrono::duration<double> timeout, const std::function<bool()>& wanted) {
  const std::unique_ptr<ChildProcess> child = start(program);
  try {
    run_to_its_end(*child, timeout, wanted, [](std::string_view /*progress*/) {});
  } catch (const Error& error) {
    fail("the image program failed: {}; any complaints are on the server's standard error", error.what());
  }
}

}  // namespace

std::uint64_t vram_needed(const Options& options, const Order& order) {
  std::uint64_t bytes = kFixedBytes + kBytesAPixel * order.width * order.height;
  for (const std::string& path : {options.diffusion_model, options.vae, options.llm}) bytes += File(path).size();
  return options.need_bytes.value_or(bytes);
}

std::vector<std::string> diffuse(const Options& options, const Order& order, const fs::path& folder,
                                 const std::function<bool()>& wanted) {
  run(command_for(options, order, folder), options.timeout, wanted);

  // Its releases number a batch's files differently, but all count up.
  std::vector<fs::path> files(fs::directory_iterator(folder), {});
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".png"; });
  std::ranges::sort(files, {}, [](const fs::path& file) { return std::pair(file.native().size(), file); });
  if (std::ssize(files) != order.count) fail("the image program wrote {} images, not {}", files.size(), order.count);
  std::vector<std::string> images;
  for (const fs::path& file : files) {
    if (!images.emplace_back(read_file(file)).starts_with(kPngSignature)) fail("the image program wrote no valid PNG");
  }
  return images;
}

}  // namespace varve::painting
