# The target `zip`: varve-windows.zip in the build folder, which holds all that a user needs.

set(folder ${CMAKE_BINARY_DIR}/zip/varve)
add_custom_target(
  zip
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
  COMMAND ${CMAKE_STRIP} -o ${folder}/varve.exe $<TARGET_FILE:varve>
  COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE ${folder}
  COMMAND ${CMAKE_COMMAND} -E chdir zip ${CMAKE_COMMAND} -E tar cf ../varve-windows.zip --format=zip varve
  WORKING_DIRECTORY ${CMAKE_BINARY_DIR}
  VERBATIM)
