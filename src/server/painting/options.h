#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "platform/child_process.h"

namespace varve::painting {

/// What becomes of the language model while an image is made.
enum class GpuPolicy { kAuto, kKeep, kUnload };

/// The user's stable-diffusion.cpp, and what clients may ask of it.
struct Options {
  Program program;
  std::string diffusion_model, vae, llm;
  std::string name = "qwen-image-2.1-turbo";

  int card = 0;  // that it runs on
  GpuPolicy policy = GpuPolicy::kAuto;
  std::optional<std::uint64_t> need_bytes;  // of VRAM, in place of the estimate
  bool reloads_at_once = false;             // else at the next request

  int most_images = 4;
  int longest_side = 2048;
  std::chrono::duration<double> timeout{3600};
  std::string folder;
  int kept_files = 64;
};

}  // namespace varve::painting
