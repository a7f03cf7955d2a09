#include "format/refusal.h"
#include "support/files.h"
#include "support/gguf_writer.h"
#include "support/system.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;

/// Three shards, of which the first holds no tensor.
class GgufSet : public ::testing::Test {
 protected:
  GgufSet() {
    for (int index = 0; index < 3; ++index) {
      shards_[index].keys = {{"split.no", index}, {"split.count", 3}, {"split.tensors.count", 2}};
    }
    shards_[0].keys["general.name"] = "set";
    shards_[1].add_floats("b", {2}, {1, 2});
    shards_[2].add_floats("a", {1}, {3});
    write();
  }

  fs::path path(int number) const { return folder_ / message("my model-{:05}-of-00003.gguf", number); }
  void write() const {
    for (int index = 0; index < 3; ++index) shards_[index].write(path(index + 1));
  }

  TemporaryFolder folder_;
  GgufWriter shards_[3];
};

TEST_F(GgufSet, IsFoundFromAnyShardOrItsFolder) {
  for (const char* companion : {"mmproj-F16.gguf", "mtp-model.gguf", "._model.gguf", "config.json"}) {
    write_bytes(folder_ / companion, "x");
  }
  for (const fs::path& given : {path(1), path(2), path(3), folder_.path()}) {
    const ModelFile model = ModelFile::open(given);
    EXPECT_EQ(model.path(), path(1));
    EXPECT_EQ(model.metadata().text("general.name"), "set");
    EXPECT_EQ(model.tensor("a").path(), path(3));
    EXPECT_EQ(model.size_bytes(), 12);
  }
}

TEST_F(GgufSet, IsFoundThroughTheLinksOfADownloadCache) {
  if (!kMakesLinks) GTEST_SKIP() << "no link can be made";
  const TemporaryFolder blobs;
  for (int number = 1; number <= 3; ++number) {
    fs::rename(path(number), blobs / std::to_string(number));
    fs::create_symlink(blobs / std::to_string(number), path(number));
  }
  EXPECT_EQ(ModelFile::open(path(2)).tensors().size(), 2);
}

TEST_F(GgufSet, NamesAMissingShard) {
  fs::remove(path(3));
  EXPECT_TRUE(refused(path(1), {"00003-of-00003.gguf is missing"}));
  fs::remove(path(1));
  EXPECT_TRUE(refused(folder_.path(), {"00001-of-00003.gguf is missing"}));
}

TEST_F(GgufSet, RefusesRenamedShards) {
  EXPECT_TRUE(refused(shards_[0].write(folder_ / "model.gguf"), {"is shard 1 of 3", "published names"}));
  shards_[2].write(path(2));
  EXPECT_TRUE(refused(path(1), {"is shard 3 of 3", "makes it 2 of 3"}));
}

TEST_F(GgufSet, RefusesShardsOfAnotherRelease) {
  shards_[2].tensors = shards_[1].tensors;
  write();
  EXPECT_TRUE(refused(path(1), {"'b' is in both", "00002-of", "00003-of"}));
  shards_[2].add_floats("c", {1}, {0});
  write();
  EXPECT_TRUE(refused(path(1), {"a set of 2 tensors", "hold 3"}));
}

TEST_F(GgufSet, AFolderMustHoldExactlyOneModel) {
  write_bytes(folder_ / "other.gguf", "x");
  EXPECT_TRUE(refused(folder_.path(), {"holds 2 models", "other.gguf", "00001-of-00003"}));
  EXPECT_TRUE(refused(TemporaryFolder().path(), {"neither a GGUF model nor a config.json"}));
}

TEST(PublishedSet, HasTheTableInItsSecondShard) {
  const auto second = external_fixture("tiny-qwen4exp/tiny-qwen4exp-F16-00002-of-00002.gguf");
  if (!second) GTEST_SKIP();
  const ModelFile model = ModelFile::open(*second);
  const Tensor& table = model.tensor("per_layer_token_embd.weight");
  EXPECT_EQ(table.shape(), (Shape{32, 1920}));
  EXPECT_EQ(table.path(), *second);
  EXPECT_EQ(table.place().value().offset, 192);
}

}  // namespace
}  // namespace varve::testing
