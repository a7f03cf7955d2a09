find_package(nlohmann_json REQUIRED)
varve_library(chat USES engine text PRIVATE llguidance nlohmann_json::nlohmann_json)
