# The headers are shared. Each system has a folder with its side of them.
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
varve_library(platform USES base PRIVATE ${CMAKE_DL_LIBS} SUBFOLDERS ${system})

# Only the header: on Linux the library is loaded when it is first needed.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
target_include_directories(varve_platform SYSTEM PRIVATE ${CURL_INCLUDE_DIR})

if(WIN32)
  # Linked into every program, though nothing refers to it.
  enable_language(RC)
  add_library(varve_program OBJECT windows/program/start.cpp windows/program/program.rc)
  set_source_files_properties(windows/program/program.rc PROPERTIES OBJECT_DEPENDS
                              ${CMAKE_CURRENT_SOURCE_DIR}/windows/program/program.manifest)
  target_link_libraries(varve_program PRIVATE varve_base)
  varve_warnings(varve_program)
  target_link_libraries(varve_platform PUBLIC CURL::libcurl)
  set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
  target_link_libraries(varve_platform INTERFACE $<${is_program}:$<TARGET_OBJECTS:varve_program>> setupapi winmm ws2_32)
endif()
