find_package(nlohmann_json REQUIRED)
varve_test(commands USES app httplib PRIVATE GTest::gmock nlohmann_json::nlohmann_json)
add_dependencies(commands_test varve)
