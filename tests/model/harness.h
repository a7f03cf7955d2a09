#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "base/relative_error.h"
#include "cpu/worker_pool.h"
#include "format/gguf.h"
#include "format/model_file.h"
#include "model/model.h"
#include "support/cards.h"
#include "tiers/parking_lot.h"
#include "tiers/residence.h"

namespace varve::testing {

struct Backend {
  enum class Kind { kReference, kCpu, kCard };
  enum class Cached { kAll, kSome, kNone };

  Kind kind = Kind::kReference;
  CardKind card = CardKind::kReal;
  Cached cached = Cached::kAll;  // of the experts, on a card
  bool int8_kv = false;
  std::optional<KvStreaming> kv_streaming = {};
  std::optional<std::size_t> ram_bytes = {};  // for the experts of each stage
  std::size_t pinnable_bytes = SIZE_MAX;      // on an emulated card
};

/// A tiny model, and the folder with its reference outputs.
struct Tiny {
  const char* name;
  const char* folder;
  const char* file;
  bool quantised = false;
  bool external = false;
};

inline constexpr Tiny kFlash{"Flash", "tiny-qwen4exp", "tiny-qwen4exp-F16-00001-of-00002.gguf", false, true};
inline constexpr Tiny kQuantisedFlash{"QuantisedFlash", "tiny-qwen4exp", "tiny-qwen4exp-merged-Q4_0.gguf", true};
inline constexpr Tiny kMixture{"Mixture", "tiny-qwen35moe", "tiny-qwen35moe-F16.gguf"};
inline constexpr Tiny kDense{"Dense", "tiny-qwen35", "tiny-qwen35-F16.gguf"};
inline constexpr Tiny kLlama{"Llama", "tiny-llama", "tiny-llama-F16.gguf"};
inline constexpr Tiny kLlamaFolder{"LlamaFolder", "tiny-llama-folder", "model"};

/// Nothing if it is external and absent.
std::optional<std::filesystem::path> path_of(const Tiny& tiny);

/// A model with all that it stands on.
class TestModel {
 public:
  static constexpr std::size_t kMemoryBytes = std::size_t{96} << 20;

  /// Each of `splits` is the first layer of a further stage. A real card must exist.
  explicit TestModel(const std::filesystem::path& path, const Backend& backend = {}, std::vector<int> splits = {},
                     std::size_t memory_bytes = kMemoryBytes, const std::optional<std::filesystem::path>& draft = {});

  Model& operator*() { return *model_; }
  Model* operator->() { return model_.get(); }
  const ModelFile& file() const { return file_; }
  cpu::WorkerPool& pool() { return pool_; }
  ParkingLot& parking() { return *parking_.front(); }
  Residence& residence(std::size_t stage = 0) { return *residences_.at(stage); }

 private:
  void add_stage(const Backend& backend, std::size_t experts, std::size_t memory_bytes);

  ModelFile file_;
  std::optional<ModelFile> draft_file_;
  cpu::WorkerPool pool_{2};
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::unique_ptr<Residence>> residences_;
  std::vector<std::unique_ptr<ParkingLot>> parking_;  // on cards
  std::unique_ptr<Model> model_;
};

/// A text with the logits that follow each of its tokens, and the errors of the rows that a model has given so far.
class Golden {
 public:
  explicit Golden(const Tiny& tiny, const char* file = "golden-text.gguf");

  const GgufFile& file() const { return file_; }
  int prompt_length() const { return prompt_length_; }
  int length() const { return static_cast<int>(tokens_.size()); }
  std::span<const TokenId> tokens(int first, int count) const { return std::span(tokens_).subspan(first, count); }

  /// The next `count` tokens of the text, for a sequence that has read the others.
  TokenRun next(Sequence& sequence, int count, LogitRows logits = LogitRows::kAll) const;
  /// Runs a batch of parts of the text, and notes the error of every row of logits.
  void forward(Model& model, std::span<const TokenRun> batch, const ForwardOptions& options = {});
  void read(Model& model, Sequence& sequence, int count, const ForwardOptions& options = {});
  void note(int position, std::span<const float> logits);

  std::size_t rows_seen() const { return errors_.size(); }
  /// By the tolerances in the fixtures' README.
  void expect_within_limits(const Backend& backend) const;

 private:
  struct RowError {
    int position;
    double error;
  };

  GgufFile file_;
  bool quantised_;
  Tokens tokens_;
  int prompt_length_;
  std::vector<float> logits_;
  std::vector<RowError> errors_;
};

struct Case {
  Tiny tiny;
  Backend backend;
};

void PrintTo(const Case& test_case, std::ostream* out);  // NOLINT(readability-identifier-naming): GoogleTest's name

/// Nothing if the case can run on this machine.
std::optional<std::string> why_not_here(const Case& test_case);

/// Nothing if two runs of the same rows can be compared closely.
std::optional<std::string> why_runs_differ(const Case& test_case);

/// Skips what cannot run here.
class OnEachCase : public ::testing::TestWithParam<Case> {
 protected:
  void SetUp() override;
  /// Every test ends by judging the rows that it has seen.
  void TearDown() override;

  Model& model() { return **model_; }

  std::unique_ptr<TestModel> model_;
  std::unique_ptr<Golden> golden_;
};

/// Each of `models` on the reference, the CPU and the real card.
std::vector<Case> native_cases(std::initializer_list<Tiny> models);

}  // namespace varve::testing
