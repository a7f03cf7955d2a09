varve_test(text USES text PRIVATE GTest::gmock)
