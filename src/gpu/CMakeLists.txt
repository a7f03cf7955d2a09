include(${PROJECT_SOURCE_DIR}/cmake/kernels.cmake)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.cu)

varve_library(gpu USES ops platform SUBFOLDERS launch experts vendors)
varve_embed_kernels(varve_gpu built_in_code ${kernels}
                    PORTABLE_SIBLINGS expert_product.cu hyper_down.cu hyper_many.cu hyper_up.cu project.cu)

add_subdirectory(emulator EXCLUDE_FROM_ALL)
