# `cmake --install` makes a folder that can be moved to any Linux machine with glibc 2.28.
# `--component tests` adds whichever other programs have been built.

find_program(VARVE_PATCHELF patchelf REQUIRED)
install(CODE "
  set(built \"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\")
  set(strip \"${CMAKE_STRIP}\")
  set(patchelf \"${VARVE_PATCHELF}\")
  include(\"${CMAKE_CURRENT_LIST_DIR}/bundle.cmake\")
" ALL_COMPONENTS)

install(CODE [[bundle("${built}/varve")]] COMPONENT varve)
install(FILES LICENSE NOTICE DESTINATION . COMPONENT varve)
install(CODE [[
  file(GLOB programs "${built}/*")
  list(REMOVE_ITEM programs "${built}/varve")
  bundle(${programs})
]] COMPONENT tests EXCLUDE_FROM_ALL)
