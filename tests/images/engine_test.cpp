// From a file's bytes through the engine, against what transformers computes.

#include "engine/engine.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>

#include "base/relative_error.h"
#include "chat/image_file.h"
#include "chat/image_scaling.h"
#include "engine/encoder_source.h"
#include "engine/prompt_image.h"
#include "engine/prompt_lookup.h"
#include "engine/verify_encoder.h"
#include "format/gguf.h"
#include "gpu/gpu_device.h"
#include "model/vision/encoder.h"
#include "platform/file.h"
#include "seeing_model.h"
#include "support/cards.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;

constexpr int kImageStart = 42, kInsideImage = 47, kPromptLength = 82;

class GoldenImage : public ::testing::Test {
 protected:
  struct Reply {
    int cached_tokens = 0;
    std::vector<Sampled> steps;
  };

  Request request(int reply_tokens, const std::string& name = "image.png", std::uint32_t digest = 1) {
    const auto draw = [this, name] {
      ++drawn_;
      return resized(ImageFile(read_file(fixture("tiny-qwen4exp/" + name))).decode(), 128, 96);
    };
    return {.prompt = golden_.values<TokenId>("prompt"),
            .max_tokens = reply_tokens,
            .sampling = {.temperature = 0},
            .top_logprobs = 0,
            .images = {std::make_shared<PromptImage>(PromptImage{kImageStart, 3, 4, {2 * digest}, draw})}};
  }

  static Reply reply(EventStream events) {
    Reply got;
    for (Event event = events.next(); !std::holds_alternative<Finished>(event); event = events.next()) {
      if (const auto* failed = std::get_if<Failed>(&event)) fail("{}", failed->message);
      if (const auto* started = std::get_if<Started>(&event)) got.cached_tokens = started->cached_tokens;
      if (const auto* sampled = std::get_if<Sampled>(&event)) got.steps.push_back(*sampled);
    }
    return got;
  }

  /// Returns how much of the prompt was cached.
  int expect_golden(EventStream events) {
    const Reply got = reply(std::move(events));
    EXPECT_FALSE(got.steps.empty());
    for (std::size_t i = 0; i < got.steps.size(); ++i) {
      EXPECT_EQ(got.steps[i].token, golden_.values<TokenId>("greedy")[i]) << i;
      EXPECT_NEAR(got.steps[i].logprob, golden_.values<float>("greedy_logprobs")[i], 1e-3) << i;
    }
    return got.cached_tokens;
  }

  double worst_row_error(LoadedModel& loaded) const {
    const std::vector<float> expected = golden_.values<float>("image.embeddings");
    const std::vector<float> got =
        loaded.encoder().encode(ImageFile(read_file(fixture("tiny-qwen4exp/image.png"))).decode());
    return varve::worst_row_error(got, expected, loaded.model().config().width);
  }

  Engine engine(const DeviceMaker& make_device = reference_device) const {
    return Engine([&] { return load_executor(file_, options_, {}, make_device); });
  }

  const ModelFile file_ = seeing_model();
  const GgufFile golden_{fixture("tiny-qwen4exp/golden-image.gguf")};
  LoadOptions options_{.threads = 1, .context = 2048, .parallel = 2};
  std::atomic<int> drawn_ = 0;
};

TEST_F(GoldenImage, IsEncodedAsByTransformers) {
  options_.device = {DeviceChoice::Kind::kCpu};
  LoadedModel reference(file_, options_, {}, reference_device), fast(file_, options_);
  EXPECT_LT(worst_row_error(reference), 1e-5);
  EXPECT_LT(worst_row_error(fast), 3e-3);
}

TEST_F(GoldenImage, IsMatchedOnTheCpu) {
  options_.device = {DeviceChoice::Kind::kCpu};
  const Sampled first = reply(engine({}).submit(request(1))).steps.at(0);
  EXPECT_EQ(first.token, golden_.values<TokenId>("greedy")[0]);
  EXPECT_NEAR(first.logprob, golden_.values<float>("greedy_logprobs")[0], 0.02);
}

TEST_F(GoldenImage, IsMatchedHoweverThePromptIsCut) {
  for (const int rows : {5, 24, 128}) {
    options_.chunk_rows = rows;
    expect_golden(engine().submit(request(32)));
    EXPECT_EQ(drawn_.exchange(0), 1);
  }
}

TEST_F(GoldenImage, IsMatchedFromACheckpointInsideTheImage) {
  Engine seeing = engine();
  Request beginning = request(1);
  beginning.prompt.resize(kPromptLength - 10);
  beginning.prompt.push_back(7);
  beginning.landmarks = {{kInsideImage, "inside"}};
  reply(seeing.submit(beginning));
  EXPECT_EQ(expect_golden(seeing.submit(request(8))), kInsideImage);
}

TEST_F(GoldenImage, IsCachedByItsDigestAndNotDrawnAgain) {
  Engine seeing = engine();
  Request first = request(4), other = request(4, "resized.png", 2);
  first.landmarks = other.landmarks = {{kImageStart, "before"}, {kPromptLength - 1, "after"}};
  expect_golden(seeing.submit(first));
  EXPECT_EQ(reply(seeing.submit(other)).cached_tokens, kImageStart);
  EXPECT_EQ(expect_golden(seeing.submit(first)), kPromptLength - 1);
  EXPECT_EQ(drawn_, 2);
}

