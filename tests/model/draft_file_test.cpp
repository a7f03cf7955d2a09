#include "cpu/reference/reference_device.h"
#include "engine/draft_source.h"
#include "engine/model_executor.h"
#include "engine/scheduler.h"
#include "model/harness.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;
using enum DraftChoice::Kind;

struct Reply {
  Tokens tokens;
  std::vector<float> logprobs;
  DraftCounts drafts;
  int cached_tokens = 0;
};

std::unique_ptr<Device> reference_device(cpu::WorkerPool& pool) {
  return std::make_unique<cpu::ReferenceDevice>(&pool);
}

/// In FP32, where no tie is near, and by a clock that makes every pass as cheap as any other.
class Served {
 public:
  Served(const fs::path& path, const DraftChoice& draft)
      : executor_(load_executor(ModelFile::open(path), {.context = 512, .draft = draft}, {}, reference_device)) {}

  Drafting drafting() const { return executor_->limits().drafting; }

  Reply ask(const Tokens& prompt, const Sampling& sampling) {
    const auto events = std::make_shared<EventQueue>();
    scheduler_.add(Job({.prompt = prompt, .max_tokens = 32, .sampling = sampling, .top_logprobs = 0}, events));
    while (!scheduler_.idle()) scheduler_.step();
    Reply reply;
    while (const std::optional<Event> event = events->pop({})) {
      if (const auto* started = std::get_if<Started>(&*event)) reply.cached_tokens = started->cached_tokens;
      if (const auto* sampled = std::get_if<Sampled>(&*event)) {
        reply.tokens.push_back(sampled->token);
        reply.logprobs.push_back(sampled->logprob);
        reply.drafts = sampled->drafts;
      }
    }
    return reply;
  }

 private:
  std::unique_ptr<Executor> executor_;
  double now_ = 0;
  Scheduler scheduler_{*executor_, [this] { return now_ += 1; }};
};

TEST(DraftedReplies, AreThePlainOnes) {
  for (const Tiny& tiny : {kQuantisedFlash, kMixture, kDense}) {
    SCOPED_TRACE(tiny.name);
    const Golden golden(tiny);
    Served plain(*path_of(tiny), {kNone});
    Served drafted(*path_of(tiny), {});
    EXPECT_EQ(plain.drafting(), Drafting::kNone);
    EXPECT_EQ(drafted.drafting(), Drafting::kLayer);

    // Few tokens to choose from make a random model repeat itself, so that guesses are both right and wrong.
    const Sampling seeded{.first_padding = 3, .frequency_penalty = 0.02F, .temperature = 0.3F, .seed = 7};
    const Sampling penalised{.first_padding = 4,
                             .logit_bias = {{1, 1}},
                             .repetition_penalty = 1.1F,
                             .presence_penalty = 0.5F,
                             .dry = {.multiplier = 0.1F},
                             .temperature = 0.3F,
                             .top_k = 3,
                             .top_p = 0.9F,
                             .seed = 8};
    Tokens prompt = golden.file().values<TokenId>("prompt");
    DraftCounts sums;
    for (const Sampling& sampling :
         {Sampling{.temperature = 0}, seeded, Sampling{.first_padding = 2, .temperature = 0}, penalised}) {
      const Reply expected = plain.ask(prompt, sampling);
      const Reply reply = drafted.ask(prompt, sampling);
      if (reply.cached_tokens == 0) {
        EXPECT_EQ(reply.tokens, golden.file().values<TokenId>("greedy"));
      }
      EXPECT_EQ(reply.tokens, expected.tokens);
      EXPECT_EQ(reply.cached_tokens, expected.cached_tokens);
      EXPECT_LT(relative_error(reply.logprobs, expected.logprobs), 1e-4);
      EXPECT_EQ(expected.drafts.drafted, 0);
      sums.drafted += reply.drafts.drafted;
      sums.accepted += reply.drafts.accepted;
      prompt.insert(prompt.end(), reply.tokens.begin(), reply.tokens.end());
    }
    EXPECT_GT(sums.accepted, 0);
    EXPECT_GT(sums.drafted, sums.accepted);
  }
}

TEST(DraftExperts, AreRoundedToFourBitsAtLittleCost) {
  const std::unique_ptr<LoadedModel> loaded = load_model(*path_of(kMixture), {.context = 512}, {}, reference_device);
  EXPECT_TRUE(loaded->plan().choices.back().reason.ends_with("rounded to Q4_0"));
  EXPECT_EQ(loaded->model().expert_banks().back().shape.down.type, WeightType::F16) << "the trunk's are untouched";

  Golden golden(kMixture);
  const auto expected = golden.file().values<float>("mtp.logits");
  const auto cells = golden.file().values<int>("mtp.cells");
  Sequence sequence = loaded->model().start();
  std::vector<double> errors;
  for (const int cell : cells) {
    golden.read(loaded->model(), sequence, cell + 1 - sequence.length());
    loaded->model().draft(
        sequence, golden.tokens(cell + 1, 1).front(), [&](const TokenChoice& /*guess*/, std::span<const float> logits) {
          errors.push_back(
              relative_error(logits, std::span(expected).subspan(errors.size() * logits.size(), logits.size())));
          return std::nullopt;
        });
  }
  golden.expect_within_limits({});
  // Q4_0 is off by 8% in each of an expert's three matrices, so by 15% in all, and experts are a part of the layer.
  EXPECT_LT(std::ranges::max(errors), 0.15);
  EXPECT_GT(std::ranges::min(errors), 1e-4) << "they were not rounded";
}

TEST(DraftExperts, OfFourBitsAreLeftAlone) {
  const Plan plan = plan_model(ModelFile::open(*path_of(kQuantisedFlash)), measure_host(), {});
  EXPECT_TRUE(plan.choices.back().reason.ends_with(".gguf"));
}

