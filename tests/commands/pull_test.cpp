#include "app/hub/pull.h"

#include <gmock/gmock.h>

#include <fstream>

#include "app/hub/transfer_progress.h"
#include "app/model_source.h"
#include "base/error.h"
#include "chat/sha256.h"
#include "mock_hub.h"
#include "platform/file.h"
#include "support/files.h"
#include "support/gguf_writer.h"
#include "support/system.h"

namespace varve::hub {
namespace {

namespace fs = std::filesystem;
using Fault = testing::MockHub::Fault;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

std::string numbered_bytes() {
  std::string bytes;
  for (int n = 1000; n < 1250; ++n) bytes += std::to_string(n);
  return bytes;
}

// By sha256sum.
constexpr const char* kNumberedSha256 = "bf2fef534e55f10b2548b5ac8d07643ef0a255befba1a33b1f15e1e2e44504a9";

fs::path put(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  return testing::write_bytes(path, bytes);
}

class Pull : public ::testing::Test {
 protected:
  Pull() { hub_.files["m.gguf"] = bytes_; }

  fs::path get(const std::string& choice = "") { return pull(settings_, ModelId{"owner/name", choice}); }

  std::string error(const std::string& choice = "") {
    try {
      return "pulled " + get(choice).string();
    } catch (const Error& refusal) {
      return refusal.what();
    }
  }

  std::vector<std::string> ranges() const {
    std::vector<std::string> all;
    for (const auto& download : hub_.downloads()) all.push_back(download.range);
    return all;
  }

  /// All the files in the cache and around it, less receipts.
  std::vector<std::string> stored() const {
    std::vector<std::string> paths;
    for (const auto& entry : fs::recursive_directory_iterator(scratch_.path())) {
      if (entry.is_regular_file() && !entry.path().filename().string().starts_with(".receipt")) {
        paths.push_back(entry.path().lexically_relative(folder_).generic_string());
      }
    }
    std::ranges::sort(paths);
    return paths;
  }

