#include "format/saved_text.h"

#include <gtest/gtest.h>

namespace varve {
namespace {

TEST(SavedText, IsTheSameFromEveryEditor) {
  for (const char* saved : {"x\n\ny\n", "x\r\n\r\ny\r\n", "x\r\ry\r", "\xEF\xBB\xBFx\r\r\ny\n"}) {
    EXPECT_EQ(plain_text(saved), "x\n\ny\n");
  }
  EXPECT_EQ(plain_text("x\xEF\xBB\xBF"), "x\xEF\xBB\xBF");
}

}  // namespace
}  // namespace varve
