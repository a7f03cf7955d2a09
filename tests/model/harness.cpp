#include "model/harness.h"

#include <algorithm>
#include <cmath>

#include "cpu/cpu_device.h"
#include "format/strata_pack.h"
#include "gpu/gpu_device.h"
#include "support/files.h"
#include "tiers/card_residence.h"
#include "tiers/host_residence.h"

namespace varve::testing {

std::optional<std::filesystem::path> path_of(const Tiny& tiny) {
  const std::string name = std::string(tiny.folder) + "/" + tiny.file;
  return tiny.external ? external_fixture(name) : fixture(name);
}

TestModel::TestModel(const std::filesystem::path& path, const Backend& backend, std::vector<int> splits,
                     std::size_t memory_bytes, const std::optional<std::filesystem::path>& draft)
    : file_(ModelFile::open(path)) {
  if (draft) draft_file_ = is_strata_pack(*draft) ? open_strata_pack(*draft) : ModelFile::open(*draft);
  const ModelConfig config = read_config(file_);
  splits.push_back(config.layers());
  std::vector<StagePlace> places;
  int first = 0;
  for (const int end : splits) {
    add_stage(backend, static_cast<std::size_t>(end - first + (draft ? 1 : 0)) * config.experts.count, memory_bytes);
    residences_.back()->keep_experts_in({.bytes = backend.ram_bytes});
    if (backend.int8_kv) residences_.back()->choose_kv_type(KvType::kInt8);
    places.push_back(
        {.layers = {first, end}, .residence = residences_.back().get(), .kv_streaming = backend.kv_streaming});
    if (!parking_.empty()) places.back().parking = parking_.back().get();
    first = end;
  }
  model_ = std::make_unique<Model>(file_, places, pool_, Progress{}, draft_file_ ? &*draft_file_ : nullptr);
}

void TestModel::add_stage(const Backend& backend, std::size_t experts, std::size_t memory_bytes) {
  if (backend.kind == Backend::Kind::kCard) {
    using enum Backend::Cached;
    const std::size_t cached = backend.cached == kAll ? experts : backend.cached == kSome ? experts / 3 : 0;
    auto card =
        gpu::make_device(open_card(backend.card, {.pinnable_bytes = backend.pinnable_bytes}), std::chrono::minutes(1));
    residences_.push_back(std::make_unique<CardResidence>(*card, pool_, memory_bytes, cached));
    parking_.push_back(std::make_unique<ParkingLot>(*card, pool_, memory_bytes));
    devices_.push_back(std::move(card));
    return;
  }
  if (backend.kind == Backend::Kind::kCpu) {
    devices_.push_back(std::make_unique<cpu::CpuDevice>(pool_));
  } else {
    devices_.push_back(std::make_unique<cpu::ReferenceDevice>(&pool_));
  }
  residences_.push_back(std::make_unique<HostResidence>(*devices_.back(), pool_, memory_bytes));
}

Golden::Golden(const Tiny& tiny, const char* file)
    : file_(fixture(tiny.folder) / file),
      quantised_(tiny.quantised),
      tokens_(file_.values<TokenId>("tokens")),
      prompt_length_(static_cast<int>(file_.entry("prompt").shape.front())),
      logits_(file_.values<float>("logits")) {}

TokenRun Golden::next(Sequence& sequence, int count, LogitRows logits) const {
  return {.sequence = &sequence, .tokens = tokens(sequence.length(), count), .logits = logits};
}

void Golden::forward(Model& model, std::span<const TokenRun> batch, const ForwardOptions& options) {
  std::vector<int> starts;
  for (const TokenRun& run : batch) starts.push_back(run.sequence->length());
  model.forward(batch, [&](int run, int row, std::span<float> logits) { note(starts[run] + row, logits); }, options);
}

void Golden::read(Model& model, Sequence& sequence, int count, const ForwardOptions& options) {
  const TokenRun run = next(sequence, count);
  forward(model, {&run, 1}, options);
}

void Golden::note(int position, std::span<const float> logits) {
  const std::size_t vocabulary = logits_.size() / tokens_.size();
  errors_.push_back({position, relative_error(logits, std::span(logits_).subspan(position * vocabulary, vocabulary))});
}

void Golden::expect_within_limits(const Backend& backend) const {
  if (::testing::Test::IsSkipped()) return;
  ASSERT_FALSE(errors_.empty());
  std::vector<RowError> sorted = errors_;
  std::ranges::sort(sorted, {}, &RowError::error);
  EXPECT_TRUE(std::isfinite(sorted.back().error)) << "at position " << sorted.back().position;

  if (backend.kind == Backend::Kind::kReference && !backend.int8_kv) {
    EXPECT_LT(sorted.back().error, 1e-4) << "at position " << sorted.back().position;
  } else if (quantised_ || backend.int8_kv) {
    EXPECT_LT(sorted[sorted.size() / 2].error, 0.06);
  } else {
    // After the prompt, choices are closer than FP16 can tell apart.
    std::erase_if(sorted, [this](const RowError& row) { return row.position >= prompt_length_; });
    ASSERT_FALSE(sorted.empty());
    EXPECT_LT(sorted.back().error, 0.01) << "at position " << sorted.back().position;
  }
}

void PrintTo(const Case& test_case, std::ostream* out) {
  const Backend& backend = test_case.backend;
  *out << test_case.tiny.name << "_";
  if (backend.kind != Backend::Kind::kCard) {
    *out << (backend.kind == Backend::Kind::kCpu ? "Cpu" : "Reference");
    return;
  }
  constexpr const char* kCached[] = {"_AllCached", "_SomeCached", "_NoneCached"};
  PrintTo(backend.card, out);
  *out << kCached[static_cast<int>(backend.cached)];
}

std::optional<std::string> why_not_here(const Case& test_case) {
  const auto& [tiny, backend] = test_case;
  if (!path_of(tiny)) return std::string(tiny.file) + " is not here";
  if (backend.kind == Backend::Kind::kCard && backend.card == CardKind::kReal) {
    if (const gpu::CardList found = gpu::list_cards(); found.cards.empty()) return found.problem;
  }
  return std::nullopt;
}

std::optional<std::string> why_runs_differ(const Case& test_case) {
  if (!test_case.tiny.quantised || test_case.backend.cached != Backend::Cached::kSome) return std::nullopt;
  return "an expert may move between the two runs, and its last bits then tip the rounding to int8";
}

void OnEachCase::SetUp() {
  if (const std::optional<std::string> reason = why_not_here(GetParam())) GTEST_SKIP() << *reason;
  const auto& [tiny, backend] = GetParam();
  model_ = std::make_unique<TestModel>(path_of(tiny).value(), backend);
  golden_ = std::make_unique<Golden>(tiny);
}

void OnEachCase::TearDown() {
  if (golden_) golden_->expect_within_limits(GetParam().backend);
}

std::vector<Case> native_cases(std::initializer_list<Tiny> models) {
  std::vector<Case> cases;
  for (const Tiny& tiny : models) {
    cases.push_back({tiny, {Backend::Kind::kReference}});
    cases.push_back({tiny, {Backend::Kind::kCpu}});
    for (const auto cached : {Backend::Cached::kAll, Backend::Cached::kSome, Backend::Cached::kNone}) {
      cases.push_back({tiny, {Backend::Kind::kCard, CardKind::kReal, cached}});
    }
  }
  return cases;
}

}  // namespace varve::testing
