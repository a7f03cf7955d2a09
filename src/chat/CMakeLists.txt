find_package(nlohmann_json REQUIRED)
varve_library(chat USES engine text PRIVATE llguidance nlohmann_json::nlohmann_json)

# Its loops pass over every pixel.
set_source_files_properties(image_scaling.cpp PROPERTIES COMPILE_OPTIONS -O3)
