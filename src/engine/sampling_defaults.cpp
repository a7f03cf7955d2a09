#include "engine/sampling_defaults.h"

#include <algorithm>
#include <limits>
#include <random>
#include <string>

#include "format/metadata.h"

namespace varve {
namespace {

constexpr float kAdvisedPresencePenalty = 1.5F;

Sampling makers_advice(ReplyKind kind) {
  if (kind == ReplyKind::kChat) return {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F};
  if (kind == ReplyKind::kThinkingChat) return {.temperature = 1, .top_k = 20, .top_p = 0.95F};
  return {};
}

}  // namespace

Sampling default_sampling(const Metadata& metadata, ReplyKind kind) {
  Sampling sampling = makers_advice(kind);
  const std::string architecture = metadata.text_or("general.architecture", "");
  if (kind == ReplyKind::kChat && architecture.starts_with("qwen")) {
    sampling.presence_penalty = kAdvisedPresencePenalty;
    return sampling;
  }
  // The later dense models share Qwen3.5's architecture, and need no penalty while they think.
  const bool qwen35 = architecture == "qwen35" && metadata.text_or("general.name", "").find("3.5") != std::string::npos;
  if (kind == ReplyKind::kThinkingChat && (qwen35 || architecture == "qwen35moe")) {
    sampling.presence_penalty = kAdvisedPresencePenalty;
  }
  const auto read = [&]<class T>(T& setting, const std::string& key, double least, double most) {
    setting = static_cast<T>(std::clamp(metadata.number_or("general.sampling." + key, setting), least, most));
  };
  read(sampling.temperature, "temp", 0, 2);
  read(sampling.top_k, "top_k", 0, std::numeric_limits<int>::max());
  read(sampling.top_p, "top_p", 0, 1);
  read(sampling.min_p, "min_p", 0, 1);
  read(sampling.repetition_penalty, "penalty_repeat", 0.01, 10);
  return sampling;
}

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

}  // namespace varve
