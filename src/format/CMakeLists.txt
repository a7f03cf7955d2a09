find_package(nlohmann_json REQUIRED)
varve_library(format USES platform PRIVATE nlohmann_json::nlohmann_json SUBFOLDERS hugging_face)

# Every weight passes through this at load, and the formats' loops rely on being unrolled.
set_source_files_properties(pack.cpp PROPERTIES COMPILE_OPTIONS -O3)
