#pragma once

#include <filesystem>
#include <vector>

#include "format/tensor.h"

namespace varve::hugging_face {

/// The tensors of a folder's `model.safetensors`, or of the files that its index lists, under their own names and with
/// the contiguous size first. Fails on any that is not F32, F16 or BF16.
std::vector<Tensor> read_safetensors(const std::filesystem::path& folder);

}  // namespace varve::hugging_face
