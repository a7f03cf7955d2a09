# Runs at build time, with `cargo`, `linker`, `crate` (its sources), `folder` (cargo's own), `results` (file names) and
# `built` (where they go) set. `windows` asks for a cross build.

# cargo writes a lock file beside the manifest, so it gets a copy. With that file, later builds need no network.
file(SHA256 ${crate}/Cargo.toml pins)
file(GLOB sources ${crate}/*.rs)
file(COPY ${crate}/Cargo.toml ${sources} DESTINATION ${folder}/${pins})

cmake_path(REPLACE_FILENAME cargo rustc OUTPUT_VARIABLE rustc)
set(ENV{RUSTC} ${rustc})
set(ENV{CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER} ${linker})
if(windows)
  # conda-forge has Rust's standard library for MinGW only as source, which a stable cargo builds only if told so.
  set(target x86_64-pc-windows-gnu)
  set(cross --target ${target} -Zbuild-std=std,panic_unwind)
  set(ENV{RUSTC_BOOTSTRAP} 1)
  set(ENV{PCRE2_SYS_STATIC} 1)
endif()
execute_process(COMMAND ${cargo} build --quiet --release --target-dir ${folder} ${cross}
                WORKING_DIRECTORY ${folder}/${pins} RESULT_VARIABLE failed)
if(failed)
  cmake_path(GET crate FILENAME name)
  message(FATAL_ERROR "cargo could not build ${name}. The first build fetches it from Rust's package registry: "
                      "check the network, or name a mirror in ~/.cargo/config.toml, and try again.")
endif()

foreach(file IN LISTS results)
  file(COPY_FILE ${folder}/${target}/release/${file} ${built}/${file})
endforeach()
