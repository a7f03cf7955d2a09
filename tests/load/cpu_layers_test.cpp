// A dense model whose first layers the planner leaves to the CPU.

#include <gtest/gtest.h>

#include "base/relative_error.h"
#include "chat/image_file.h"
#include "engine/model_executor.h"
#include "engine/scheduler.h"
#include "engine/verify_encoder.h"
#include "format/gguf.h"
#include "gpu/emulator/emulator.h"
#include "gpu/gpu_device.h"
#include "model/vision/encoder.h"
#include "platform/file.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve {
namespace {

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;
const Machine kMachine{.ram_bytes = 8 * kGiB, .available_ram_bytes = 8 * kGiB, .cards = {{"a card", kGiB, kGiB}}};

class CpuLayers : public ::testing::Test {
 protected:
  /// With the most VRAM at which the planner does not put all on the card.
  std::unique_ptr<LoadedModel> load(LoadOptions options = {.context = 256}, const gpu::EmulatedCard& card = {}) const {
    options.draft = {FileChoice::Kind::kFile, file_.path().string()};
    options.kv = KvType::kF16;
    options.parallel = 2;
    options.chunk_rows = 48;
    options.vram_gib = {0.1};
    while (plan_model(file_, kMachine, options).on_cards()) options.vram_gib[0] *= 0.99;
    auto loaded = std::make_unique<LoadedModel>(file_, options, Progress(), [&](cpu::WorkerPool& /*pool*/) {
      return gpu::make_device(gpu::open_emulator(card));
    });
    EXPECT_EQ(loaded->plan().devices(), "cpu,gpu:0");
    return loaded;
  }

