#include <fcntl.h>
#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include "app/command_line.h"
#include "app/shutdown.h"
#include "support/connection.h"
#include "support/files.h"

namespace varve::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The real program, serving a tiny model on a loopback port. It stalls at its first line of log until that is read.
class Process {
 public:
  explicit Process(const std::filesystem::path& state, std::vector<std::string> more = {}) {
    const std::filesystem::path program = std::filesystem::canonical("/proc/self/exe").replace_filename("varve");
    std::vector<std::string> words = {program,       "serve",        fixture("tiny-qwen35/tiny-qwen35-F16.gguf"),
                                      "--port=0",    "--device=cpu", "--threads=1",
                                      "--state-dir", state};
    words.insert(words.end(), more.begin(), more.end());
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    std::array<int, 2> ends{};
    require(pipe(ends.data()) == 0, "a pipe can be made");
    const std::string blank_lines(fcntl(ends[1], F_SETPIPE_SZ, 1 << 16), '\n');
    require(write(ends[1], blank_lines.data(), blank_lines.size()) == std::ssize(blank_lines), "a pipe can be filled");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    require(posix_spawn(&id_, arguments[0], &actions, nullptr, arguments.data(), environ) == 0, "varve is built");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    log_ = fdopen(ends[0], "r");
  }
  ~Process() {
    if (id_ != 0) {
      send(SIGKILL);
      await_status();
    }
    std::fclose(log_);
  }

  /// The next line of the log that holds `text`, from there on.
  std::string await(std::string_view text) {
    for (std::array<char, 4096> line{}; std::fgets(line.data(), line.size(), log_) != nullptr;) {
      if (const std::size_t at = std::string_view(line.data()).find(text); at != text.npos) return &line[at];
    }
    fail("the log never said {}", text);
  }
  int await_port() { return std::stoi(await("127.0.0.1:").substr(std::string_view("127.0.0.1:").size())); }

  bool catches(int signal) const {
    std::ifstream status(message("/proc/{}/status", id_));
    std::uint64_t caught = 0;
    for (std::string word; status >> word;) {
      if (word == "SigCgt:") status >> std::hex >> caught;
    }
    return (caught >> (signal - 1) & 1) != 0;
  }
  /// `figure` is VmRSS for now, or VmHWM for the peak.
  double resident_mib(const std::string& figure) const {
    std::ifstream status(message("/proc/{}/status", id_));
    for (std::string word; status >> word;) {
      if (double kib = 0; word == figure + ":" && status >> kib) return kib / 1024;
    }
    fail("the system does not give {}", figure);
  }
  void send(int signal) const { kill(id_, signal); }

  /// As waitpid gives it.
  int await_status() {
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    return status;
  }

 private:
  pid_t id_ = 0;
  std::FILE* log_ = nullptr;
};

std::string completion(const std::string& prompt, int tokens, bool stream = false) {
  return message(R"({{"prompt": "{}", "max_tokens": {}, "ignore_eos": true, "stream": {}}})", prompt, tokens, stream);
}

TEST(Serve, SigtermEndsRequestsAndSavesConversations) {
  const TemporaryFolder state;
  const std::string long_prompt(1100, '7');
  Process first(state.path());
  const int port = first.await_port();
  ASSERT_EQ(fetch(port, "POST", "/v1/completions", completion(long_prompt, 1)).status, 200);
  Connection endless(port);
  const std::string body = completion("a", 1 << 20, true);
  endless.send(request_head("POST", "/v1/completions", body.size()) + body);
  ASSERT_TRUE(endless.await("data: "));
  first.send(SIGTERM);
  EXPECT_EQ(first.await_status(), 0);
  EXPECT_TRUE(endless.await("the server is shutting down"));

  Process second(state.path());
  EXPECT_THAT(fetch(second.await_port(), "POST", "/v1/completions", completion(long_prompt + "8", 1)).body,
              HasSubstr(R"("cached_tokens":1100)"));
}

TEST(Serve, SigtermEndsALoad) {
  const TemporaryFolder state;
  Process server(state.path());
  while (!server.catches(SIGTERM)) std::this_thread::sleep_for(1ms);
  server.send(SIGTERM);
  EXPECT_THROW(server.await("serving"), Error);
  EXPECT_EQ(server.await_status(), 0);
}

