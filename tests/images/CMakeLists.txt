find_package(nlohmann_json REQUIRED)
varve_test(images USES server httplib gpu_emulator PRIVATE nlohmann_json::nlohmann_json)
