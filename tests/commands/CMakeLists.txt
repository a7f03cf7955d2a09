varve_test(commands USES app httplib PRIVATE GTest::gmock)
add_dependencies(commands_test varve)
