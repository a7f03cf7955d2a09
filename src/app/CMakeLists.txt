find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

varve_library(app USES server gpu PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json
              SUBFOLDERS bench bench/remote config connect hub)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS VARVE_VERSION="${PROJECT_VERSION}")

add_executable(varve program/main.cpp)
target_link_libraries(varve PRIVATE varve_app)
varve_warnings(varve)
