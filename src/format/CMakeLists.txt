find_package(nlohmann_json REQUIRED)
varve_library(format USES platform PRIVATE nlohmann_json::nlohmann_json SUBFOLDERS hugging_face)
