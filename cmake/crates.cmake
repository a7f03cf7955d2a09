# Libraries that cargo builds from pinned crates.

find_program(VARVE_CARGO cargo REQUIRED)

# The static library `name`, from the crate in the folder `crate`. The headers that its build writes may follow.
function(varve_crate name crate)
  # Beside ccache's files, if it has a place, one build serves every preset and checkout.
  set(folder ${CMAKE_BINARY_DIR}/cargo)
  if(DEFINED ENV{CCACHE_DIR})
    cmake_path(SET folder NORMALIZE "$ENV{CCACHE_DIR}/../cargo")
  endif()
  if(WIN32)
    string(APPEND folder -windows)
  endif()
  string(REGEX REPLACE "(clan)?g[+][+]$" "gcc" linker "${VARVE_HOST_COMPILER}")

  set(built ${CMAKE_BINARY_DIR}/${name})
  file(MAKE_DIRECTORY ${built})
  set(results libvarve_${name}.a ${ARGN})
  list(TRANSFORM results PREPEND ${built}/ OUTPUT_VARIABLE outputs)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_cargo.cmake)
  file(GLOB sources ${crate}/*.rs)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${CMAKE_COMMAND} -Dcargo=${VARVE_CARGO} -Dlinker=${linker} -Dcrate=${crate} -Dfolder=${folder}
            "-Dresults=${results}" -Dbuilt=${built} -Dwindows=${WIN32} -P ${script}
    DEPENDS ${crate}/Cargo.toml ${sources} ${script}
    COMMENT "Building ${name}"
    VERBATIM)
  add_custom_target(${name}_build DEPENDS ${outputs})

  add_library(${name} STATIC IMPORTED)
  add_dependencies(${name} ${name}_build)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${built}/libvarve_${name}.a)
  target_include_directories(${name} INTERFACE ${built})
  target_link_libraries(${name} INTERFACE Threads::Threads ${CMAKE_DL_LIBS} "$<$<PLATFORM_ID:Windows>:ntdll;userenv;ws2_32>")
endfunction()

# conda-forge has it only as a Python module. The same library brings SHA-256, and image decoders that are safe
# from damaged files and compile for Windows too.
varve_crate(llguidance ${CMAKE_CURRENT_LIST_DIR}/rust llguidance.h)
