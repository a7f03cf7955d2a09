#include "format/gguf.h"

#include <algorithm>
#include <fstream>

#include "format/refusal.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

using Integers = std::vector<std::int64_t>;

class Gguf : public ::testing::Test {
 protected:
  Gguf() {
    writer_.keys = {{"count", 7}, {"words", std::vector<std::string>{"one", "two"}}};
    writer_.add_floats("first", {4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
    writer_.add_floats("second", {2}, {9, 10});
  }

  std::filesystem::path file_of(std::string_view bytes) const { return write_bytes(folder_ / "model.gguf", bytes); }

  /// The file, with `value` written `skip` bytes after the end of `landmark`.
  template <class T>
  std::filesystem::path patched(std::string_view landmark, std::size_t skip, T value) const {
    std::string bytes = writer_.serialise();
    std::memcpy(&bytes[bytes.find(landmark) + landmark.size() + skip], &value, sizeof value);
    return file_of(bytes);
  }

  TemporaryFolder folder_;
  GgufWriter writer_;
};

TEST(GgufFixture, HasTheValuesItWasWrittenWith) {
  const ModelFile model = ModelFile::open(fixture("tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf"));
  const Metadata& metadata = model.metadata();
  EXPECT_EQ(metadata.text("general.architecture"), "qwen4exp");
  EXPECT_EQ(metadata.integer("qwen4exp.embedding_length"), 256);
  EXPECT_FLOAT_EQ(metadata.number("qwen4exp.attention.layer_norm_rms_epsilon"), 1e-6F);
  EXPECT_EQ(metadata.integers("qwen4exp.rope.dimension_sections"), (Integers{11, 11, 10, 0}));
  EXPECT_EQ(metadata.texts("tokenizer.ggml.tokens").at(368), "<|im_end|>");
  EXPECT_EQ(model.tensor("blk.0.ffn_down_exps.weight").shape(), (Shape{64, 256, 16}));
  EXPECT_EQ(model.tensor("blk.0.ffn_down_exps.weight").size_bytes(), 64 * 256 * 16 / 32 * 18);
  EXPECT_EQ(model.find("absent"), nullptr);
  EXPECT_EQ(GgufFile(fixture("tiny-qwen4exp/golden-text.gguf")).values<std::int32_t>("prompt").at(61), 368);
}

TEST(GgufFixture, FormatsWeCannotRunAreListedButRefusedAsAModel) {
  const GgufFile file(fixture("quant-blocks.gguf"));
  EXPECT_EQ(file.entries().size(), 48);
  for (const GgufEntry& entry : file.entries()) EXPECT_GT(entry.size_bytes, 0) << entry.name;
  EXPECT_TRUE(refused(fixture("tiny-qwen35/golden-text.gguf"), {"golden-text.gguf", "I32"}));
}

TEST_F(Gguf, NamesATensorOfAnUnsupportedFormat) {
  writer_.tensors["third"] = {40, {64}, std::vector<std::uint8_t>(36)};
  EXPECT_EQ(GgufFile(writer_.write(folder_ / "a.gguf")).bytes("third").size(), 36);
  EXPECT_TRUE(refused(folder_ / "a.gguf", {"a.gguf", "'third'", "NVFP4"}));
  writer_.tensors["third"].type_id = 999;
  EXPECT_TRUE(refused(writer_.write(folder_ / "b.gguf"), {"'third'", "999"}));
}

TEST_F(Gguf, ATensorOutlivesItsModel) {
  const Tensor tensor = ModelFile::open(file_of(writer_.serialise())).tensor("first");
  float values[2] = {};
  tensor.read(12, {reinterpret_cast<std::uint8_t*>(values), sizeof values});
  EXPECT_EQ(values[0], 4);
  EXPECT_EQ(values[1], 5);
  EXPECT_TRUE(std::ranges::equal(tensor.bytes(), writer_.tensors["first"].bytes));
}

TEST_F(Gguf, ReadsPastFourGibibytes) {
  constexpr std::int64_t kRows = std::int64_t{1} << 29;
  writer_.tensors.clear();
  writer_.add_floats("table", {4, kRows}, {});
  const std::filesystem::path path = file_of(writer_.serialise());
  const std::uint64_t start = std::filesystem::file_size(path);
  std::filesystem::resize_file(path, start + 16 * kRows - 4);  // a hole
  std::ofstream(path, std::ios::binary | std::ios::app) << "last";
  std::vector<std::uint8_t> end(4);
  ModelFile::open(path).tensor("table").read(16 * kRows - 4, end);
  EXPECT_EQ(std::string(end.begin(), end.end()), "last");
}

TEST_F(Gguf, MetadataErrorsNameFileAndKey) {
  const Metadata metadata = GgufFile(file_of(writer_.serialise())).metadata();
  EXPECT_EQ(metadata.number("count"), 7);
  EXPECT_EQ(metadata.integer_or("absent", 3), 3);
  EXPECT_EQ(metadata.integer_within("count", 7, 7), 7);
  EXPECT_TRUE(fails([&] { metadata.integer("absent"); }, {"model.gguf", "'absent'"}));
  EXPECT_TRUE(fails([&] { metadata.text_or("count", ""); }, {"'count' holds an integer", "a string"}));
  EXPECT_TRUE(fails([&] { metadata.integer_within("count", 1, 6); }, {"'count' is 7", "1 to 6"}));
}

TEST_F(Gguf, EveryTruncationIsRefused) {
  const std::string bytes = writer_.serialise();
  for (std::size_t size = 4; size < bytes.size(); ++size) {
    ASSERT_TRUE(refused(file_of(bytes.substr(0, size)), {"model.gguf is cut short", std::to_string(size)}));
  }
  EXPECT_TRUE(refused(folder_ / "model.gguf", {"needs " + std::to_string(bytes.size())}));
}

TEST_F(Gguf, ADamagedByteIsRefusedOrLeavesTensorsInsideTheFile) {
  const std::string good = writer_.serialise();
  for (std::size_t at = 0; at < good.size(); ++at) {
    for (const char value : {'\x00', '\x7f', '\xff'}) {
      std::string bytes = good;
      bytes[at] = value;
      try {
        const GgufFile file(file_of(bytes));
        for (const GgufEntry& entry : file.entries()) ASSERT_LE(entry.offset + entry.size_bytes, bytes.size()) << at;
      } catch (const Error& error) {
        ASSERT_NE(std::string_view(error.what()).find("model.gguf"), std::string_view::npos) << at;
      }
    }
  }
}

TEST_F(Gguf, ImpossibleHeadersAreRefused) {
  constexpr std::uint64_t kHuge = std::uint64_t{1} << 62;
  EXPECT_TRUE(refused(patched("GGUF", 4, kHuge), {"claims 4611686018427387904 tensors"}));
  EXPECT_TRUE(refused(patched("words", 8, kHuge), {"items in a list"}));
  EXPECT_TRUE(refused(patched("one", 0, ~std::uint64_t{0}), {"runs past the limit"}));
  EXPECT_TRUE(refused(patched("count", 0, 13), {"'count'", "type 13"}));
  EXPECT_TRUE(refused(patched("first", 0, 5), {"'first' has 5 dimensions"}));
  EXPECT_TRUE(refused(patched("first", 4, kHuge), {"'first' cannot have the shape"}));
  EXPECT_TRUE(refused(patched("first", 20, WeightType::Q4_0), {"'first' cannot have the shape [4, 2]"}));
  EXPECT_TRUE(refused(patched("second", 16, 0), {"overlaps"}));
  EXPECT_TRUE(refused(patched("second", 16, 36), {"'second' cannot be at offset 36"}));
  writer_.keys["general.alignment"] = 0;
  EXPECT_TRUE(refused(file_of(writer_.serialise()), {"general.alignment is 0"}));
}

TEST_F(Gguf, ForeignFilesAreRecognised) {
  EXPECT_TRUE(refused(folder_ / "absent.gguf", {"absent.gguf does not exist"}));
  EXPECT_TRUE(refused(file_of(""), {"is empty"}));
  EXPECT_TRUE(refused(file_of("version https://git-lfs.github.com/spec/v1\n"), {"git lfs pull"}));
  EXPECT_TRUE(refused(file_of("\n<!DOCTYPE html><html>"), {"web page"}));
  EXPECT_TRUE(refused(file_of("PK\3\4 an archive"), {"not a GGUF file"}));
  EXPECT_TRUE(refused(patched("GGUF", 0, 1), {"version 1", "version 3"}));
  EXPECT_TRUE(refused(write_bytes(folder_ / "model.safetensors", "x"), {"Give the folder"}));
}

}  // namespace
}  // namespace varve::testing
