#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "format/metadata.h"
#include "format/tensor.h"

namespace varve {

/// A model on disk, in whichever form it was published, presented as one GGUF file. Opening reads only headers.
///
/// A Hugging Face folder appears as its conversion to GGUF would: the same keys, tensor names and values, without the
/// vision encoder and the draft layer. Its end tokens are all listed in `tokenizer.ggml.eos_token_ids`. As in every
/// `llama` GGUF, a head's query and key rows are then interleaved, so that rows 2i and 2i + 1 rotate together.
class ModelFile {
 public:
  /// `path` is any shard of a GGUF, a folder with one GGUF model in it, or a Hugging Face safetensors folder. Fails if
  /// a file is missing, cut short, foreign or from another set, or if a tensor's format is not one of `WeightType`.
  static ModelFile open(const std::filesystem::path& path);

  ModelFile(std::filesystem::path path, Metadata metadata, std::vector<Tensor> tensors);

  /// The first shard, or the Hugging Face folder.
  const std::filesystem::path& path() const { return path_; }
  const Metadata& metadata() const { return metadata_; }
  /// In order of name.
  const std::vector<Tensor>& tensors() const { return tensors_; }
  /// Null if there is none.
  const Tensor* find(std::string_view name) const;
  /// Fails if there is none.
  const Tensor& tensor(std::string_view name) const;
  /// Of all the tensors.
  std::uint64_t size_bytes() const;

 private:
  std::filesystem::path path_;
  Metadata metadata_;
  std::vector<Tensor> tensors_;
};

}  // namespace varve
