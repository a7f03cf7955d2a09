#include "app/plan_command.h"

#include <gtest/gtest.h>

#include "app/plan_json.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve {
namespace {

constexpr const char* kDesktop = R"({"version": 1, "machine": {
  "cores": 6, "ram_bytes": 64000000000, "available_ram_bytes": 60000000000,
  "cards": [{"name": "Some card", "total_bytes": 24000000000, "free_bytes": 23500000000}]}})";

std::string with(const std::string& from, const std::string& to) {
  std::string text = kDesktop;
  return text.replace(text.find(from), from.size(), to);
}

class PlanCommand : public ::testing::Test {
 protected:
  std::string printed(const std::string& machine, bool json) {
    const PlanCommandOptions options{.model = {.name = testing::fixture("tiny-qwen35moe").string() + kFile},
                                     .machine_file = testing::write_bytes(folder / "machine.json", machine),
                                     .json = json};
    ::testing::internal::CaptureStdout();
    EXPECT_EQ(run_plan(options), 0);
    return ::testing::internal::GetCapturedStdout();
  }

  static constexpr const char* kFile = "/tiny-qwen35moe-F16.gguf";
  testing::TemporaryFolder folder;
};

TEST_F(PlanCommand, PlansForAnotherMachine) {
  const std::string text = printed(kDesktop, false);
  EXPECT_NE(text.find("gpu:0, Some card"), std::string::npos) << text;
  EXPECT_NE(text.find("100% on the card"), std::string::npos) << text;
  EXPECT_EQ(printed(std::string("\xEF\xBB\xBF") + kDesktop + "\r\n", false), text);
  EXPECT_EQ(printed("// mine\n" + with("24000000000", "24e9"), false), text);
}

TEST_F(PlanCommand, ReadsItsOwnJson) {
  const std::string json = printed(kDesktop, true);
  EXPECT_NE(json.find(R"("threads": 6)"), std::string::npos) << json;
  EXPECT_EQ(printed(json, true), json);
}

TEST_F(PlanCommand, RefusesABadMachineFileByName) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "bad.json is not a machine file"},
      {with("1,", "2,"), "version"},
      {with("\"Some card\"", "null"), "\"name\" must be a string"},
      {with("6,", "-6,"), "cores"},
      {with("6,", "6.5,"), "cores"},
      {with("\"ram_bytes", "\"ram"), "no such key as \"ram\""},
      {with("\"ram_bytes\": 64000000000,", ""), "file: \"ram_bytes\" is missing"},
      {"{\n'version': 1}", "line 2 is not JSON: quotes must be straight and double"},
      {R"({"version": 1, "machine": []})", "must be an object"},
      {with("\"name", "\"link"), "no such key as \"link\""},
      {std::string("\xFF\xFE{\0}\0", 6), "save it as UTF-8"},
      {with("23500000000", "25000000000"), "free_bytes"},
      {std::string(2 << 20, '['), "too large"},
  };
  for (const auto& [text, words] : cases) {
    try {
      read_machine_file(testing::write_bytes(folder / "bad.json", text));
      ADD_FAILURE() << "accepted a fault in " << words;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace varve