TEST(Serve, ReloadsARealModelAndTellsConnectItsContext) {
  const TemporaryFolder state;
  Process server(state.path(), {"--context=777", "--api-key", "one, two", "--api-key=three"});
  const int port = server.await_port();
  EXPECT_EQ(fetch(port, "POST", "/unload", "", {{"x-api-key", "two"}}).status, 200);
  EXPECT_EQ(fetch(port, "POST", "/v1/completions", completion("a", 2), {{"x-api-key", "three"}}).status, 200);

  const auto connect = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"connect", "codex", "--url", message("127.0.0.1:{}", port)});
    run_command(parse_command_line(words));
  };
  EXPECT_THAT([&] { connect({}); }, ThrowsMessage<Error>(HasSubstr("needs a key")));
  ::testing::internal::CaptureStdout();
  EXPECT_NO_THROW(connect({"--api-key=one"}));
  EXPECT_THAT(::testing::internal::GetCapturedStdout(), HasSubstr("model_context_window = 777\n"));
}

class ServeMemory : public ::testing::Test {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer holds on to freed memory";
#endif
  }

  const TemporaryFolder state_;
};

TEST_F(ServeMemory, GrowingConversationsAreAllAnsweredWithinTheLimit) {
  constexpr double kLimitMib = 16;
  const auto peak_growth_mib = [&](double limit_mib) {
    Process server(state_.path(), {message("--ram-gib={}", limit_mib / 1024), "--disk-cache-gib=0", "--kv=f16"});
    const int port = server.await_port();
    // This brings in the program's code, which the limit does not cover.
    fetch(port, "POST", "/v1/completions", completion(std::string(100, '9'), 2));
    const double start_mib = server.resident_mib("VmRSS");
    // At 2 KiB a token, the first does not fit beside the others.
    std::array<std::string, 5> conversations = {std::string(3000, '0')};
    for (std::size_t turn = 0; turn < 200; ++turn) {
      const std::size_t topic = turn % conversations.size();
      conversations[topic].append(16, static_cast<char>('0' + topic));
      EXPECT_EQ(fetch(port, "POST", "/v1/completions", completion(conversations[topic], 1)).status, 200) << turn;
      server.await("prompt");
    }
    return server.resident_mib("VmHWM") - start_mib;
  };
  EXPECT_LE(peak_growth_mib(kLimitMib), kLimitMib);
  EXPECT_GT(peak_growth_mib(1024), kLimitMib);
}

TEST_F(ServeMemory, WhatRequestsNeededForAMomentIsGivenBack) {
  Process server(state_.path());
  const int port = server.await_port();
  std::string ignored;
  for (int i = 0; i < 50'000; ++i) ignored += R"("a string of its own", )";
  const double start_mib = server.resident_mib("VmRSS");
  // Each leaves a little in a cache, above the megabytes that held its body.
  for (int i = 0; i < 40; ++i) {
    const std::string body = message(R"({{"ignored": [{}0], "messages": [{{"role": "user", "content": "{}"}}]}})",
                                     ignored, std::string(2000 + i, 'a'));
    ASSERT_EQ(fetch(port, "POST", "/v1/messages/count_tokens", body).status, 200);
  }
  EXPECT_LE(server.resident_mib("VmRSS") - start_mib, 16);
}

TEST_F(ServeMemory, ConversationsThatAreForgottenAreGivenBack) {
  Process server(state_.path(), {"--slot-save-path", (state_ / "slots").string()});
  const int port = server.await_port();
  // Each holds 1 MiB of KV, and states.
  for (int i = 10; i < 30; ++i) {
    ASSERT_EQ(fetch(port, "POST", "/v1/completions", completion(std::to_string(i) + std::string(510, '7'), 1)).status,
              200);
  }
  const double full_mib = server.resident_mib("VmRSS");
  ASSERT_EQ(fetch(port, "POST", "/slots/0?action=erase", "{}", {{"Content-Type", "application/json"}}).status, 200);
  EXPECT_GE(full_mib - server.resident_mib("VmRSS"), 18);
}

TEST(Serve, ListsHaveNoEmptyItems) {
  for (const char* list : {"", ",", "a,", " ,a"}) {
    EXPECT_THROW(parse_command_line(std::vector<std::string>{"--api-key", list}), Error) << list;
  }
}

TEST(ServeDeathTest, TheKeyMayComeFromTheEnvironment) {
  const auto keys = [](const std::vector<std::string>& words) {
    return std::get<ServeOptions>(parse_command_line(words)).server.api_keys;
  };
  const auto check = [&] {
    setenv("VARVE_API_KEY", "a,b", 1);
    std::_Exit(keys({}).size() == 2 && keys({"--api-key", "c"}).size() == 1 ? 0 : 1);
  };
  EXPECT_EXIT(check(), ::testing::ExitedWithCode(0), "");
}

TEST(ServeDeathTest, AStopThatHangsIsCutOff) {
  const auto hang = [] {
    const Shutdown shutdown(50ms);
    std::raise(SIGTERM);
    shutdown.wait_until_asked();
    std::this_thread::sleep_for(1min);
  };
  EXPECT_EXIT(hang(), ::testing::ExitedWithCode(1), "still busy");
}

}  // namespace
}  // namespace varve::testing