  const std::string bytes_ = numbered_bytes();
  testing::MockHub hub_;
  testing::TemporaryFolder scratch_;
  Settings settings_{.endpoint = hub_.endpoint(), .folder = scratch_ / "cache", .retry_pause{1}};
  const fs::path folder_ = settings_.folder / "owner/name";
};

TEST_F(Pull, BringsTheSmallestDraftLayerThatTheLoaderWouldFind) {
  hub_.files = {{"Q4/m-Q4.gguf", bytes_},
                {"MTP/mtp-large.gguf", bytes_},
                {"MTP/mtp-small.gguf", bytes_.substr(100)},
                {"old/mtp-tiny.gguf", bytes_.substr(200)}};
  EXPECT_EQ(get(), folder_ / "Q4/m-Q4.gguf");
  EXPECT_THAT(stored(), ElementsAre("MTP/mtp-small.gguf", "Q4/m-Q4.gguf"));
}

TEST_F(Pull, NeedsTheNetworkOnlyWhileAFileIsMissing) {
  EXPECT_EQ(get(), folder_ / "m.gguf");
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_EQ(hub_.listings(), 1);

  fs::resize_file(folder_ / "m.gguf", 5);
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_THAT(stored(), ElementsAre("m.gguf"));
}

TEST_F(Pull, TakesOnlyWhatASafetensorsFolderNeeds) {
  for (const char* path :
       {"README.md", "config.json", "model.safetensors", "onnx/model.safetensors", "tokenizer.json"}) {
    hub_.files[path] = path;
  }
  EXPECT_EQ(get(), folder_);
  EXPECT_THAT(stored(), ElementsAre("config.json", "model.safetensors", "tokenizer.json"));
}

TEST_F(Pull, ChoosesByQuantisationOrByFile) {
  hub_.files.clear();
  for (const char* path : {"m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m #1.gguf", "m-Q4_K_M.gguf",
                           "IQ3_S/m-IQ3_S-00001-of-00002.gguf", "IQ3_S/m-IQ3_S-00002-of-00002.gguf"}) {
    hub_.files[path] = path;
  }
  EXPECT_THAT(error(), HasSubstr("several models"));
  EXPECT_THAT(error("Q4_K"), HasSubstr("owner/name:m-Q4_K_M.gguf"));
  EXPECT_THAT(stored(), ElementsAre());

  EXPECT_EQ(get("iq3_s"), folder_ / "IQ3_S/m-IQ3_S-00001-of-00002.gguf");
  EXPECT_EQ(stored().size(), 3);  // with the encoder
  EXPECT_EQ(get("m-IQ3_S-00002-of-00002.gguf"), get("iq3_s"));
  EXPECT_EQ(get("F16"), folder_ / "m-F16.gguf");
  EXPECT_EQ(read_file(get("m #1.gguf")), "m #1.gguf");
}

TEST_F(Pull, TakesOneImageEncoderThatTheLoaderWillFind) {
  hub_.files["mmproj-m-Q8_0.gguf"] = "8";
  hub_.files["mmproj-m-BF16.gguf"] = "16";
  hub_.files["mmproj-m-F32.gguf"] = "32 bits";
  hub_.files["other/mmproj-F16.gguf"] = "1";
  get();
  EXPECT_THAT(stored(), ElementsAre("m.gguf", "mmproj-m-BF16.gguf"));
}

TEST_F(Pull, ResumesAfterADropASilenceOrABusyServer) {
  settings_.longest_silence = std::chrono::seconds(1);
  hub_.faults = {Fault::kDropAt60, Fault::kBusy, Fault::kSilenceAt99};
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_THAT(ranges(), ElementsAre("", "bytes=600-", "bytes=600-", "bytes=990-"));
}

TEST_F(Pull, ALaterRunResumesEvenIfRangesAreIgnored) {
  hub_.faults.assign(6, Fault::kBusy);
  hub_.faults.front() = Fault::kDropAt60;
  EXPECT_THAT(error(), HasSubstr("run this again to resume"));
  EXPECT_FALSE(fs::exists(folder_ / "m.gguf"));

  hub_.faults = {Fault::kIgnoreRange};
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_EQ(ranges().back(), "bytes=600-");
}

TEST_F(Pull, ABadFileNeverGetsItsName) {
  hub_.faults = {Fault::kFlipByte, Fault::kTooLong};
  EXPECT_THAT(error(), HasSubstr("arrived damaged"));
  EXPECT_THAT(stored(), ElementsAre());
  EXPECT_THAT(error(), HasSubstr("longer than the 1000 bytes listed"));
  EXPECT_FALSE(fs::exists(folder_ / "m.gguf"));
  EXPECT_EQ(read_file(get()), bytes_);
}

TEST_F(Pull, UsesACopyThatIsInPlaceOnlyIfItIsRight) {
  fs::create_directories(folder_);
  std::ofstream(folder_ / "m.gguf") << bytes_;
  get();
  EXPECT_THAT(ranges(), ElementsAre());

  std::ofstream(folder_ / "m.gguf") << std::string(bytes_.size(), 'x');
  EXPECT_EQ(read_file(get("m.gguf")), bytes_);
}

TEST_F(Pull, TheTokenGoesToTheEndpointAlone) {
  hub_.required_token = "secret";
  EXPECT_THAT(error(), HasSubstr("401; check the model's name, and set HF_TOKEN"));
  settings_.token = "secret";
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_EQ(hub_.downloads().at(0).authorization, "");
}

TEST_F(Pull, SaysWhatToDoWithoutANetwork) {
  settings_.endpoint = testing::MockHub().endpoint();  // which is gone at once
  EXPECT_THAT(error(), AllOf(HasSubstr("HF_ENDPOINT"), HasSubstr("HTTPS_PROXY"), HasSubstr("the path of a model")));
}

TEST_F(Pull, ShowsItsProgress) {
  ::testing::internal::CaptureStderr();
  get();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("downloading 100% of 1000 B"));
}

TEST(TransferProgress, TellsTheRateAndTheTimeLeft) {
  EXPECT_EQ(progress_line("getting", 1ULL << 30, 4ULL << 30, 1 << 20),
            "getting  25% of 4.0 GiB, 1.0 MiB/s, 51 min left");
  EXPECT_EQ(progress_line("getting", 0, 9ULL << 30, 1 << 20), "getting   0% of 9.0 GiB, 1.0 MiB/s, 2.6 h left");
  EXPECT_EQ(progress_line("getting", 1, 4, 0), "getting  25% of 4 B");
}

TEST_F(Pull, FetchesPiecesSideBySide) {
  settings_.piece_bytes = 200;
  hub_.gathering = 4;
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_THAT(ranges(),
              UnorderedElementsAre("bytes=0-199", "bytes=200-399", "bytes=400-599", "bytes=600-799", "bytes=800-"));
}

TEST_F(Pull, EachPieceResumesByItself) {
  settings_.piece_bytes = 250;
  settings_.longest_silence = std::chrono::seconds(1);
  hub_.range_faults = {
      {"bytes=250-499", Fault::kDropAt60}, {"bytes=500-749", Fault::kIgnoreRange}, {"bytes=750-", Fault::kSilenceAt99}};
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_THAT(ranges(), UnorderedElementsAre("bytes=0-249", "bytes=250-499", "bytes=300-499", "bytes=500-749",
                                             "bytes=750-", "bytes=990-"));
}

TEST_F(Pull, AServerWithoutRangesSendsTheFileOnce) {
  settings_.piece_bytes = 100;
  hub_.faults.assign(10, Fault::kIgnoreRange);
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_EQ(ranges().size(), 1);
}

TEST_F(Pull, APieceThatFailsKeepsAllBeforeItAndEndsTheOthers) {
  settings_.piece_bytes = 250;
  settings_.longest_silence = std::chrono::hours(1);
  hub_.range_faults = {{"bytes=250-499", Fault::kDropAt60}, {"bytes=750-", Fault::kSilenceAt99}};
  for (int i = 0; i < 5; ++i) hub_.range_faults.emplace("bytes=300-499", Fault::kBusy);
  EXPECT_THAT(error(), HasSubstr("run this again to resume"));

  const std::size_t before = ranges().size();
  hub_.range_faults.clear();
  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_EQ(ranges().at(before), "bytes=300-549");
}

TEST_F(Pull, ADamagedPieceIsNoticed) {
  settings_.piece_bytes = 250;
  hub_.range_faults = {{"bytes=500-749", Fault::kFlipByte}};
  EXPECT_THAT(error(), HasSubstr("arrived damaged"));
  EXPECT_THAT(stored(), ElementsAre());
}

TEST_F(Pull, ChecksTheDiskFirst) {
  hub_.exaggeration = 1ULL << 50;
  EXPECT_THAT(error(), AllOf(HasSubstr("needs 1024 TiB"), HasSubstr("XDG_CACHE_HOME")));
  EXPECT_THAT(ranges(), ElementsAre());
}

TEST_F(Pull, UsesAnotherProgramsCopyUnderAnyName) {
  settings_.elsewhere = {scratch_ / "absent", scratch_ / "other"};
  put(scratch_ / "other/a/m.gguf", std::string(bytes_.size(), 'x'));
  const fs::path copy = put(scratch_ / "other/b/c/renamed", bytes_);
  if (testing::kMakesLinks) fs::create_directory_symlink(scratch_ / "other", scratch_ / "other/loop");
  put(folder_ / message("m.gguf.1000-{:.12}.part", kNumberedSha256), "1000");

  EXPECT_EQ(read_file(get()), bytes_);
  EXPECT_THAT(ranges(), ElementsAre());
  EXPECT_EQ(read_file(copy), bytes_);
  EXPECT_THAT(stored(), ElementsAre("../../../other/a/m.gguf", "../../../other/b/c/renamed", "m.gguf"));
}

TEST_F(Pull, NeverWritesThroughALink) {
  settings_.elsewhere = {scratch_ / "other"};
  const fs::path copy = put(scratch_ / "other/old.gguf", bytes_);
  get();
  hub_.files["m.gguf"] = std::string(bytes_.size(), 'n');
  EXPECT_EQ(read_file(get("m.gguf")), hub_.files["m.gguf"]);
  EXPECT_EQ(read_file(copy), bytes_);
}

TEST_F(Pull, QuantisationsShareAShard) {
  hub_.files = {{"m-Q2-00001-of-00002.gguf", "two"},
                {"m-Q2-00002-of-00002.gguf", bytes_},
                {"m-Q3-00001-of-00002.gguf", "three"},
                {"m-Q3-00002-of-00002.gguf", bytes_}};
  get("Q2");
  get("Q3");
  EXPECT_EQ(read_file(folder_ / "m-Q3-00002-of-00002.gguf"), bytes_);
  EXPECT_EQ(ranges().size(), 3);
}

TEST_F(Pull, KnownFilesAreFoundOfflineAndCompanionsComeLater) {
  const CatalogueEntry entry{.name = "m",
                             .id = {"owner/name"},
                             .known_files = {{"m.gguf", bytes_.size(), kNumberedSha256}},
                             .companions = {{"draft layer", "other/name", {"MTP/mtp-m.gguf", 5}}}};
  EXPECT_FALSE(seems_at_hand(settings_, entry));
  settings_.elsewhere = {put(scratch_ / "other/renamed", bytes_).parent_path()};
  EXPECT_TRUE(seems_at_hand(settings_, entry));

  Settings offline = settings_;
  offline.endpoint = testing::MockHub().endpoint();
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(read_file(pull(offline, entry)), bytes_);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("going without the draft layer"));

