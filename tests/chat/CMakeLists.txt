varve_test(chat USES chat PRIVATE GTest::gmock)
