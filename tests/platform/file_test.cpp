#include "platform/file.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "platform/dynamic_library.h"
#include "platform/pages.h"
#include "support/files.h"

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
  const DynamicLibrary maths("libm.so.6");
  EXPECT_EQ(maths.function<double(double)>("floor")(2.5), 2.0);
  EXPECT_TRUE(fails_saying([&] { maths.function<void()>("no_such"); }, "libm.so.6 has no function no_such"));
  EXPECT_TRUE(fails_saying([] { DynamicLibrary("libabsent.so"); }, "libabsent.so"));
}

}  // namespace
}  // namespace varve
