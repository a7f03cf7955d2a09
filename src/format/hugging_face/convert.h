#pragma once

#include <filesystem>
#include <vector>

#include "format/metadata.h"
#include "format/tensor.h"

// The three parts of presenting a folder as GGUF, in the order in which they run.

namespace varve::hugging_face {

/// Sets the architecture, its sizes and the suggested sampling, from config.json and generation_config.json.
void convert_config(const std::filesystem::path& folder, Metadata& metadata);

/// The text model's tensors under their GGUF names. Fails on a tensor that it does not know.
std::vector<Tensor> convert_tensors(const std::vector<Tensor>& stored, const Metadata& metadata);

/// Sets the `tokenizer.*` keys. The list of tokens is padded to `size`, the embedding's rows.
void convert_tokenizer(const std::filesystem::path& folder, std::int64_t size, Metadata& metadata);

}  // namespace varve::hugging_face
