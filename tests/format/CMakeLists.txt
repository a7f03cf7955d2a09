find_package(nlohmann_json REQUIRED)
varve_test(format USES format PRIVATE nlohmann_json::nlohmann_json)
