#include <gtest/gtest.h>

#include "app/shell_word.h"
#include "support/child_output.h"

namespace varve::testing {
namespace {

std::string as_a_shell_reads(const std::string& words) {
  ChildProcess shell({.command = "sh", .arguments = {"-c", "printf '<%s>' " + words}});
  return all_output(shell);
}

TEST(ShellWord, ReachesAProgramUnchanged) {
  std::string words, expected;
  const auto add = [&](const std::string& text) {
    words += shell_word(text) + " ";
    expected += "<" + text + ">";
  };
  for (char letter = ' '; letter <= '~'; ++letter) {
    add({letter});
    add({'a', letter, 'b'});
  }
  for (const char* text : {"", "/home/o'neil/$HOME", "two\nlines", "http://[::1]:81", "/home/小明"}) add(text);
  EXPECT_EQ(as_a_shell_reads(words), expected);
}

TEST(ShellWord, LeavesAnOrdinaryPathBare) {
  EXPECT_EQ(shell_word("/home/小明/.config/open-webui.env"), "/home/小明/.config/open-webui.env");
}

}  // namespace
}  // namespace varve::testing
