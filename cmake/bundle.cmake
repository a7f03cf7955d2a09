# Runs at install time, with `strip` and `patchelf` set.

function(copy_stripped from to)
  message(STATUS "Installing: ${to}")
  execute_process(COMMAND "${strip}" --strip-unneeded -o "${to}" "${from}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Copies programs to bin/, and the libraries that they need, other than glibc's, to lib/.
function(bundle)
  set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
  file(MAKE_DIRECTORY "${prefix}/bin" "${prefix}/lib")
  foreach(program IN LISTS ARGN)
    cmake_path(GET program FILENAME name)
    copy_stripped("${program}" "${prefix}/bin/${name}")
    execute_process(COMMAND "${patchelf}" --force-rpath --set-rpath "$ORIGIN/../lib" "${prefix}/bin/${name}"
                    COMMAND_ERROR_IS_FATAL ANY)
  endforeach()

  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${ARGN} RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|util)\\.so")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    copy_stripped("${library}" "${prefix}/lib/${name}")
  endforeach()
endfunction()
