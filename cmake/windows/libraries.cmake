# The libraries that are not just headers, built for Windows under the names that `find_package` gives on Linux.

foreach(package fmt gtest pcre2 utf8proc)
  file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake)
endforeach()
find_path(VARVE_HEADERS fmt/format.h REQUIRED)

add_library(fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
target_include_directories(fmt SYSTEM PUBLIC ${VARVE_HEADERS})
add_library(fmt::fmt ALIAS fmt)

varve_crate(c_libraries ${CMAKE_CURRENT_LIST_DIR}/c_libraries)
target_compile_definitions(c_libraries INTERFACE CURL_STATICLIB PCRE2_STATIC UTF8PROC_STATIC)
target_link_libraries(c_libraries INTERFACE bcrypt crypt32 iphlpapi secur32)
foreach(name CURL::libcurl PCRE2::8BIT utf8proc::utf8proc)
  add_library(${name} ALIAS c_libraries)
endforeach()

if(VARVE_TESTS)
  set(VARVE_GOOGLETEST /usr/src/googletest CACHE PATH "GoogleTest's sources, as Debian's package has them")
  foreach(part test mock)
    set(sources ${VARVE_GOOGLETEST}/google${part})
    add_library(g${part} STATIC ${sources}/src/g${part}-all.cc)
    # Not as system headers, so that they come before those of the Linux build's version.
    target_include_directories(g${part} PUBLIC ${sources}/include PRIVATE ${sources})
    target_compile_options(g${part} PRIVATE -O1)
    add_library(GTest::g${part} ALIAS g${part})
  endforeach()
  target_link_libraries(gmock PUBLIC gtest)
  add_library(gtest_main STATIC ${VARVE_GOOGLETEST}/googletest/src/gtest_main.cc)
  target_link_libraries(gtest_main PUBLIC gtest)
  add_library(GTest::gtest_main ALIAS gtest_main)
endif()
