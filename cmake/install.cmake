# `cmake --install` makes a folder that can be moved to any Linux machine with glibc 2.28, and CPack an archive
# of that. `--component tests` adds whichever other programs have been built.

find_program(VARVE_PATCHELF patchelf REQUIRED)
install(CODE "
  set(built \"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\")
  set(strip \"${CMAKE_STRIP}\")
  set(patchelf \"${VARVE_PATCHELF}\")
  include(\"${CMAKE_CURRENT_LIST_DIR}/bundle.cmake\")
" ALL_COMPONENTS)

install(CODE [[bundle("${built}/varve")]] COMPONENT varve)
file(GLOB readmes README*.md)
install(FILES LICENSE NOTICE ${readmes} DESTINATION . COMPONENT varve)
install(DIRECTORY docs examples DESTINATION . COMPONENT varve)
install(CODE [[
  file(GLOB programs "${built}/*")
  list(REMOVE_ITEM programs "${built}/varve")
  bundle(${programs})
]] COMPONENT tests EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR TXZ)
set(CPACK_PACKAGE_FILE_NAME varve-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_PACKAGE_CHECKSUM SHA256)
include(CPack)
