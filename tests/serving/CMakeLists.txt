find_package(nlohmann_json REQUIRED)
varve_test(serving USES server PRIVATE nlohmann_json::nlohmann_json)
