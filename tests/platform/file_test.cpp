#include "platform/file.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "platform/dynamic_library.h"
#include "platform/pages.h"
#include "support/files.h"
#include "support/system.h"

namespace varve {
namespace {

template <class Action>
bool fails_saying(const Action& action, const std::string& words) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
  return false;
}

TEST(File, ReadsPastFourGibibytes) {
  const testing::TemporaryFolder folder;
  constexpr std::uint64_t kOffset = std::uint64_t{5} << 30;
  std::ofstream(folder / "sparse").seekp(kOffset) << "abc";

  const File file(folder / "sparse");
  std::array<std::uint8_t, 3> bytes{};
  file.read(kOffset - 1, bytes);
  EXPECT_EQ(file.size(), kOffset + 3);
  EXPECT_EQ(bytes, (std::array<std::uint8_t, 3>{0, 'a', 'b'}));
  EXPECT_TRUE(fails_saying([&] { file.read(kOffset + 1, bytes); }, "sparse is cut short"));
}

TEST(File, ErrorsNameThePathAndTheReason) {
  const testing::TemporaryFolder folder;
  EXPECT_TRUE(fails_saying([&] { File(folder / "absent"); }, "absent: No such file"));
  EXPECT_TRUE(fails_saying([&] { File{folder.path()}; }, "it is a folder"));
}

TEST(File, FetchingAheadTakesAnyRange) {
  const testing::TemporaryFolder folder;
  replace_file(folder / "text", std::string(70'000, '\n') + "end");
  const File file(folder / "text");
  for (const std::uint64_t offset : {0, 69'999, 70'003, 1 << 30}) file.prefetch(offset, 100);
  std::array<std::uint8_t, 2> bytes{};
  file.read(69'999, bytes);
  EXPECT_EQ(bytes, (std::array<std::uint8_t, 2>{'\n', 'e'}));
}

TEST(ReplaceFile, LeavesOnePrivateFileUnderAnyName) {
  const testing::TemporaryFolder folder;
  const std::filesystem::path path = folder / "Zoë 王" / "🙂.txt";
  replace_file(path, "the old and longer");
  replace_file(path, "new\n\x1a\r\n");
  EXPECT_EQ(read_file(path), "new\n\x1a\r\n");
  EXPECT_TRUE(testing::is_private(path));
  std::ofstream(folder / "ordinary") << "";
  std::filesystem::permissions(folder / "ordinary", std::filesystem::perms::all);
  EXPECT_FALSE(testing::is_private(folder / "ordinary"));

  EXPECT_TRUE(fails_saying([&] { replace_file(path.parent_path(), "over a folder"); }, "cannot write"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}), 1);
}

TEST(MappedFile, OutlivesItsFileAndMayBeEmpty) {
  const testing::TemporaryFolder folder;
  std::ofstream(folder / "word") << "varve";
  std::ofstream(folder / "empty") << "";

  const MappedFile word{File(folder / "word")};
  EXPECT_EQ(std::string(word.bytes().begin(), word.bytes().end()), "varve");
  EXPECT_TRUE(MappedFile(File(folder / "empty")).bytes().empty());
  EXPECT_EQ(read_file(folder / "word"), "varve");
}

TEST(Pages, AreAlignedZeroedAndMovable) {
  Pages first(kHugePageBytes + 1);
  const Pages pages = std::move(first);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(pages.data()) % kHugePageBytes, 0U);
  EXPECT_EQ(std::ranges::count(pages.bytes(), 0), kHugePageBytes + 1);
}

TEST(Pages, TooManyIsAnError) {
  EXPECT_TRUE(fails_saying([] { Pages(std::size_t{1} << 60); }, "cannot allocate"));
  EXPECT_TRUE(fails_saying([] { Pages(SIZE_MAX); }, "cannot allocate"));
}

TEST(DynamicLibrary, FindsFunctionsOrSaysWhatIsMissing) {
#ifdef _WIN32
  const std::string name = "ucrtbase.dll";
#else
  const std::string name = "libm.so.6";
#endif
  const DynamicLibrary maths(name);
  EXPECT_EQ(maths.function<double(double)>("floor")(2.5), 2.0);
  EXPECT_TRUE(fails_saying([&] { maths.function<void()>("no_such"); }, name + " has no function no_such"));
  EXPECT_TRUE(fails_saying([] { DynamicLibrary("libabsent.so"); }, "libabsent.so"));
}

}  // namespace
}  // namespace varve
