#pragma once

// The quantisations of Qwen3.8-Flash-Next that are published, for telling which suit a machine before any is fetched.

#include <cstdint>
#include <span>
#include <string_view>

#include "tiers/model_needs.h"

namespace varve {

struct PublishedFile {
  std::string_view publisher;
  std::string_view quantisation;
  std::uint64_t dense_megabytes;
  std::uint64_t expert_megabytes;

  ModelNeeds needs() const;
};

/// Each publisher's from the smallest to the largest.
std::span<const PublishedFile> published_files();

/// Without a draft layer. The layers are taken to be alike, but that every fourth has attention.
ModelNeeds flash_next_needs(std::uint64_t dense_bytes, std::uint64_t expert_bytes);

}  // namespace varve
