find_package(nlohmann_json REQUIRED)
varve_test(server USES app httplib PRIVATE nlohmann_json::nlohmann_json)
