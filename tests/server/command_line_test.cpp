#include "app/command_line.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "app/last_model.h"
#include "support/files.h"
#include "support/system.h"

namespace varve::testing {
namespace {

Command parse(const std::vector<std::string>& arguments) { return parse_command_line(arguments); }

ServeOptions serve(const std::vector<std::string>& arguments) { return std::get<ServeOptions>(parse(arguments)); }

TEST(CommandLine, ServesOnLoopbackWithoutACommand) {
  const ServeOptions options = serve({});
  EXPECT_EQ(options.model.name, "");
  EXPECT_EQ(options.server.host, "127.0.0.1");
  EXPECT_EQ(options.server.port, 8080);
  EXPECT_EQ(serve({"my model.gguf"}).model.name, "my model.gguf");
  EXPECT_EQ(serve({"--port", "9"}).server.port, 9);
  EXPECT_EQ(serve({"serve", "plan"}).model.name, "plan");
}

TEST(CommandLine, ReadsEveryOption) {
  const ServeOptions options = serve(
      {"serve", "m",         "--draft", "none",       "--context", "262144",    "--kv",        "f16", "--parallel",
       "2",     "--host",    "::1",     "--port=81",  "--api-key", "k",         "--state-dir", "a b", "--device",
       "gpu:1", "--threads", "8",       "--vram-gib", "11.5",      "--ram-gib", "64"});
  const LoadOptions& load = options.model.load;
  EXPECT_EQ(load.context, 262'144);
  EXPECT_EQ(load.kv, KvType::kF16);
  EXPECT_EQ(load.parallel, 2);
  EXPECT_EQ(load.device.cards, std::vector{1});
  EXPECT_EQ(load.threads, 8);
  EXPECT_EQ(load.vram_gib, std::vector{11.5});
  EXPECT_EQ(load.ram_gib, 64);
  EXPECT_EQ(load.draft.kind, FileChoice::Kind::kNone);
  EXPECT_EQ(serve({"--draft", "mtp-a.gguf"}).model.load.draft.file, "mtp-a.gguf");
  EXPECT_EQ(options.model.state_dir, "a b");
  EXPECT_EQ(options.server.host, "::1");
  EXPECT_EQ(options.server.port, 81);
  EXPECT_EQ(options.server.api_keys, std::vector<std::string>{"k"});
}

TEST(CommandLine, NamesTheOptionThatIsWrong) {
  const std::vector<std::vector<std::string>> lines = {
      {"--draft", ""},     {"--context", "0"},    {"--context", "lots"}, {"--kv", "int4"},      {"--parallel", "-1"},
      {"--port", "70000"}, {"--api-key", ""},     {"--device", "tpu"},   {"--vram-gib", "nan"}, {"--ram-gib", "1,5"},
      {"--port", ""},      {"--context", "0x10"}, {"--threads", "true"}, {"--threads"},         {"--turbo"}};
  for (const std::vector<std::string>& line : lines) {
    try {
      parse(line);
      ADD_FAILURE() << line[0] << " was accepted";
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(line[0]), std::string::npos) << error.what();
    }
  }
}

TEST(CommandLine, ReadsPreferences) {
  const ServeOptions options = serve({"--reasoning-effort", "low", "--temperature", "0.5", "--no-nfc"});
  EXPECT_EQ(options.preferences.reasoning_effort, "low");
  EXPECT_EQ(options.preferences.temperature, 0.5F);
  EXPECT_TRUE(options.no_nfc);
  EXPECT_THROW(serve({"--reasoning-effort", "great"}), Error);
}

TEST(CommandLine, ReadsNumbersAsDecimal) { EXPECT_EQ(serve({"--port", "0100"}).server.port, 100); }

TEST(CommandLine, TakesNoEmptyNameForTheDefault) {
  EXPECT_THROW(parse({""}), Error);
  EXPECT_THROW(parse({"plan", "m", "--machine", ""}), Error);
  EXPECT_THROW(parse({"verify", "m", "--text", ""}), Error);
}

TEST(CommandLine, TakesOnlyANarrowWindowToTime) {
  EXPECT_EQ(std::get<BenchOptions>(parse({"bench", "m", "--window", "4"})).window, 4);
  EXPECT_THROW(parse({"bench", "m", "--window", "17"}), Error);
  EXPECT_EQ(std::get<BenchOptions>(parse({"bench", "m", "--replies", "4"})).replies, 4);
  EXPECT_THROW(parse({"bench", "m", "--replies", "4", "--window", "4"}), Error);
}

TEST(CommandLine, OffersVerify) {
  const auto options = std::get<VerifyOptions>(parse({"verify", "m", "--tokens", "40", "--text", "t"}));
  EXPECT_EQ(options.tokens, 40);
  EXPECT_EQ(options.text, "t");
}

TEST(CommandLineDeathTest, NeedsNoHomeForAModelThatIsNamed) {
  const auto without_a_home = [] {
    set_variable(kHomeVariable, "");
    set_variable("XDG_STATE_HOME", "");
    const ModelOptions model = serve({"tests/fixtures"}).model;
    remember_model(model.state_dir, locate_model(model));
    std::_Exit(0);
  };
  EXPECT_EXIT(without_a_home(), ::testing::ExitedWithCode(0),
              message("will not be remembered .{} is not set", kHomeVariable));
}

TEST(CommandLine, AnswersVersionAndHelp) {
  EXPECT_TRUE(std::get<PrintText>(parse({"--version"})).text.starts_with("varve 0."));
  EXPECT_NE(std::get<PrintText>(parse({"--help"})).text.find("serve"), std::string::npos);
  EXPECT_EQ(std::get<PrintText>(parse({"help"})).text, std::get<PrintText>(parse({"--help"})).text);
  EXPECT_NE(std::get<PrintText>(parse({"serve", "--help"})).text.find("--api-key"), std::string::npos);
}

TEST(LastModel, IsUsedWhenNoneIsNamed) {
  const TemporaryFolder folder;
  const std::filesystem::path first = fixture("tiny-qwen35/tiny-qwen35-F16.gguf");
  const std::filesystem::path second = fixture("tiny-qwen35moe");
  remember_model(folder / "new", second);
  remember_model(folder / "new", first);
  EXPECT_EQ(locate_model({.state_dir = folder / "new"}), std::filesystem::absolute(first));
  EXPECT_EQ(locate_model({.name = second.string(), .state_dir = folder / "new"}), second);
}

TEST(LastModel, SurvivesAnEditorButNotALossOrAnotherVersion) {
  const TemporaryFolder folder;
  std::ofstream(folder / "last-model") << "\xef\xbb\xbfvarve last-model 1\r\n" << folder.path().string() << "\r\n";
  EXPECT_EQ(locate_model({.state_dir = folder.path()}), folder.path());

  std::ofstream(folder / "last-model") << "varve last-model 2\n" << folder.path().string() << "\n";
  EXPECT_THROW(locate_model({.state_dir = folder.path()}), Error);

  remember_model(folder.path(), folder / "gone.gguf");
  EXPECT_THROW(locate_model({.state_dir = folder.path()}), Error);
}

TEST(LastModel, AStateFolderThatCannotBeWrittenIsNotFatal) {
  const TemporaryFolder folder;
  std::ofstream(folder / "file") << "kept";
  EXPECT_NO_THROW(remember_model(folder / "file", folder.path()));
  EXPECT_EQ(std::filesystem::file_size(folder / "file"), 4);
}

}  // namespace
}  // namespace varve::testing