  const ModelFile file_ = ModelFile::open(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf"));
  const GgufFile golden_{testing::fixture("tiny-qwen35/golden-text.gguf")};
  const Tokens text_ = golden_.values<TokenId>("tokens");
  const int prompt_length_ = static_cast<int>(golden_.entry("prompt").shape.front());
};

TEST_F(CpuLayers, GiveTheGoldenLogitsThroughCheckpointsAndRewinds) {
  const std::vector<float> expected = golden_.values<float>("logits");
  const auto loaded = load();
  Model& model = loaded->model();
  Sequence sequence = model.start();
  int rows_seen = 0;
  const auto read = [&](int rows, bool tentative = false) {
    const int first = sequence.length();
    const TokenRun run{&sequence, std::span(text_).subspan(first, rows), LogitRows::kAll};
    const auto check = [&](int /*run*/, int row, std::span<float> logits) {
      const auto wanted = std::span(expected).subspan((first + row) * logits.size(), logits.size());
      EXPECT_LT(relative_error(logits, wanted), 0.01) << "at position " << first + row;
      ++rows_seen;
    };
    model.forward({&run, 1}, check, {.tentative = tentative});
  };
  read(25);
  const Checkpoint saved = model.save(sequence);
  sequence = model.start();
  const Parked parked = model.park(SIZE_MAX);
  EXPECT_GT(parked.freed_bytes, 0U) << "the card's part";
  EXPECT_GT(parked.stranded_bytes, 0U) << "the CPU's part";
  sequence = model.resume(saved);
  read(6, true);
  model.rewind(sequence, 2);
  read(1);
  while (sequence.length() < prompt_length_) read(std::min(20, prompt_length_ - sequence.length()));
  EXPECT_EQ(rows_seen, prompt_length_ + 4);
}

TEST_F(CpuLayers, DraftAndReusePromptsAsTheCpuAloneWouldWithoutEither) {
  const auto split = make_executor(load());
  const auto plain = load_executor(file_, {.device = {DeviceChoice::Kind::kCpu}, .draft = {FileChoice::Kind::kNone}});
  double now = 0;  // by this clock a pass takes as long with guesses as without
  Scheduler scheduler(*split, [&] { return now += 1; });

  struct Reply {
    int cached_tokens;
    std::vector<Sampled> tokens;
  };
  const auto ask = [](Scheduler& of, const Tokens& prompt, int tokens) {
    Request request{.prompt = prompt, .max_tokens = tokens, .top_logprobs = 0, .landmarks = {{20}}};
    request.sampling = {.logit_bias = {{7, 100}, {8, 100}}, .temperature = 0};  // so that some guesses are right
    const auto events = std::make_shared<EventQueue>();
    of.add(Job(request, events));
    while (!of.idle()) of.step();
    EventStream stream(events);
    Reply reply{std::get<Started>(stream.next()).cached_tokens, {}};
    while (std::ssize(reply.tokens) < tokens) reply.tokens.push_back(std::get<Sampled>(stream.next()));
    return reply;
  };
  Tokens prompt(text_.begin(), text_.begin() + 24);
  ask(scheduler, prompt, 1);
  ask(scheduler, {1, 2}, 2);  // sends the card's part of it to RAM
  prompt.back() = 40;
  const Reply got = ask(scheduler, prompt, 30);
  Scheduler fresh(*plain);
  const Reply expected = ask(fresh, prompt, 30);

  EXPECT_EQ(got.cached_tokens, 20);
  EXPECT_GT(got.tokens.back().drafts.accepted, 0);
  for (std::size_t i = 0; i < got.tokens.size(); ++i) {
    ASSERT_EQ(got.tokens[i].token, expected.tokens[i].token) << i;
    EXPECT_NEAR(got.tokens[i].logprob, expected.tokens[i].logprob, 0.01);
  }
}

TEST_F(CpuLayers, EncodeImagesOnlyWhenTheCardHasNoRoom) {
  // Flash-Next's encoder, cut to the first values of each row, fits this model.
  constexpr int kWidth = 64, kWholeWidth = 256;
  auto encoder = testing::GgufWriter::copy_of(testing::fixture("tiny-qwen4exp/mmproj-tiny-qwen4exp-F16.gguf"));
  encoder.keys["clip.vision.projection_dim"] = std::int64_t{kWidth};
  for (const char* name : {"mm.2.weight", "mm.2.bias"}) {
    testing::GgufWriter::Stored& tensor = encoder.tensors.at(name);
    tensor.shape.back() = kWidth;
    tensor.bytes.resize(tensor.bytes.size() / kWholeWidth * kWidth);
  }
  std::vector<float> expected;
  const GgufFile golden(testing::fixture("tiny-qwen4exp/golden-image.gguf"));
  for (int index = 0; const float value : golden.values<float>("image.embeddings")) {
    if (index++ % kWholeWidth < kWidth) expected.push_back(value);
  }

  const testing::TemporaryFolder folder;
  int launches = 0;
  const auto loaded =
      load({.context = 4096, .mmproj = {FileChoice::Kind::kFile, encoder.write(folder / "mmproj.gguf").string()}},
           {.tamper = [&](gpu::EmulatedLaunch& /*launch*/) { ++launches; }});
  const Picture picture = ImageFile(read_file(testing::fixture("tiny-qwen4exp/image.png"))).decode();
  const auto launches_to_encode = [&] {
    launches = 0;
    EXPECT_LT(worst_row_error(loaded->encoder().encode(picture), expected, kWidth), 0.01);
    return launches;
  };
  EXPECT_EQ(&loaded->encoder().device(), &loaded->device(1));
  EXPECT_GT(launches_to_encode(), 0);
  const auto all_of_the_card = loaded->residence(1).take(loaded->residence(1).spare_bytes());
  EXPECT_EQ(launches_to_encode(), 0);
}

TEST_F(CpuLayers, AreNotTakenForTheSakeOfADrafterThatWasOnlyFound) {
  LoadOptions options{.context = 256, .vram_gib = {0.1}};
  const auto drafts = [&] { return plan_model(file_, kMachine, options).choice("drafts").value; };
  while (drafts() != "lookup" && plan_model(file_, kMachine, options).on_cards()) options.vram_gib[0] *= 0.99;
  EXPECT_EQ(plan_model(file_, kMachine, options).devices(), "gpu:0");
  EXPECT_LT(options.vram_gib[0], 0.1);
  options.draft = {FileChoice::Kind::kFile, file_.path().string()};
  EXPECT_EQ(plan_model(file_, kMachine, options).devices(), "cpu,gpu:0");
  EXPECT_EQ(drafts(), "layer and lookup");
}

}  // namespace
}  // namespace varve
