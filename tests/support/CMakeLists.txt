varve_library(test_support USES format)
target_include_directories(varve_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(varve_test_support PUBLIC GTest::gtest)
