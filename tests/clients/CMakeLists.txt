add_executable(scripted_server scripted_server.cpp)
target_link_libraries(scripted_server PRIVATE varve_test_support varve_server)
varve_warnings(scripted_server)

add_test(NAME clients COMMAND python3 -B -m unittest discover -s tests/clients WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(clients PROPERTIES ENVIRONMENT SCRIPTED_SERVER=$<TARGET_FILE:scripted_server>)
