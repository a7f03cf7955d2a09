// A GGUF file is refused with its name, or all its tensors lie inside it and its tokenizer works.

#include <algorithm>

#include "base/error.h"
#include "format/gguf.h"
#include "format/model_file.h"
#include "fuzz/fuzz_target.h"
#include "support/files.h"
#include "support/gguf_writer.h"
#include "text/tokenizer.h"

namespace varve::testing {
namespace {

void check_entries(const GgufFile& file, std::size_t file_bytes) {
  for (const GgufEntry& entry : file.entries()) {
    require(entry.offset <= file_bytes && entry.size_bytes <= file_bytes - entry.offset, "a tensor lies in its file");
    require(file.find(entry.name) == &entry, "a tensor is found by its name");
  }
}

void check_tensors(const ModelFile& model) {
  for (const Tensor& tensor : model.tensors()) {
    std::vector<std::uint8_t> copy(tensor.size_bytes());
    tensor.read(0, copy);
    require(std::ranges::equal(copy, tensor.bytes()), "a tensor reads as it is mapped");
  }
}

void check_tokenizer(const Tokenizer& tokenizer) {
  const Tokens tokens = tokenizer.encode("It's 12 o'clock in the\n  h\xc3\xa9ll<|im_end|>");
  for (const TokenId token : tokens) require(token >= 0 && token < tokenizer.size(), "a token is in the vocabulary");
  tokenizer.decode(tokens);
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  GgufWriter small;
  small.keys = {{"general.alignment", 32},
                {"ratio", 0.5},
                {"sizes", std::vector<std::int64_t>{1, 2}},
                {"words", std::vector<std::string>{"one", "two"}}};
  small.add_floats("first", {4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  small.tensors["second"] = {static_cast<std::uint32_t>(WeightType::Q4_0), {32, 1, 2}, std::vector<std::uint8_t>(36)};

  GgufWriter shard = small;
  shard.keys.insert({{"split.no", 0}, {"split.count", 1}, {"split.tensors.count", 2}});

  GgufWriter vocabulary = small;
  vocabulary.keys = GgufFile(fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).metadata().entries();
  vocabulary.keys.erase("tokenizer.chat_template");
  return {small.serialise(), shard.serialise(), vocabulary.serialise()};
}

void fuzz_one(std::string_view input) {
  static const TemporaryFolder folder;
  const std::filesystem::path path = folder / "model.gguf";
  std::filesystem::remove(path);  // some file systems flush a file that is cut to nothing and written again
  try {
    check_entries(GgufFile(write_bytes(path, input)), input.size());
    const ModelFile model = ModelFile::open(path);
    check_tensors(model);
    check_tokenizer(Tokenizer(model.metadata()));
  } catch (const Error& error) {
    require(std::string_view(error.what()).find("model.gguf") != std::string_view::npos, error.what());
  }
}

}  // namespace varve::testing
