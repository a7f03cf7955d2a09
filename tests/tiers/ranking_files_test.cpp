#include "tiers/ranking_files.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "platform/file.h"
#include "support/files.h"
#include "support/gguf_writer.h"
#include "support/system.h"

namespace varve {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

class RankingFiles : public ::testing::Test {
 protected:
  template <class Read>
  std::string refusal_of(const std::string& bytes, Read read) {
    try {
      read(testing::write_bytes(path, bytes));
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(path.string()), std::string::npos) << error.what();
      return error.what();
    }
    return "";
  }

  testing::TemporaryFolder folder;
  fs::path path = folder / "ranking";
  const ExpertOrder order = {{1, 2}, {0, 0}, {1, 0}};
};

TEST(Fingerprint, IsFnv1a) {
  const std::uint8_t foobar[] = {'f', 'o', 'o', 'b', 'a', 'r'};
  EXPECT_EQ(fingerprint(foobar), 0x85944171f73967e8U);
}

TEST_F(RankingFiles, ComeBackAsWrittenAndArePrivate) {
  path = folder / "new/folder/ranking";
  write_ranking(path, 7, {{5, 5}});
  write_ranking(path, 7, order);
  EXPECT_EQ(read_ranking(path, 7), order);
  EXPECT_TRUE(testing::is_private(path));
  EXPECT_EQ(std::distance(fs::directory_iterator(path.parent_path()), {}), 1);
  EXPECT_THROW(read_ranking(path, 8), Error);
}

TEST_F(RankingFiles, LeaveNothingBehindIfTheyCannotBeWritten) {
  fs::create_directories(path / "in-the-way");
  EXPECT_THROW(write_ranking(path, 7, order), Error);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST_F(RankingFiles, AreRefusedWhereverTheyAreCutOrChanged) {
  write_ranking(path, 7, order);
  const std::string whole = read_file(path);
  const auto read = [](const fs::path& file) { read_ranking(file, 7); };
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    EXPECT_NE(refusal_of(changed, read), "") << at;
    EXPECT_NE(refusal_of(whole.substr(0, at), read), "") << at;
  }
}

TEST_F(RankingFiles, OfStrataAreReadAndChecked) {
  const std::string header = "STRP\1\0\0\0\2\0\0\0\3\0\0\0\6\0\0\0\3\0\0\0"s;  // 2 layers of 3, and 3 ranked
  const std::string pairs = "\1\0\2\0\0\0\0\0\1\0\0\0"s;
  const std::string ranks = "\1\0\0\0"s + std::string(8, '\xff') + "\2\0\0\0\xff\xff\xff\xff\0\0\0\0"s;
  EXPECT_EQ(read_strata_profile(testing::write_bytes(path, header + pairs + ranks), 2, 3), order);

  const auto read = [](const fs::path& file) { read_strata_profile(file, 2, 3); };
  EXPECT_TRUE(refusal_of("GGUF" + pairs + ranks, read).ends_with("is not Strata's expert-profile.bin"));
  EXPECT_NE(refusal_of(header + pairs.substr(4), read).find("cut short"), std::string::npos);
  EXPECT_TRUE(refusal_of(header + "\2\0\0\0"s + pairs, read).ends_with("it ranks expert 0 of layer 2"));
  const auto read_for_another = [](const fs::path& file) { read_strata_profile(file, 48, 512); };
  EXPECT_TRUE(refusal_of(header + pairs, read_for_another).ends_with("this model has 48 of 512"));
}

}  // namespace
}  // namespace varve
