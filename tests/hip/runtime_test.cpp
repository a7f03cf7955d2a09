#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "engine/devices.h"
#include "gpu/vendors/hip_api.h"
#include "gpu/vendors/hip_library.h"
#include "platform/file.h"
#include "stub_runtime.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class HipCards : public OnStubRuntime {
 protected:
  void have(const StubCard& first, const StubCard& second) {
    stub_.card_count = 2;
    stub_.cards = {first, second};
  }
};

TEST_F(HipCards, AreDescribed) {
  stub_.cards[0] = {"Radeon AI PRO R9700", "gfx1201:xnack-", false, 32768};
  const gpu::CardInfo card = gpu::list_cards(lib_dirs_).at(0);
  EXPECT_EQ(card.name, "Radeon AI PRO R9700");
  EXPECT_EQ(card.architecture, "gfx1201");
  EXPECT_EQ(card.total_bytes, std::size_t{32} << 30);
  EXPECT_EQ(card.max_shared_bytes, 65536);
  EXPECT_EQ(card.pci_address, "ffff:00:00.0");
  EXPECT_FALSE(card.overlaps_launches);
}

TEST_F(HipCards, AnIntegratedGpuIsPassedOverInEitherOrder) {
  const StubCard discrete{"Radeon RX 9070", "gfx1201", false, 16384};
  for (const char* target : {"gfx1036", "gfx1100"}) {  // the second as HSA_OVERRIDE_GFX_VERSION would have it
    const StubCard integrated{"Radeon Graphics", target, true, 15360};
    for (const bool first : {false, true}) {
      first ? have(integrated, discrete) : have(discrete, integrated);
      EXPECT_THAT(log_of([&] {
                    EXPECT_THAT(find_cards({.lib_dirs = lib_dirs_}).cards,
                                ElementsAre(Field(&gpu::CardInfo::name, discrete.name)));
                  }),
                  AllOf(HasSubstr("the Radeon Graphics is left out: it is an integrated GPU"),
                        HasSubstr("loaded HIP 7.1.25424, from " + file_.string())));
      EXPECT_EQ(gpu::open_driver(0, lib_dirs_)->free_bytes(), std::size_t{16} << 30);
    }
  }
}

TEST_F(HipCards, AnUnsupportedOneIsNamedWithTheSupportedArchitectures) {
  stub_.cards[0] = {"Radeon RX 6800", "gfx1030"};
  EXPECT_THAT([&] { gpu::open_driver(0, lib_dirs_); },
              ThrowsMessage<Error>(AllOf(HasSubstr("Radeon RX 6800"),
                                         HasSubstr("no kernels for gfx1030 (it has gfx1100, gfx1201)"),
                                         HasSubstr("gfx1100 to gfx1102, gfx1200 and gfx1201"))));
}

TEST_F(HipCards, WithNoneTheUsualCauseIsNamed) {
  stub_.card_count = 0;
  EXPECT_THAT(gpu::list_cards(lib_dirs_).problem, HasSubstr("/dev/kfd"));
}

TEST_F(HipCards, TwoServeAnyThreadInTurn) {
  have({}, {.target = "gfx1201"});
  const std::unique_ptr<gpu::Driver> cards[] = {gpu::open_driver(0, lib_dirs_), gpu::open_driver(1, lib_dirs_)};
  const gpu::Stream streams[] = {cards[0]->create_stream(), cards[1]->create_stream()};
  std::uint8_t* memories[] = {cards[0]->allocate(4), cards[1]->allocate(4)};
  std::vector<std::uint8_t> bytes{1, 2, 3, 4};
  std::thread([&] {
    for (const int i : {1, 0}) {
      cards[i]->copy(memories[i], bytes.data(), 4, streams[i]);
      cards[i]->zero(memories[i] + i, 1, streams[i]);
      cards[i]->copy(bytes.data(), memories[i], 4, streams[i]);
    }
  }).join();
  EXPECT_THAT(bytes, ElementsAre(0, 0, 3, 4));
}