  hub_.repositories["other/name"] = {{"MTP/mtp-m.gguf", "draft"}};
  pull(settings_, entry);
  pull(settings_, entry);
  EXPECT_EQ(read_file(folder_ / "MTP/mtp-m.gguf"), "draft");
  EXPECT_EQ(hub_.listings(), 1);
}

/// With the scratch folder for a home, and none of the user's own settings.
class PullAsSetUp : public Pull {
 protected:
  PullAsSetUp() {
    for (const char* name :
         {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "APPDATA",
          "LOCALAPPDATA", "STRATA_INSTALL_DIR", "https_proxy", "no_proxy", "NO_PROXY"}) {
      set(name, "");
    }
    set("HOME", home_);
    set(testing::kHomeVariable, home_);
    set("HF_ENDPOINT", hub_.endpoint() + "/");
  }
  void TearDown() override {
    for (const auto& [name, value] : before_) testing::set_variable(name.c_str(), value);
  }

  void set(const char* name, const std::string& value) {
    const char* old = std::getenv(name);
    before_.emplace(name, old == nullptr ? "" : old);
    testing::set_variable(name, value);
  }

  const std::string home_ = scratch_.path().generic_string();
  std::map<std::string, std::string> before_;
};

TEST_F(PullAsSetUp, GoesThroughTheProxy) {
  const std::string host = testing::MockHub().endpoint().substr(std::string_view("http://").size());
  set("HF_ENDPOINT", "https://" + host);
  set("HTTPS_PROXY", hub_.endpoint());
  settings_ = settings_from_environment();
  EXPECT_THAT(error(), HasSubstr("HTTPS_PROXY"));
  EXPECT_THAT(hub_.tunnels(), ElementsAre(host));
}

