#include "tiers/published_files.h"

namespace varve {
namespace {

// Experts are counted from the formats that each file lists. Dense weights are the rest of it, less the n-gram table
// and IQ3_S's 349 MB of header and embeddings. UD-IQ1_S lists no formats, and is given UD-IQ1_M's dense weights.
constexpr PublishedFile kFiles[] = {
    {"ISTA-DASLab", "Q2_0", 3301, 33974},    {"ISTA-DASLab", "IQ2_XS", 3422, 35455},
    {"ISTA-DASLab", "IQ3_XXS", 3778, 42913}, {"ISTA-DASLab", "IQ3_S", 4176, 50292},
    {"unsloth", "UD-IQ1_S", 4034, 33185},    {"unsloth", "UD-IQ1_M", 4034, 34813},
    {"unsloth", "UD-Q2_0", 4034, 37356},     {"unsloth", "UD-IQ2_XS", 4388, 42284},
    {"unsloth", "UD-Q2_K_XL", 4388, 46032},  {"unsloth", "UD-IQ3_XXS", 4174, 50292},
    {"unsloth", "UD-Q3_K_XL", 4127, 56177},  {"unsloth", "UD-IQ4_XS", 4127, 60385},
    {"unsloth", "UD-Q4_K_XL", 5157, 77018},  {"unsloth", "UD-Q5_K_XL", 5157, 98370},
    {"unsloth", "UD-Q6_K_XL", 5157, 109249}, {"unsloth", "Q8_0", 5119, 128346},
    {"unsloth", "BF16", 9659, 241592},
};

}  // namespace

ModelNeeds PublishedFile::needs() const {
  constexpr std::uint64_t kMegabyte = 1'000'000;
  return flash_next_needs(dense_megabytes * kMegabyte, expert_megabytes * kMegabyte);
}

std::span<const PublishedFile> published_files() { return kFiles; }

ModelNeeds flash_next_needs(std::uint64_t dense_bytes, std::uint64_t expert_bytes) {
  constexpr int kLayers = 48, kAttentionLayers = 12, kExperts = 512, kUsed = 10;
  constexpr std::uint64_t kStateBytes = 118'056'960, kPageBytes = 1'622'016, kInt8PageBytes = 884'736;
  constexpr std::uint64_t kRowActivationBytes = 163'000;
  ModelNeeds model{
      .context_length = 262144, .selected_tokens = 2048, .residual_bytes = 40'960, .activation_bytes = [](int rows) {
        return kRowActivationBytes * rows;
      }};
  const std::uint64_t bank_bytes = expert_bytes / kLayers;
  for (int layer = 0; layer < kLayers; ++layer) {
    const bool attends = layer % 4 == 3;
    model.layers.push_back({.dense_bytes = dense_bytes / kLayers,
                            .expert_bytes = bank_bytes,
                            .largest_bank_bytes = bank_bytes / 10 * 13,  // where formats are mixed
                            .token_dense_bytes = dense_bytes / kLayers,
                            .token_expert_bytes = bank_bytes / kExperts * kUsed,
                            .state_bytes = attends ? 0 : kStateBytes / (kLayers - kAttentionLayers),
                            .kv_page_bytes = attends ? kPageBytes / kAttentionLayers : 0,
                            .int8_kv_page_bytes = attends ? kInt8PageBytes / kAttentionLayers : 0});
  }
  return model;
}

}  // namespace varve
