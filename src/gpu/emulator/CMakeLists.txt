varve_library(gpu_emulator_code USES gpu PRIVATE Threads::Threads)
target_compile_options(varve_gpu_emulator_code PRIVATE ${VARVE_EMULATOR_OPTIONS})
# The tests' HIP runtime is a shared library with all of this in it.
set_target_properties(varve_gpu_emulator_code PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
varve_emulate_kernels(varve_gpu_emulator_code ${kernels})

# Kernels register themselves, and nothing else refers to them.
add_library(varve_gpu_emulator INTERFACE)
target_link_libraries(varve_gpu_emulator INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,varve_gpu_emulator_code>)
