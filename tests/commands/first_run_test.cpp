#include "app/first_run.h"

#include <gmock/gmock.h>

#include <iterator>
#include <sstream>

#include "app/command_line.h"
#include "app/hub/pull.h"
#include "app/plan_json.h"
#include "app/proposal.h"
#include "app/welcome.h"
#include "base/log.h"
#include "mock_hub.h"
#include "platform/file.h"
#include "support/files.h"

namespace varve {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;
constexpr const char* kIsta = "ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-GGUF";
constexpr const char* kSmall = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The system has an eighth of its RAM.
Machine desktop(std::uint64_t vram_gib, std::uint64_t ram_gib) {
  Machine machine{
      .cores = 8, .performance_cores = 8, .ram_bytes = ram_gib * kGiB, .available_ram_bytes = ram_gib * kGiB / 8 * 7};
  if (vram_gib > 0) machine.cards.push_back({"a card", vram_gib * kGiB, vram_gib * kGiB - kGiB / 2});
  return machine;
}

class FirstRun : public ::testing::Test {
 protected:
  FirstRun() {
    hub_.repositories[kIsta] = {{"IQ3_S/m-IQ3_S-00001-of-00002.gguf", "best"},
                                {"IQ3_S/m-IQ3_S-00002-of-00002.gguf", "table"},
                                {"IQ2_XS/m-IQ2_XS.gguf", "lesser"},
                                {"mmproj-Qwen3.8-Flash-Next-BF16.gguf", "encoder"}};
    hub_.repositories["unsloth/Qwen3.8-Flash-Next-GGUF"] = {
        {"MTP/mtp-Qwen3.8-Flash-Next-shared-Q4_K_M.gguf", "draft layer"}};
    hub_.repositories[kSmall] = {{"model.safetensors", "small one"}};
  }

  std::string proposed(const Machine& machine, const PlanOptions& options = {}) const {
    return propose_model(machine, options, settings_).model->name;
  }

  fs::path start(const std::optional<std::string>& typed, bool yes = false) {
    std::istringstream answers(typed.value_or(""));
    said_.str("");
    return first_model(machine_, {}, settings_, {typed ? &answers : nullptr, said_, yes});
  }

