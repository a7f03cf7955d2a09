#include "platform/child_process.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <thread>

#include "base/error.h"
#include "support/child_output.h"

namespace varve {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::all_output;

/// This program, running one of the two parts below.
Program playing(const std::string& part) {
  return {.command = fs::absolute(::testing::internal::GetArgvs().front()).string(),
          .arguments = {"--gtest_also_run_disabled_tests", "--gtest_filter=DISABLED_Child." + part}};
}

TEST(DISABLED_Child, Tells) {
  std::string line;
  std::getline(std::cin, line);
  for (const std::string& word : ::testing::internal::GetArgvs()) std::cout << '<' << word << '>';
  std::cout << line << ' ' << std::getenv("GIVEN") << ' ' << (std::getenv("PATH") != nullptr) << ' '
            << fs::current_path().filename().string() << std::flush;
  std::_Exit(7);
}

TEST(DISABLED_Child, Sleeps) { std::this_thread::sleep_for(10min); }

TEST(ChildProcess, GetsItsWordsAsTheyAre) {
  Program program = playing("Tells");
  program.arguments.insert(program.arguments.end(), {"a b", "", R"(say \"hi")", R"(C:\a b\)", "%PATH% & $HOME"});
  program.variables = {{"GIVEN", "x=y"}, {"PATH", std::nullopt}};
  program.folder = "tests";
  ChildProcess child(program);
  EXPECT_TRUE(child.write("hello\n"));
  const std::string output = all_output(child);
  EXPECT_TRUE(output.ends_with(R"(<a b><><say \"hi"><C:\a b\><%PATH% & $HOME>hello x=y 0 tests)")) << output;
  EXPECT_EQ(child.status_within(1min), 7);
  EXPECT_FALSE(child.write("too late"));
}

TEST(ChildProcess, EndingItFreesItsReaderAndWriter) {
  ChildProcess child(playing("Sleeps"));
  const std::jthread reader([&] { all_output(child); });
  const std::jthread writer([&] { EXPECT_FALSE(child.write(std::string(std::size_t{1} << 24, 'x'))); });
  EXPECT_EQ(child.status_within(100ms), std::nullopt);
  child.end(10ms);
  EXPECT_GT(child.status_within(0ms), 128);
}

TEST(ChildProcess, ThatCannotStartIsAnError) {
  EXPECT_THROW(ChildProcess({.command = "no-such-program"}), Error);
  Program lost = playing("Sleeps");
  lost.folder = "no-such-folder";
  EXPECT_THROW(ChildProcess{lost}, Error);
}

}  // namespace
}  // namespace varve