TEST_F(PullAsSetUp, LooksWhereStrataAndHuggingFaceKeepModels) {
  put(scratch_ / ".config/strata/settings.json", "\xEF\xBB\xBF{\r\n\"data_dir\": \"" + home_ + "/data\"}");
  put(scratch_ / "install/strata-a.json", R"({"cwd": ")" + home_ + R"(", // moved
                                              "args": ["--native", "moved/gone.gguf", 7]})");
  put(scratch_ / "install/strata-b.json", "{broken");
  hub_.files.clear();
  for (const char* place :
       {"data/models/IQ3_S", "moved", "Documents/Strata", ".cache/huggingface/hub/m/blobs", "hf/hub"}) {
    hub_.files[message("m-0000{}-of-00005.gguf", hub_.files.size() + 1)] = place;
    put(scratch_ / place / "renamed", place);
  }
  set("STRATA_INSTALL_DIR", home_ + "/install");
  set("HF_HOME", home_ + "/hf");
  settings_ = settings_from_environment();
  EXPECT_EQ(read_file(get()), "data/models/IQ3_S");
  EXPECT_THAT(ranges(), ElementsAre());
}

TEST_F(Pull, NamesFromTheHubStayInTheFolder) {
  hub_.files = {
      {"../up.gguf", "a"}, {"a/../../up.gguf", "a"}, {"..\\up.gguf", "a"}, {(scratch_ / "up.gguf").string(), "a"}};
  EXPECT_THAT(error(), HasSubstr("holds no GGUF"));
  EXPECT_THAT(stored(), ElementsAre());
}

TEST(ModelSource, TellsIdsFromMistypedPaths) {
  EXPECT_THAT(as_hub_id("owner/name-0.8B:Q4_K_M").value(), ::testing::FieldsAre("owner/name-0.8B", "Q4_K_M"));
  EXPECT_EQ(as_hub_id("hf.co/tests/name").value().repository, "tests/name");
  for (const char* path : {"model", "./model", "../model", "/model", "a/b/c", "~/model", "a/b.gguf", "tests/model",
                           "a/", "a/b?c", "C:/model", "hf.co/../b"}) {
    EXPECT_FALSE(as_hub_id(path)) << path;
  }
  EXPECT_EQ(resolve_model("tests/fixtures"), "tests/fixtures");
}

TEST(ModelSource, TakesAnAddressFromTheBrowser) {
  const std::pair<std::string, std::string> cases[] = {{"/", ""},
                                                       {"/tree/main", ""},
                                                       {"/tree/main/IQ3_S", "IQ3_S"},
                                                       {"/blob/main/IQ3_S/m.gguf", "IQ3_S/m.gguf"},
                                                       {"/resolve/main/m.gguf?download=true", "m.gguf"}};
  for (const auto& [ending, choice] : cases) {
    EXPECT_THAT(as_hub_id("https://huggingface.co/a/b" + ending).value(), ::testing::FieldsAre("a/b", choice));
  }
  EXPECT_FALSE(as_hub_id("https://huggingface.co/a/b/blob/other-branch/m.gguf"));
}

// The examples of FIPS 180-4.
TEST(Sha256, MatchesTheStandard) {
  Sha256 sum;
  EXPECT_EQ(sum.digest(), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  sum.add("abc");
  EXPECT_EQ(sum.digest(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  sum.add("dbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq");
  EXPECT_EQ(sum.digest(), "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
}

}  // namespace
}  // namespace varve::hub
