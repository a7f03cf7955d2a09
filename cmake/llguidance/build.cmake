# Runs at build time, with `cargo`, `linker`, `folder` (cargo's own) and `built` (for the results) set.

# cargo writes a lock file beside the manifest, so it gets a copy. With that file, later builds need no network.
file(SHA256 ${CMAKE_CURRENT_LIST_DIR}/Cargo.toml pins)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/Cargo.toml ${CMAKE_CURRENT_LIST_DIR}/lib.rs DESTINATION ${folder}/${pins})

cmake_path(REPLACE_FILENAME cargo rustc OUTPUT_VARIABLE rustc)
set(ENV{RUSTC} ${rustc})
set(ENV{CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER} ${linker})
execute_process(COMMAND ${cargo} build --quiet --release --target-dir ${folder} WORKING_DIRECTORY ${folder}/${pins}
                RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "cargo could not build llguidance. The first build fetches it from Rust's package registry: "
                      "check the network, or name a mirror in ~/.cargo/config.toml, and try again.")
endif()

foreach(file libvarve_llguidance.a llguidance.h)
  file(COPY_FILE ${folder}/release/${file} ${built}/${file})
endforeach()