/// The tiny Flash-Next taken apart into a trunk and a shared MTP file.
class DraftFiles : public ::testing::Test {
 protected:
  DraftFiles() {
    GgufWriter trunk = draft_;
    std::erase_if(trunk.tensors, [](const auto& entry) { return entry.first.starts_with("blk.4."); });
    std::erase_if(draft_.tensors, [](const auto& entry) { return !entry.first.starts_with("blk.4."); });
    trunk.keys["qwen4exp.block_count"] = std::int64_t{4};
    trunk.keys.erase("qwen4exp.nextn_predict_layers");
    fs::create_directories(folder_ / "MTP");
    fs::create_directories(folder_ / "Q4_0/MTP");
    trunk.write(trunk_);
  }

  fs::path found(const DraftChoice& choice = {}) {
    const ModelFile model = ModelFile::open(trunk_);
    const std::optional<ModelFile> file = find_draft_file(model, read_config(model), choice);
    return file ? file->path() : "";
  }

  void expect_refused(const fs::path& path, const std::string& reason) {
    try {
      found({kFile, path.string()});
      ADD_FAILURE() << "accepted, despite " << reason;
    } catch (const Error& error) {
      const std::string text = error.what();
      EXPECT_NE(text.find(path.filename().string()), std::string::npos) << text;
      EXPECT_NE(text.find(reason), std::string::npos) << text;
    }
  }

  TemporaryFolder folder_;
  fs::path trunk_ = folder_ / "Q4_0/model.gguf";
  GgufWriter draft_ = GgufWriter::copy_of(*path_of(kQuantisedFlash));
};

TEST_F(DraftFiles, AreFoundNearTheModel) {
  EXPECT_EQ(Served(trunk_, {}).drafting(), Drafting::kLookup);
  for (const char* name : {"Q4_0/mtp-a.gguf", "Q4_0/MTP/mtp-a.gguf", "MTP/mtp-a.gguf"}) {
    const fs::path path = draft_.write(folder_ / name);
    EXPECT_EQ(found(), path);
    EXPECT_EQ(found({kNone}), "");
    fs::remove(path);
  }
}

TEST_F(DraftFiles, ThatDoNotSuitArePassedOverUnlessNamed) {
  const fs::path damaged = write_bytes(folder_ / "Q4_0/mtp-damaged.gguf", "GGUF");
  EXPECT_EQ(found(), "");
  const fs::path good = draft_.write(folder_ / "MTP/mtp-good.gguf");
  EXPECT_EQ(found(), good);
  expect_refused(damaged, "");
}

TEST_F(DraftFiles, AreRefusedByName) {
  expect_refused(folder_ / "absent.gguf", "does not exist");
  expect_refused(trunk_, "no draft layer");
  expect_refused(*path_of(kMixture), "its architecture is qwen35moe");
  const auto edited = [&](const auto& edit) {
    GgufWriter file = draft_;
    edit(file);
    return file.write(folder_ / "mtp-edited.gguf");
  };
  expect_refused(edited([](GgufWriter& file) { file.keys["qwen4exp.embedding_length"] = std::int64_t{512}; }),
                 "its embedding_length is 512");
  expect_refused(
      edited([](GgufWriter& file) { file.add_floats("token_embd.weight", {256, 2}, std::vector<float>(512)); }),
      "its vocabulary is 2");
  expect_refused(edited([](GgufWriter& file) { file.tensors.erase("blk.4.nextn.hnorm.weight"); }), "nextn.hnorm");
  expect_refused(edited([](GgufWriter& file) { file.tensors["blk.4.nextn.eh_proj.weight"].shape = {256, 512}; }),
                 "nextn.eh_proj");
}

TEST_F(DraftFiles, HaveTheirOwnCountOfExperts) {
  for (auto& [name, tensor] : draft_.tensors) {
    if (!name.ends_with("_exps.weight") && !name.ends_with("ffn_gate_inp.weight")) continue;
    tensor.shape.back() /= 2;
    tensor.bytes.resize(tensor.bytes.size() / 2);
  }
  draft_.keys["qwen4exp.expert_count"] = std::int64_t{8};
  Served served(trunk_, {kFile, draft_.write(folder_ / "half.gguf").string()});
  const Golden golden(kQuantisedFlash);
  const Reply reply = served.ask(golden.file().values<TokenId>("prompt"), {.temperature = 0});
  EXPECT_EQ(reply.tokens, golden.file().values<TokenId>("greedy"));
  EXPECT_GT(reply.drafts.drafted, 0);
}

TEST_F(DraftFiles, NeedRoomInThePlan) {
  const ModelFile model = ModelFile::open(trunk_);
  const fs::path draft = draft_.write(folder_ / "MTP/mtp-a.gguf");
  const Machine machine = measure_machine({.device = {DeviceChoice::Kind::kCpu}});
  const auto planned = [&](const DraftChoice& choice, double ram_gib) -> std::string {
    try {
      return plan_model(model, machine, {.ram_gib = ram_gib, .draft = choice}).choices.back().value;
    } catch (const Error&) {
      return "refused";
    }
  };
  double enough = 4;
  ASSERT_EQ(planned({}, enough), "layer and lookup");
  double step = enough;
  for (int halving = 0; halving < 18; ++halving) {
    step /= 2;
    if (planned({kNone}, enough - step) == "none") enough -= step;
  }
  EXPECT_EQ(planned({}, enough), "lookup");
  EXPECT_EQ(planned({kFile, draft.string()}, enough), "refused");
}

}  // namespace
}  // namespace varve::testing
