include(${PROJECT_SOURCE_DIR}/cmake/kernels.cmake)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.cu)

varve_library(gpu USES ops platform SUBFOLDERS launch experts vendors)
varve_embed_kernels(varve_gpu built_in_code ${kernels})

add_subdirectory(emulator EXCLUDE_FROM_ALL)
