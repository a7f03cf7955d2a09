#include <gmock/gmock.h>

#include <cstdlib>

#include "app/command_line.h"
#include "app/connect/edits.h"
#include "platform/file.h"
#include "support/files.h"
#include "support/gguf_writer.h"
#include "support/system.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;
using connect::Setting;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

std::string in_json(const std::string& text) {
  return connect::edit_json(text, std::vector<Setting>{{{"env", "URL"}, "1"}});
}
std::string in_yaml(const std::string& text) {
  return connect::edit_yaml(text, std::vector<Setting>{{{"model", "url"}, "1"}});
}
std::string in_toml(const std::string& text) {
  return connect::edit_toml(text, std::vector<Setting>{{{"model"}, "1"}, {{"of.varve.url"}, "2"}});
}

TEST(JsonEdit, ChangesOnlyItsOwnValue) {
  EXPECT_EQ(in_json(""), "{\n  \"env\": {\n    \"URL\": 1\n  }\n}\n");
  EXPECT_EQ(in_json(R"({"a": {"URL": "}\"//"}, "env": {"URL": [1, {"x": "]"}] /* old */, "n": 1e2}})"),
            R"({"a": {"URL": "}\"//"}, "env": {"URL": 1 /* old */, "n": 1e2}})");
  EXPECT_EQ(in_json(R"({"env": 0, "\u0065nv": {"URL": null}})"), R"({"env": 0, "\u0065nv": {"URL": 1}})");
}

TEST(JsonEdit, AddsAfterCommentsAndTrailingCommas) {
  EXPECT_EQ(in_json("{\n\t\"env\": {\n\t\t\"A\": 0 // one, two\n\t}\n}"),
            "{\n\t\"env\": {\n\t\t\"A\": 0, // one, two\n\t\t\"URL\": 1\n\t}\n}");
  EXPECT_EQ(in_json("{\"env\": {\n    \"A\": [0,], /* \" */\n},}"),
            "{\"env\": {\n    \"A\": [0,], /* \" */\n    \"URL\": 1\n},}");
  EXPECT_EQ(in_json("// later"), "// later\n" + in_json(""));
}

TEST(JsonEdit, RefusesWhatItCannotBeSureOfWithoutQuotingIt) {
  for (const char* text : {"[]", "{", "{} /*", R"({"env": []})", R"({"a": 1 "b": 2})", "{\"a\": \"\xe9\"}"}) {
    EXPECT_THROW(in_json(text), Error) << text;
  }
  EXPECT_THAT([] { in_json("{\n\"key\": \"secret\n}"); },
              ThrowsMessage<Error>(::testing::AllOf(HasSubstr("line 3"), Not(HasSubstr("secret")))));
}

TEST(YamlEdit, ChangesOnlyItsOwnValue) {
  EXPECT_EQ(in_yaml(""), "model:\n  url: 1\n");
  EXPECT_EQ(in_yaml("---\nmodel: gpt # old\ntools:\n- a"), "---\nmodel:\n  url: 1\ntools:\n- a\n");
  EXPECT_EQ(in_yaml("other:\n  model:\n    url: 0\n# model: x\n"),
            "other:\n  model:\n    url: 0\n# model: x\nmodel:\n  url: 1\n");
  EXPECT_EQ(in_yaml("\"model\": # mine\n    more:\n      url: 0\n# margin\n    url: >\n      long\n    z: 0\n"),
            "\"model\": # mine\n    more:\n      url: 0\n# margin\n    url: 1\n    z: 0\n");
  EXPECT_EQ(in_yaml("model:\n  list:\n  - a\n\n# next\nb: 0\n"), "model:\n  list:\n  - a\n  url: 1\n\n# next\nb: 0\n");
}

TEST(YamlEdit, RefusesWhatItCannotBeSureOf) {
  for (const char* text : {"model: {a: 1}", "model: *base", "model:\n- a", "model:\n  {a: 1}", "model:\n  url: &u 0",
                           "{model: a}", "  model: a", "a: 1\n---\nb: 2", "a title\nmodel: a", "model:\n\turl: 0"}) {
    EXPECT_THROW(in_yaml(text), Error) << text;
  }
}

TEST(TomlEdit, ChangesOnlyItsOwnValues) {
  EXPECT_EQ(in_toml("# mine\n\"model\"=0\n[tui]\nmodel = 0\n[of.other]\n"),
            "of.varve.url = 2\n# mine\nmodel = 1\n[tui]\nmodel = 0\n[of.other]\n");
  const std::string notes = "notes = '''\nmodel = 0\n[of]\n'''\n";
  EXPECT_EQ(in_toml(notes + "of.varve.url = 0"), "model = 1\n" + notes + "of.varve.url = 2\n");
  for (const char* text : {"[of]", "[ of.varve ]\nurl = 0", "of.varve = {url = 0}", "model = '''\na'''"}) {
    EXPECT_THROW(in_toml(text), Error) << text;
  }
}

