#if defined(__SANITIZE_ADDRESS__)

#include <gtest/gtest.h>
#include <sanitizer/asan_interface.h>

TEST(Fibers, GetNoSecondStacksFromTheSanitizer) { EXPECT_EQ(__asan_get_current_fake_stack(), nullptr); }

#endif