TEST_F(HipCards, NeverReadPinnedMemoryThatHasAnotherAddressThere) {
  std::vector<std::uint8_t> memory(4096);
  const std::unique_ptr<gpu::Driver> before = gpu::open_driver(0, lib_dirs_);
  EXPECT_TRUE(before->info().reads_pinned);
  stub_.moves_pinned = true;
  EXPECT_FALSE(before->pin(memory));
  const std::unique_ptr<gpu::Driver> after = gpu::open_driver(0, lib_dirs_);
  EXPECT_FALSE(after->info().reads_pinned);
  EXPECT_TRUE(after->pin(memory)) << "copies are still faster for it";
}

class HipLibrary : public OnStubRuntime {
 protected:
  /// The stub's name with another version.
  fs::path name_for(char version) const {
    std::string name = file_.filename().string();
    name[name.rfind('7')] = version;
    return name;
  }

  fs::path copy_to(const fs::path& folder, char version) const {
    fs::create_directories(folder);
    fs::copy_file(file_, folder / name_for(version));
    return fs::canonical(folder / name_for(version));
  }

  static fs::path loaded_from(const std::vector<std::string>& lib_dirs) {
    return gpu::hip::load_library(lib_dirs).file_of("hipInit");
  }
};

TEST_F(HipLibrary, IsTheNewestThatWorksInTheFirstFolderThatHasOne) {
  const fs::path old = folder_ / "old", mixed = folder_ / "with a space";
  copy_to(old, '5');
  copy_to(mixed, '6');
  const fs::path wanted = copy_to(mixed, '8');
  replace_file(mixed / name_for('9'), "not a library");
  EXPECT_EQ(loaded_from({old.string(), mixed.string(), lib_dirs_[0]}), wanted);
}

TEST_F(HipLibrary, IsRefusedIfItIsOld) {
  stub_.version = 50731921;
  EXPECT_THAT([&] { gpu::hip::Api(DynamicLibrary(file_.string())); },
              ThrowsMessage<Error>(HasSubstr("is HIP 5.7.31921, and version 6 or later is needed")));
}

TEST_F(HipLibrary, IsNeverJoinedByASecond) {
  gpu::list_cards(lib_dirs_);
  const std::vector<std::string> other{copy_to(folder_.path(), '8').parent_path().string()};
  EXPECT_THAT(gpu::list_cards(other).libraries, Contains(HasSubstr(file_.string())));
}

#if !defined(_WIN32)  // whose search finds any library of that name that is loaded already

/// For a computer that has no runtime of its own.
class MissingHipLibrary : public HipLibrary {
 protected:
  void SetUp() override {
    HipLibrary::SetUp();
    try {
      GTEST_SKIP() << "this computer has " << loaded_from({});
    } catch (const Error& error) {
      complaint_ = error.what();
    }
  }

  std::string complaint_;
};

TEST_F(MissingHipLibrary, SaysWhatToInstall) {
  EXPECT_THAT(complaint_, AllOf(HasSubstr("HIP 6 or later"), HasSubstr("hip-runtime-amd"), HasSubstr("--lib-dir")));
  const std::string folder = folder_.path().string();
  EXPECT_THAT([&] { loaded_from({folder}); }, ThrowsMessage<Error>(HasSubstr(folder + " has none")));
  replace_file(folder_.path() / name_for('6'), "not a library");
  EXPECT_THAT([&] { loaded_from({folder}); }, ThrowsMessage<Error>(HasSubstr("cannot load " + folder)));
}

TEST_F(MissingHipLibrary, IsFoundInAWheel) {
  const fs::path wanted = copy_to(folder_ / "lib/python3.12/site-packages/_rocm_sdk_core/lib", '7');
  setenv("VIRTUAL_ENV", folder_.path().c_str(), 1);
  EXPECT_EQ(loaded_from({}), wanted);
  unsetenv("VIRTUAL_ENV");
}

#endif

}  // namespace
}  // namespace varve::testing
