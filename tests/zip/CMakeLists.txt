if(WIN32)
  add_library(bcryptprimitives MODULE process_prng.cpp)
  target_link_libraries(bcryptprimitives PRIVATE bcrypt)
  set_target_properties(bcryptprimitives PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/wine-path)

  add_test(NAME zip COMMAND python3 -B -m unittest discover -s tests/zip WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(zip PROPERTIES ENVIRONMENT WINDOWS_BUILD=${CMAKE_BINARY_DIR})
endif()
