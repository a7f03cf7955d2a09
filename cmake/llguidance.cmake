# The target `llguidance`. conda-forge has it only as a Python module, so cargo builds it from its pinned crates.

find_program(VARVE_CARGO cargo REQUIRED)
string(REGEX REPLACE "(clan)?g[+][+]$" "gcc" linker "${CMAKE_CXX_COMPILER}")

# Beside ccache's files, if it has a place, one build serves every preset and checkout.
set(cargo_folder ${CMAKE_BINARY_DIR}/cargo)
if(DEFINED ENV{CCACHE_DIR})
  cmake_path(SET cargo_folder NORMALIZE "$ENV{CCACHE_DIR}/../cargo")
endif()

set(crate ${CMAKE_CURRENT_LIST_DIR}/llguidance)
set(built ${CMAKE_BINARY_DIR}/llguidance)
file(MAKE_DIRECTORY ${built})
add_custom_command(
  OUTPUT ${built}/libvarve_llguidance.a ${built}/llguidance.h
  COMMAND ${CMAKE_COMMAND} -Dcargo=${VARVE_CARGO} -Dlinker=${linker} -Dfolder=${cargo_folder} -Dbuilt=${built}
          -P ${crate}/build.cmake
  DEPENDS ${crate}/Cargo.toml ${crate}/build.cmake ${crate}/lib.rs
  COMMENT "Building llguidance"
  VERBATIM)
add_custom_target(llguidance_build DEPENDS ${built}/libvarve_llguidance.a ${built}/llguidance.h)

add_library(llguidance STATIC IMPORTED)
add_dependencies(llguidance llguidance_build)
set_target_properties(llguidance PROPERTIES IMPORTED_LOCATION ${built}/libvarve_llguidance.a)
target_include_directories(llguidance INTERFACE ${built})
target_link_libraries(llguidance INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
