cmake_minimum_required(VERSION 3.25)
project(varve VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

option(VARVE_TESTS "Build the tests" ON)
option(VARVE_FUZZ "Build the fuzz targets for libFuzzer; needs clang" OFF)
if(VARVE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# What compiles for the machine that builds, as cargo and nvcc need.
set(VARVE_HOST_COMPILER ${CMAKE_CXX_COMPILER})
if(CMAKE_CROSSCOMPILING)
  find_program(VARVE_LINUX_COMPILER x86_64-conda-linux-gnu-g++ REQUIRED)
  set(VARVE_HOST_COMPILER ${VARVE_LINUX_COMPILER})
endif()

include(cmake/targets.cmake)
include(cmake/crates.cmake)
include(cmake/page.cmake)
if(WIN32)
  include(cmake/windows/libraries.cmake)
endif()

# A folder may use only those before it.
set(VARVE_FOLDERS base platform format text ops cpu gpu tiers model engine chat server app)
foreach(folder IN LISTS VARVE_FOLDERS)
  add_subdirectory(src/${folder})
endforeach()

if(VARVE_TESTS)
  find_package(GTest REQUIRED)
  enable_testing()
  add_subdirectory(tests)
endif()

if(WIN32)
  include(cmake/windows/precompiled.cmake)
  include(cmake/windows/zip.cmake)
else()
  include(cmake/install.cmake)
endif()
