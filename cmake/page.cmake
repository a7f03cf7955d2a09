# The web page, bundled from web/ into a C++ source.

find_program(VARVE_NODE node REQUIRED)
find_program(VARVE_NPM npm REQUIRED)

# Gives `target` the function `page_files()`. The work is done on a copy, so presets and web/node_modules never meet.
function(varve_embed_page target)
  set(web ${PROJECT_SOURCE_DIR}/web)
  set(folder ${CMAKE_BINARY_DIR}/web)
  file(MAKE_DIRECTORY ${folder})

  set(manifests ${web}/package.json ${web}/package-lock.json ${web}/.npmrc)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_npm.cmake)
  add_custom_command(
    OUTPUT ${folder}/installed
    COMMAND ${CMAKE_COMMAND} -E copy ${manifests} ${folder}
    COMMAND ${CMAKE_COMMAND} -Dnode=${VARVE_NODE} -Dnpm=${VARVE_NPM} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch installed
    DEPENDS ${manifests} ${script}
    WORKING_DIRECTORY ${folder}
    COMMENT "Fetching the web page's libraries"
    VERBATIM)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${web}/src/*)
  set(tools ${web}/bundle.ts ${web}/tsconfig.json)
  add_custom_command(
    OUTPUT ${folder}/page_files.cpp
    COMMAND ${CMAKE_COMMAND} -E rm -rf src
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${web}/src src
    COMMAND ${CMAKE_COMMAND} -E copy ${tools} ${folder}
    COMMAND ${VARVE_NODE} bundle.ts page_files.cpp
    DEPENDS ${folder}/installed ${sources} ${tools}
    WORKING_DIRECTORY ${folder}
    COMMENT "Bundling the web page"
    VERBATIM)

  # A library of its own, or every source of `target` would wait for npm.
  add_library(varve_page OBJECT ${folder}/page_files.cpp)
  target_link_libraries(varve_page PRIVATE varve_base)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:varve_page>)
endfunction()
