#include "app/hub/catalogue.h"

#include <algorithm>

#include "base/error.h"
#include "ops/attention.h"
#include "text/utf8.h"
#include "tiers/published_files.h"

namespace varve::hub {
namespace {

constexpr std::uint64_t kMegabyte = 1'000'000;
constexpr const char* kIsta = "ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-GGUF";
constexpr const char* kUnsloth = "unsloth/Qwen3.8-Flash-Next-GGUF";

/// ISTA-DASLab's first shards. The second holds only the n-gram table, and is the same for all.
struct FirstShard {
  const char* quantisation;
  std::uint64_t bytes;
  const char* sha256;
};
constexpr FirstShard kFirstShards[] = {
    {"IQ3_S", 54'817'524'224, "4c1eb2ceb4915e1192f4f386021897bde56a97f40a0bb78bb86465e0f7d2aca3"},
    {"IQ3_XXS", 47'039'860'096, "219ea929900dfa9ef091f3aa473fdba6874b65fcb36526d7d851ac9e95856d15"},
    {"IQ2_XS", 39'225'954'592, "92cee27ae5bbadcd732416a0f7a7f0acc092399dbbe8f5a5efa707c2ec0a49d7"},
    {"Q2_0", 37'623'740'192, "69820c02ec7d0b45ef2ebb19d6620299db749fe2aded7f39f93c6b88b199b720"}};
constexpr std::uint64_t kTableBytes = 28'800'138'432;
constexpr const char* kTableSha256 = "316b46f3a2dbd68c900f43136ab9449f9dcc3725dfd8c794847c204bc161e113";

struct UnslothFile {
  const char* quantisation;
  std::uint64_t megabytes;
};
constexpr UnslothFile kUnslothFiles[] = {{"UD-IQ1_S", 66'400},    {"UD-IQ1_M", 68'000},    {"UD-Q2_0", 70'500},
                                         {"UD-IQ2_XS", 75'800},   {"UD-Q2_K_XL", 79'600},  {"UD-IQ3_XXS", 83'600},
                                         {"UD-Q3_K_XL", 89'500},  {"UD-IQ4_XS", 93'700},   {"UD-Q4_K_XL", 111'300},
                                         {"UD-Q5_K_XL", 158'300}, {"UD-Q6_K_XL", 169'200}, {"Q8_0", 188'200},
                                         {"BF16", 354'000}};

ModelNeeds published_needs(std::string_view quantisation) {
  return std::ranges::find(published_files(), quantisation, &PublishedFile::quantisation)->needs();
}

/// One draft layer and one image encoder serve every quantisation and variant.
CatalogueEntry flash_next(const std::string& family, const ModelId& id, std::uint64_t bytes, ModelNeeds needs) {
  return {.name = family + ":" + id.choice,
          .id = id,
          .bytes = bytes,
          .licence = "qwen-community-1.0",
          .needs = std::move(needs),
          .companions = {{"draft layer", kUnsloth, {"MTP/mtp-Qwen3.8-Flash-Next-shared-Q4_K_M.gguf", 1'907'151'936}},
                         {"image encoder",
                          kIsta,
                          {"mmproj-Qwen3.8-Flash-Next-BF16.gguf", 907'543'008,
                           "b1a82259702816a5330d7bd7607cd9676b11780e79ff7348c21103ff3ce49bd0"}}}};
}

void add_flash_next(std::vector<CatalogueEntry>& entries) {
  for (const auto& [quantisation, bytes, sha256] : kFirstShards) {
    CatalogueEntry& entry = entries.emplace_back(
        flash_next("flash-next", {kIsta, quantisation}, bytes + kTableBytes, published_needs(quantisation)));
    const std::string stem = message("{0}/Qwen3.8-Flash-Next-GSQ-RCO-{0}", quantisation);
    entry.known_files = {{stem + "-00001-of-00002.gguf", bytes, sha256},
                         {stem + "-00002-of-00002.gguf", kTableBytes, kTableSha256}};
    entry.proposed = true;
  }
  for (const auto& [quantisation, megabytes] : kUnslothFiles) {
    entries.push_back(
        flash_next("flash-next", {kUnsloth, quantisation}, megabytes * kMegabyte, published_needs(quantisation)));
  }
}

void add_variants(std::vector<CatalogueEntry>& entries) {
  // Half of IQ3_S's experts, whatever its name says.
  const Footprint full = published_needs("IQ3_S").whole();
  entries.push_back(flash_next("flash-next-coder", {"ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-Coder-GGUF", "IQ1_M"},
                               29'600 * kMegabyte + kTableBytes,
                               flash_next_needs(full.dense_bytes, full.expert_bytes / 2)));
  for (const FirstShard& shard : kFirstShards) {
    const ModelId id{"ukisai/Swift-1.5-Qwen3.8-Flash-Next-GSQ-RCO-GGUF", shard.quantisation};
    entries.push_back(flash_next("swift", id, shard.bytes + kTableBytes, published_needs(shard.quantisation)));
    entries.back().licence = "its own";
  }
}

struct Shape {
  int context;
  int layers;
  int attention_every;  // the other layers are recurrent
  std::uint64_t width;
  std::uint64_t kv_width;     // of a token's keys, or of its values
  std::uint64_t state_heads;  // of 128 by 128 floats
};

/// Near enough to choose by. The real plan is made from the file.
ModelNeeds estimated_needs(const Shape& shape, std::uint64_t dense_bytes, std::uint64_t expert_bytes) {
  constexpr std::uint64_t kStateHeadBytes = 70'000, kActivationWidths = 16, kExpertsPerUsed = 32;
  ModelNeeds needs{.context_length = shape.context, .residual_bytes = sizeof(float) * shape.width};
  needs.activation_bytes = [row_bytes = kActivationWidths * needs.residual_bytes](int rows) {
    return row_bytes * rows;
  };
  const std::uint64_t dense = dense_bytes / shape.layers, bank = expert_bytes / shape.layers;
  for (int layer = 1; layer <= shape.layers; ++layer) {
    const std::uint64_t page_values = layer % shape.attention_every == 0 ? 2 * shape.kv_width * kPageTokens : 0;
    needs.layers.push_back({.dense_bytes = dense,
                            .expert_bytes = bank,
                            .largest_bank_bytes = bank,
                            .token_dense_bytes = dense,
                            .token_expert_bytes = bank / kExpertsPerUsed,
                            .state_bytes = page_values == 0 ? shape.state_heads * kStateHeadBytes : 0,
                            .kv_page_bytes = 2 * page_values,
                            .int8_kv_page_bytes = page_values / 32 * 34});
  }
  return needs;
}

void add_smaller_models(std::vector<CatalogueEntry>& entries) {
  const auto add = [&](const char* name, const ModelId& id, std::uint64_t bytes, std::uint64_t expert_bytes,
                       const Shape& shape) {
    entries.push_back({.name = name,
                       .id = id,
                       .bytes = bytes,
                       .licence = "Apache-2.0",
                       .needs = estimated_needs(shape, bytes - expert_bytes, expert_bytes),
                       .proposed = true});
  };
  add("qwen3.6-35b-a3b", {"unsloth/Qwen3.6-35B-A3B-MTP-GGUF", "UD-Q4_K_XL"}, 22'854 * kMegabyte, 20'100 * kMegabyte,
      {262144, 40, 4, 2048, 512, 32});
  add("qwen3.5-9b", {"unsloth/Qwen3.5-9B-GGUF", "Q4_K_M"}, 5'681 * kMegabyte, 0, {262144, 32, 4, 4096, 1024, 32});
  add("qwen3.5-4b", {"unsloth/Qwen3.5-4B-MTP-GGUF", "Q4_K_M"}, 2'835 * kMegabyte, 0, {262144, 32, 4, 2560, 1024, 32});
  add("qwen3.5-0.8b", {"ggml-org/Qwen3.5-0.8B-GGUF", "Q8_0"}, 834 * kMegabyte, 0, {262144, 24, 4, 1024, 512, 16});
  add("smollm2", {"HuggingFaceTB/SmolLM2-135M-Instruct"}, 271'169'865, 0, {8192, 30, 1, 576, 192, 0});
}

}  // namespace

std::uint64_t CatalogueEntry::bytes_with_companions() const {
  std::uint64_t all = bytes;
  for (const Companion& companion : companions) all += companion.file.size;
  return all;
}

std::span<const CatalogueEntry> catalogue() {
  static const std::vector<CatalogueEntry> entries = [] {
    std::vector<CatalogueEntry> all;
    add_flash_next(all);
    add_variants(all);
    add_smaller_models(all);
    return all;
  }();
  return entries;
}

const CatalogueEntry* find_in_catalogue(std::string_view name) {
  const std::string wanted = to_lower(name);
  std::string others;
  for (const CatalogueEntry& entry : catalogue()) {
    if (wanted == to_lower(entry.name) || wanted == entry.family()) return &entry;
    if (wanted.starts_with(message("{}:", entry.family()))) others += "\n  " + entry.name;
  }
  if (!others.empty()) fail("the catalogue has no {}, but it has:{}", name, others);
  return nullptr;
}

}  // namespace varve::hub
