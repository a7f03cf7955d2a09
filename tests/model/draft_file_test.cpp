#include "cpu/reference/reference_device.h"
#include "engine/draft_source.h"
#include "engine/model_executor.h"
#include "engine/model_plan.h"
#include "engine/scheduler.h"
#include "model/harness.h"
#include "model/tiny_drafter.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;
using enum FileChoice::Kind;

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
  Served(const fs::path& path, const FileChoice& draft)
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
  EXPECT_TRUE(loaded->plan().choice("drafts").reason.ends_with("rounded to Q4_0"));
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
  EXPECT_TRUE(plan.choice("drafts").reason.ends_with(".gguf"));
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

  fs::path found(const FileChoice& choice = {}) {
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
  const auto planned = [&](const FileChoice& choice, double ram_gib) -> std::string {
    try {
      return plan_model(model, machine, {.ram_gib = ram_gib, .draft = choice}).choice("drafts").value;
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

TEST(RepliesDraftedInBlocks, AreThePlainOnes) {
  const TemporaryFolder folder;
  for (const Tiny& tiny : {kQuantisedFlash, kDense}) {
    SCOPED_TRACE(tiny.name);
    const Golden golden(tiny);
    Served plain(*path_of(tiny), {kNone});
    Served drafted(*path_of(tiny), {kFile, write_bytes(folder / tiny.name, as_pack(tiny_drafter(tiny))).string()});
    EXPECT_EQ(drafted.drafting(), Drafting::kBlock);

    // The drafter is fond of these tokens, so that its guesses are both right and wrong.
    const Sampling seeded{.logit_bias = {{24, 12}, {81, 12}, {279, 12}}, .temperature = 0.7F, .seed = 7};
    Tokens prompt = golden.file().values<TokenId>("prompt");
    DraftCounts sums;
    for (const Sampling& sampling : {Sampling{.temperature = 0}, seeded}) {
      const Reply expected = plain.ask(prompt, sampling), reply = drafted.ask(prompt, sampling);
      EXPECT_EQ(reply.tokens, expected.tokens);
      EXPECT_EQ(reply.cached_tokens, expected.cached_tokens);
      EXPECT_LT(relative_error(reply.logprobs, expected.logprobs), 1e-4);
      sums.drafted += reply.drafts.drafted;
      sums.accepted += reply.drafts.accepted;
      prompt.insert(prompt.end(), reply.tokens.begin(), reply.tokens.end());
    }
    EXPECT_GT(sums.accepted, 0);
    EXPECT_GT(sums.drafted, sums.accepted);
  }
}

class BlockDrafterFiles : public DraftFiles {
 protected:
  template <class Edit>
  fs::path edited(const Edit& edit) {
    GgufWriter file = drafter_;
    edit(file);
    return file.write(folder_ / "edited.gguf");
  }
  fs::path with_key(const std::string& key, const Metadata::Value& value) {
    return edited([&](GgufWriter& file) { file.keys[key] = value; });
  }
  /// The index keeps its length.
  fs::path pack_with(std::string_view before, std::string_view after) {
    std::string bytes = pack_;
    bytes.replace(bytes.find(before), after.size(), after);
    return write_bytes(folder_ / "edited.pack", bytes);
  }

  GgufWriter drafter_ = tiny_drafter(kQuantisedFlash);
  std::string pack_ = as_pack(drafter_);
};

TEST_F(BlockDrafterFiles, ComeBeforeADraftLayerOnlyIfNamedAfterTheModel) {
  const fs::path other = drafter_.write(folder_ / "Q4_0/Other-DFlash2-Q8_0.gguf");
  EXPECT_EQ(found(), other);
  const fs::path layer = draft_.write(folder_ / "MTP/mtp-a.gguf");
  EXPECT_EQ(found(), layer);
  const fs::path own = drafter_.write(folder_ / "Q4_0/Model-DFlash2-Q8_0.gguf");
  EXPECT_EQ(found(), own);
  EXPECT_EQ(ModelFile::open(folder_ / "Q4_0").path(), trunk_) << "a drafter is no model";
  tiny_drafter(kDense).write(own);
  EXPECT_EQ(found(), layer);
}

TEST_F(BlockDrafterFiles, AreFoundInStratasDataFolder) {
  for (const char* folder : {"models/Q4_0", "dflash2"}) fs::create_directories(folder_ / folder);
  fs::rename(trunk_, folder_ / "models/Q4_0/model.gguf");
  trunk_ = folder_ / "models/Q4_0/model.gguf";
  const fs::path pack = write_bytes(folder_ / "dflash2/a.q4_0.pack", pack_);
  EXPECT_EQ(found(), pack);
  EXPECT_EQ(found({kFile, (folder_ / "dflash2").string()}), pack);
}

TEST_F(BlockDrafterFiles, AreRefusedIfTheyDoNotFit) {
  using Integers = std::vector<std::int64_t>;
  expect_refused(tiny_drafter(kDense).write(folder_ / "dense.gguf"),
                 "its embedding_length is 64, and the model's is 256");
  expect_refused(with_key("dflash.target_layers", Integers{1, 2, 5}), "what layer 4 leaves, and the model has 4");
  expect_refused(with_key("dflash.target_layers", Integers{0, 1, 2}), "target_layers holds 0");
  expect_refused(with_key("dflash.target_layers", Integers{1, 2}), "fc.weight has the shape");
  expect_refused(with_key("tokenizer.ggml.mask_token_id", std::int64_t{384}), "mask_token_id");
  expect_refused(with_key("dflash.attention.key_length", std::int64_t{64}), "only 128 is supported");
  expect_refused(with_key("dflash.attention.causal", "true"), "attention.causal is true");
  expect_refused(with_key("dflash.attention.sliding_window_pattern", Integers{1, 0}), "without a window");
  expect_refused(with_key("dflash.conv_group_size", std::int64_t{12}), "does not divide");
  expect_refused(edited([](GgufWriter& file) { file.add_floats("d2t", {4}, {0, 1, 2, 3}); }),
                 "d2t is no part of DFlash2");
  expect_refused(edited([](GgufWriter& file) { file.tensors.erase("blk.1.ffn_conv_base"); }), "blk.1.ffn_conv_base");
  expect_refused(
      edited([](GgufWriter& file) { file.add_floats("selector_successor.weight", {32, 2}, std::vector<float>(64)); }),
      "its vocabulary is 2");
  expect_refused(edited([](GgufWriter& file) {
                   file.keys.erase("dflash.selector_rank");
                   file.tensors.erase("selector_hidden.weight");
                 }),
                 "an earlier DFlash");
  EXPECT_THROW(read_config(ModelFile::open(drafter_.write(folder_ / "as-model.gguf"))), Error);
}

TEST_F(BlockDrafterFiles, AreRefusedIfAPackIsDamaged) {
  expect_refused(pack_with("DF2P", "DF3P"), "is not a pack");
  expect_refused(pack_with("DF2P", "DF2P\2"), "of version 2");
  expect_refused(pack_with("DF2P", std::string_view("DF2P\1\0\0\0\0\0\0\1", 12)), "index is too long");
  expect_refused(pack_with("\nend", "\n   "), "has no end");
  for (const auto& [before, after] : {std::pair{"cfg heads 4", "cfg heads x"},
                                      {"cfg taps 0,1", "cfg taps 0;1"},
                                      {"cfg eps", "efg"},
                                      {"t fc.weight f32", "t fc.weight f64"},
                                      {"t fc.weight f32 256", "t fc.weight f32 255"},
                                      {"t layers.1.", "t layers.0."}}) {
    expect_refused(pack_with(before, after), "of its index");
  }
  expect_refused(pack_with("t fc.", "t gc."), "fc.weight");
  for (const std::size_t size : {std::size_t{0}, std::size_t{7}, std::size_t{100}, pack_.size() - 1}) {
    expect_refused(write_bytes(folder_ / "short.pack", pack_.substr(0, size)), "");
  }
}

TEST_F(BlockDrafterFiles, AreCountedInThePlan) {
  const ModelFile model = ModelFile::open(trunk_), drafter = ModelFile::open(drafter_.write(folder_ / "d.gguf"));
  const ModelNeeds without = needs_of(measure_model(model)), with = needs_of(measure_model(model, &drafter));
  const std::size_t tables = 2 * drafter.tensor("selector_successor.weight").size_bytes();
  EXPECT_EQ(with.whole().dense_bytes - without.whole().dense_bytes, drafter.size_bytes() - tables);
  constexpr int kCellBytes = 2 * 2 * 2 * 128 * 2;  // layers, keys and values, heads, halves
  EXPECT_EQ(with.whole().state_bytes - without.whole().state_bytes, (4 + kNarrowRows) * kCellBytes);
  const Plan plan = plan_model(model, measure_host(), {.draft = {kFile, drafter.path().string()}});
  EXPECT_EQ(plan.choice("drafts").reason, "DFlash2 in d.gguf");
}

}  // namespace
}  // namespace varve::testing
