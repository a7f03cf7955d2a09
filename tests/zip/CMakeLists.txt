if(WIN32)
  add_test(NAME zip COMMAND python3 -B -m unittest discover -s tests/zip WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(zip PROPERTIES ENVIRONMENT WINDOWS_BUILD=${CMAKE_BINARY_DIR})
endif()
