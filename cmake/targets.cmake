# GoogleTest sets this later. Without it here, a second configure would add the flag and so rebuild everything.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# A file such as serve_linux_test.cpp or system_windows.cpp is compiled for its own system only.
set(VARVE_OTHER_SYSTEM "_windows(_test)?[.]cpp$")
if(WIN32)
  set(VARVE_OTHER_SYSTEM "_linux(_test)?[.]cpp$")
endif()

function(varve_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
endfunction()

# The library `varve_NAME`, from the .cpp files of the current folder (and of SUBFOLDERS).
function(varve_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PRIVATE;SUBFOLDERS")
  list(TRANSFORM arg_SUBFOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${arg_SUBFOLDERS})
  list(FILTER sources EXCLUDE REGEX ${VARVE_OTHER_SYSTEM})
  list(TRANSFORM arg_USES PREPEND varve_)
  if(sources)
    add_library(varve_${name} STATIC ${sources})
    target_link_libraries(varve_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
    varve_warnings(varve_${name})
  else()
    add_library(varve_${name} INTERFACE)
    target_link_libraries(varve_${name} INTERFACE ${arg_USES})
  endif()
endfunction()

# The test program `NAME_test`, from the .cpp files of the current folder.
function(varve_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX ${VARVE_OTHER_SYSTEM})
  list(TRANSFORM arg_USES PREPEND varve_)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE varve_test_support ${arg_USES} ${arg_PRIVATE} GTest::gtest_main)
  varve_warnings(${name}_test)
  target_compile_options(${name}_test PRIVATE -O1)  # a test takes longer to optimise than to run
  set_property(GLOBAL APPEND PROPERTY VARVE_SUITES ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
