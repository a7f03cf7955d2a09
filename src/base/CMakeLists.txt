find_package(fmt REQUIRED)
varve_library(base)
target_include_directories(varve_base PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(varve_base PUBLIC fmt::fmt Threads::Threads)
