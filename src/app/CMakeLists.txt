find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

varve_library(app USES server gpu SUBFOLDERS bench PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json SUBFOLDERS config connect hub)
# Only the header: the library is loaded when something is downloaded.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
target_include_directories(varve_app SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
if(WIN32)
  target_link_libraries(varve_app PRIVATE CURL::libcurl)
endif()
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS VARVE_VERSION="${PROJECT_VERSION}")

add_executable(varve program/main.cpp)
target_link_libraries(varve PRIVATE varve_app)
varve_warnings(varve)