TEST_F(GoldenImage, IsToldFromAnotherOnDisk) {
  const TemporaryFolder folder;
  options_.conversations_folder = folder.path().string();
  const auto cached_after_restart = [&](std::uint32_t digest, int length) {
    Request lengthy = request(1, "image.png", digest);
    lengthy.prompt.resize(length, 7);
    return reply(engine({}).submit(lengthy)).cached_tokens;
  };
  options_.device = {DeviceChoice::Kind::kCpu};
  EXPECT_EQ(cached_after_restart(1, 1100), 0);
  EXPECT_EQ(cached_after_restart(1, 1101), 1100);
  EXPECT_EQ(drawn_, 1);
  EXPECT_EQ(cached_after_restart(2, 1102), 0);
}

TEST_F(GoldenImage, IsMatchedBesideAnotherInOneBatch) {
  Engine seeing = engine();
  EventStream other = seeing.submit(request(8, "resized.png", 2));
  expect_golden(seeing.submit(request(8)));
  EXPECT_EQ(reply(std::move(other)).steps.size(), 8U);
}

TEST_F(GoldenImage, IsScaledAsTheMakersDo) {
  const ImageFile file(read_file(fixture("tiny-qwen4exp/resized.png")));
  const ImageGrid grid = grid_for(file.width(), file.height(), 32, 8, 4096);
  ASSERT_EQ(grid, (ImageGrid{4, 2}));
  const std::vector<float> expected = golden_.values<float>("resized.embeddings");
  const std::vector<float> got =
      LoadedModel(file_, options_, {}, reference_device).encoder().encode(resized(file.decode(), 64, 128));
  EXPECT_LT(relative_error(got, expected), 1e-4);
}

TEST_F(GoldenImage, SaysWhatToDoIfThereIsNoRoomToEncodeIt) {
  LoadedModel loaded(file_, options_, {}, reference_device);
  const auto all = loaded.residence().take(loaded.residence().spare_bytes());
  try {
    worst_row_error(loaded);
    ADD_FAILURE() << "it was encoded";
  } catch (const OutOfMemory& error) {
    EXPECT_NE(std::string(error.what()).find("an image of 12 tokens"), std::string::npos) << error.what();
  }
}

class GoldenImageOnCards : public GoldenImage, public ::testing::WithParamInterface<CardKind> {
 protected:
  void SetUp() override {
    if (!open_card(GetParam())) GTEST_SKIP() << gpu::list_cards().problem;
    options_ = {.threads = 1, .context = 256, .parallel = 1, .most_image_tokens = 12};
  }

  static std::unique_ptr<Device> make_card(cpu::WorkerPool& /*pool*/) {
    return gpu::make_device(open_card(GetParam()), std::chrono::minutes(1));
  }
};
VARVE_ON_EACH_CARD(GoldenImageOnCards);

// The prompt is one wide pass, whose activations have 16 bits.
TEST_P(GoldenImageOnCards, IsMatched) {
  const Sampled first = reply(engine(make_card).submit(request(1))).steps.at(0);
  EXPECT_EQ(first.token, golden_.values<TokenId>("greedy")[0]);
  EXPECT_NEAR(first.logprob, golden_.values<float>("greedy_logprobs")[0], 0.02);
}

TEST_P(GoldenImageOnCards, IsEncodedAsByTransformers) {
  LoadedModel loaded(file_, options_, {}, make_card);
  EXPECT_LT(worst_row_error(loaded), 3e-3);
}

TEST(ImageKeys, AreNeverGuessed) {
  const std::vector images = {std::make_shared<const PromptImage>(PromptImage{.first = 4, .rows = 1, .columns = 2})};
  const Tokens text = with_image_keys({1, 2, 3, 4, 9, 9, 5, 1, 2, 3}, images);
  EXPECT_EQ(PromptLookup(text).guess(text, 5), Tokens{4});
}

TEST(Encoders, AreFoundByFolderNameAndFit) {
  const TemporaryFolder root;
  fs::create_directory(root / "Q4");
  const auto source_for = [&](const std::string& model, const FileChoice& choice = {}) {
    fs::copy_file(fixture(model), root / "Q4/Tiny-Q4.gguf", fs::copy_options::overwrite_existing);
    const ModelFile file = ModelFile::open(root / "Q4/Tiny-Q4.gguf");
    const EncoderSource source = find_encoder(file, read_config(file), choice);
    return source.file ? source.file->path().filename().string() : source.lack;
  };
  const std::string model = "tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf", other = "tiny-qwen35/tiny-qwen35-F16.gguf";
  const fs::path encoder = fixture("tiny-qwen4exp/mmproj-tiny-qwen4exp-F16.gguf");
  EXPECT_EQ(source_for(model), "no encoder was found; --mmproj names one");
  replace_file(root / "Q4/mmproj-tiny-q4.gguf", "damaged");
  for (const char* name : {"mmproj-F16.gguf", "Q4/mmproj-Another.gguf", "Q4/mmproj-Tiny-F16.gguf"}) {
    fs::copy_file(encoder, root / name);
    EXPECT_EQ(source_for(model), fs::path(name).filename());
  }
  EXPECT_EQ(source_for(model, {FileChoice::Kind::kNone}), "--mmproj");
  fs::remove(root / "Q4/mmproj-tiny-q4.gguf");
  EXPECT_NE(source_for(other).find("is another model's image encoder"), std::string::npos);
  EXPECT_THROW(source_for(other, {FileChoice::Kind::kFile, encoder.string()}), Error);
}

}  // namespace
}  // namespace varve::testing