  Machine machine_ = desktop(24, 64);
  testing::MockHub hub_;
  testing::TemporaryFolder scratch_;
  hub::Settings settings_{.endpoint = hub_.endpoint(), .folder = scratch_ / "models", .retry_pause{1}};
  const fs::path best_ = settings_.folder / kIsta / "IQ3_S/m-IQ3_S-00001-of-00002.gguf";
  const fs::path small_ = settings_.folder / kSmall;
  std::ostringstream said_;
};

// Flash-Next's experts take 47, 40, 33 or 32 GiB, and the others' whole files 21, 5.3, 2.6 and 0.8.
TEST_F(FirstRun, TheProposalFollowsTheMachine) {
  EXPECT_EQ(proposed(desktop(24, 64)), "flash-next:IQ3_S");
  EXPECT_EQ(proposed(desktop(96, 256)), "flash-next:IQ3_S");
  EXPECT_EQ(proposed(desktop(16, 48)), "flash-next:IQ3_XXS");
  EXPECT_EQ(proposed(read_machine_file("examples/machines/minimum-12gb.json")), "flash-next:Q2_0");
  EXPECT_EQ(proposed(desktop(12, 16)), "qwen3.6-35b-a3b");
  EXPECT_EQ(proposed(desktop(8, 8)), "qwen3.5-9b");
  EXPECT_EQ(proposed(desktop(6, 12)), "qwen3.5-4b");  // a larger one would leave the card idle
  EXPECT_EQ(proposed(desktop(0, 32)), "qwen3.6-35b-a3b");
  EXPECT_EQ(proposed(desktop(0, 3)), "qwen3.5-0.8b");
  EXPECT_EQ(proposed(desktop(0, 1)), "smollm2");
  EXPECT_EQ(proposed(desktop(24, 64), {.device = {DeviceChoice::Kind::kCpu}, .ram_gib = 10}), "qwen3.5-9b");
}

TEST_F(FirstRun, AQuantisationAtHandSavesADownloadIfItRuns) {
  hub::pull(settings_, *hub::find_in_catalogue("flash-next:IQ2_XS"));
  EXPECT_EQ(proposed(machine_), "flash-next:IQ2_XS");
  EXPECT_EQ(proposed(desktop(8, 8)), "qwen3.5-9b");
}

TEST_F(FirstRun, AYesBringsTheModelItsDraftLayerAndItsEncoder) {
  EXPECT_EQ(start("what?\n Yes \r\n"), best_);
  EXPECT_THAT(said_.str(), AllOf(HasSubstr("a card (24.0 GiB)"), HasSubstr("flash-next:IQ3_S"), HasSubstr("77.9 GiB"),
                                 HasSubstr("qwen-community-1.0")));
  const fs::path folder = settings_.folder / kIsta;
  EXPECT_EQ(read_file(folder / "MTP/mtp-Qwen3.8-Flash-Next-shared-Q4_K_M.gguf"), "draft layer");
  EXPECT_EQ(read_file(folder / "mmproj-Qwen3.8-Flash-Next-BF16.gguf"), "encoder");
  EXPECT_FALSE(fs::exists(small_));
}

TEST_F(FirstRun, YesInAdvanceAsksNothing) {
  EXPECT_EQ(start("n\n", true), best_);
  EXPECT_THAT(said_.str(), Not(HasSubstr("?")));
  for (const char* command : {"--yes", "-y"}) {
    EXPECT_TRUE(std::get<ServeOptions>(parse_command_line(std::vector<std::string>{command})).model.yes);
  }
}

TEST_F(FirstRun, WithoutATerminalOnlyTheSmallModelIsFetched) {
  EXPECT_EQ(start(std::nullopt), small_);
  EXPECT_THAT(said_.str(), AllOf(HasSubstr("flash-next:IQ3_S"), HasSubstr("--yes"), Not(HasSubstr("?"))));
  EXPECT_EQ(hub_.downloads().size(), 1);
}

TEST_F(FirstRun, ANoLeadsToTheSmallModelWhichMayBeRefusedToo) {
  for (const char* typed : {"n\nn\n", "\n", ""}) {
    EXPECT_THAT([&] { start(typed); }, ThrowsMessage<Error>(HasSubstr("varve pull lists"))) << typed;
  }
  EXPECT_EQ(hub_.listings(), 0);
  EXPECT_EQ(start("\n\n"), small_);
  EXPECT_EQ(start("n\n"), small_);  // which is here now, and needs no second question
  EXPECT_FALSE(fs::exists(best_));
}

TEST_F(FirstRun, AModelThatCannotBeFetchedGivesWayToTheSmallOne) {
  hub_.repositories.erase(kIsta);
  EXPECT_EQ(start("y\ny\n"), small_);
  EXPECT_THAT(said_.str(), AllOf(HasSubstr("could not be fetched"), HasSubstr("404"), HasSubstr("Download smollm2")));
  EXPECT_EQ(start(std::nullopt, true), small_);
}

TEST(Catalogue, KnowsNamesInAnyCase) {
  EXPECT_EQ(hub::find_in_catalogue("Flash-Next")->name, "flash-next:IQ3_S");
  EXPECT_EQ(hub::find_in_catalogue("flash-next:ud-q4_k_xl")->id.repository, "unsloth/Qwen3.8-Flash-Next-GGUF");
  EXPECT_EQ(hub::find_in_catalogue("flash"), nullptr);
  EXPECT_THAT([] { hub::find_in_catalogue("flash-next:IQ3"); }, ThrowsMessage<Error>(HasSubstr("flash-next:IQ3_XXS")));
}

TEST(Catalogue, GivesTheSmallModelTheSizeOfItsDownload) {
  EXPECT_EQ(byte_count(hub::find_in_catalogue("smollm2")->bytes_with_companions()), "259 MiB");
}

TEST(Welcome, GivesAddressesThatWorkAndNoKey) {
  EXPECT_THAT(welcome({}, 8080, "varve"),
              AllOf(HasSubstr("http://127.0.0.1:8080/\n"), HasSubstr("varve connect claude-code\n")));
  EXPECT_THAT(welcome({.host = "0.0.0.0", .api_keys = {"secret"}}, 81, "varve"),
              AllOf(HasSubstr("--url http://127.0.0.1:81 --api-key KEY"), Not(HasSubstr("secret"))));
  EXPECT_THAT(welcome({.host = "::"}, 81, "my tools/varve"),
              AllOf(HasSubstr("http://[::1]:81/v1"), HasSubstr("\"my tools/varve\" connect")));
}

TEST(Help, HasExamplesThatParse) {
  const testing::TemporaryFolder folder;
  const std::string model = fs::absolute(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).generic_string();
  const fs::path config = folder / "strata.json";
  replace_file(config, R"({"exe": "strata", "args": ["--native", ")" + model + R"("]})");
  for (const std::string command : {"help", "serve", "chat", "connect", "pull", "plan", "bench", "verify", "config"}) {
    const std::string help = std::get<PrintText>(parse_command_line(std::vector<std::string>{command, "--help"})).text;
    std::istringstream lines(help.substr(help.find("EXAMPLES:")));
    int examples = 0;
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("  varve")) continue;
      std::istringstream typed(line.substr(0, line.find("  ", 2)));
      std::vector<std::string> words{std::istream_iterator<std::string>(typed), {}};
      if (words.back().ends_with(".json")) words.back() = config.string();
      EXPECT_NO_THROW(parse_command_line(std::span(words).subspan(1))) << line;
      ++examples;
    }
    EXPECT_GT(examples, 0) << command;
  }
}

}  // namespace
}  // namespace varve
