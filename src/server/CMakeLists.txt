find_package(nlohmann_json REQUIRED)
# The header alone: its CMake package would also link OpenSSL and zstd.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
add_library(varve_httplib INTERFACE)
target_include_directories(varve_httplib SYSTEM INTERFACE ${HTTPLIB_INCLUDE_DIR})
target_compile_definitions(varve_httplib INTERFACE CPPHTTPLIB_LISTEN_BACKLOG=512)

varve_library(server USES chat PRIVATE varve_httplib nlohmann_json::nlohmann_json SUBFOLDERS mcp painting)
set_source_files_properties(mcp/client.cpp PROPERTIES COMPILE_DEFINITIONS VARVE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(description_routes.cpp status_routes.cpp telemetry_route.cpp
                            PROPERTIES COMPILE_DEFINITIONS VARVE_VERSION="${PROJECT_VERSION}")
varve_embed_page(varve_server)