class Connect : public ::testing::Test {
 protected:
  void SetUp() override { set_variable("CLAUDE_CONFIG_DIR", folder_.path().string()); }
  void TearDown() override { set_variable("CLAUDE_CONFIG_DIR", ""); }

  /// Returns what it prints.
  static std::string run(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"connect", "--context", "100000"});
    const Command command = parse_command_line(arguments);
    ::testing::internal::CaptureStdout();
    try {
      run_command(command);
    } catch (const Error&) {
      ::testing::internal::GetCapturedStdout();
      throw;
    }
    return ::testing::internal::GetCapturedStdout();
  }

  TemporaryFolder folder_;
  const fs::path file_ = folder_ / "settings.json";
};

TEST_F(Connect, PrintsEachClientsSettingsAndWritesNothing) {
  for (const char* client : {"codex", "OpenCode", "hermes", "cline", "Open WebUI"}) {
    const std::string settings = run({client, "--url", "desk:81/v1/", "--api-key", "sesame,other"});
    EXPECT_THAT(settings, HasSubstr("http://desk:81/v1")) << client;
    EXPECT_THAT(settings, Not(HasSubstr("/v1/"))) << client;
    EXPECT_THAT(settings, HasSubstr("sesame")) << client;
  }
  EXPECT_THAT(run({"claude", "--api-key", "a\"b"}), HasSubstr(R"("ANTHROPIC_AUTH_TOKEN": "a\"b")"));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
  EXPECT_THAT([] { run({"vim"}); }, ThrowsMessage<Error>(HasSubstr("claude-code, codex")));
  EXPECT_THROW(run({"open-webui", "--api-key", "a\nB=c"}), Error);
  EXPECT_THROW(run({"codex", "--url", "ftp://desk"}), Error);
}

TEST_F(Connect, StartsOpenWebUiWithItsFileOnAnotherPortThanVarves) {
  ::testing::internal::CaptureStderr();
  run({"open-webui"});
  EXPECT_THAT(
      ::testing::internal::GetCapturedStderr(),
      ::testing::ContainsRegex("dotenv -f .*open-webui.env.? run -- open-webui serve --host 127.0.0.1 --port 3000"));
}

TEST_F(Connect, RefusesAKeyThatAnEnvFileWouldChange) {
  EXPECT_THAT(run({"open-webui", "--api-key", "two words#$x'"}), HasSubstr("OPENAI_API_KEY=two words#$x'\n"));
  for (const char* key : {"'a'", "\"a", "a #b", "a${HOME}"}) {
    EXPECT_THAT([&] { run({"open-webui", "--api-key", key}); }, ThrowsMessage<Error>(HasSubstr("Admin Settings")))
        << key;
  }
}

TEST_F(Connect, LetsOpenCodeSendImages) { EXPECT_THAT(run({"opencode"}), HasSubstr(R"("input": ["text", "image"])")); }

TEST_F(Connect, KeepsEveryBackupTheLineEndsAndALink) {
  const std::string original = "\xef\xbb\xbf{\r\n  \"theme\": \"dark\"\r\n}\r\n";
  const fs::path real = write_bytes(kMakesLinks ? folder_ / "dotfile" : file_, original);
  if (kMakesLinks) fs::create_symlink(real, file_);
  run({"claude-code", "--write"});
  const std::string first = read_file(real);
  EXPECT_THAT(first, HasSubstr("\"theme\": \"dark\",\r\n  \"env\": {\r\n    \"ANTHROPIC_BASE_URL\""));

  run({"claude-code", "--write"});
  EXPECT_FALSE(fs::exists(folder_ / "settings.json.before-varve-2"));
  run({"claude-code", "--write", "--url", "http://127.0.0.1:81"});
  EXPECT_EQ(read_file(folder_ / "settings.json.before-varve"), original);
  EXPECT_EQ(read_file(folder_ / "settings.json.before-varve-2"), first);
  EXPECT_EQ(fs::is_symlink(file_), kMakesLinks);
}

TEST_F(Connect, LeavesAFileThatItCannotRead) {
  for (const std::string& text : {std::string("{\"theme\": dark}"), std::string("\xff\xfe{\0}\0", 6)}) {
    write_bytes(file_, text);
    EXPECT_THAT([] { run({"claude-code", "--write"}); }, ThrowsMessage<Error>(HasSubstr("settings.json was left")));
    EXPECT_EQ(read_file(file_), text);
  }
}

}  // namespace
}  // namespace varve::testing
