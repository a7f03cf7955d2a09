varve_test(commands USES app httplib PRIVATE GTest::gmock)
