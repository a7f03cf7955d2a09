find_package(nlohmann_json REQUIRED)
varve_test(config USES app PRIVATE GTest::gmock nlohmann_json::nlohmann_json)

add_test(NAME configured COMMAND python3 -B -m unittest discover -s tests/config WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(configured PROPERTIES ENVIRONMENT VARVE=$<TARGET_FILE:varve>)
