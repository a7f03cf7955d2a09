# `varve --lib-dir BUILD/hip-stub` runs on an emulated Radeon, if the program has kernels for gfx1100.
add_library(hip_stub MODULE stub/hip_stub.cpp ${PROJECT_SOURCE_DIR}/src/base/error.cpp)
target_link_libraries(hip_stub PRIVATE varve_gpu_emulator)
varve_warnings(hip_stub)
set_target_properties(hip_stub PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/hip-stub CXX_VISIBILITY_PRESET hidden)
if(WIN32)
  set_target_properties(hip_stub PROPERTIES PREFIX "" OUTPUT_NAME amdhip64_7)
else()
  set_target_properties(hip_stub PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.7)
endif()

varve_test(hip USES app PRIVATE GTest::gmock)
target_compile_definitions(hip_test PRIVATE VARVE_HIP_STUB="$<TARGET_FILE:hip_stub>")
add_dependencies(hip_test hip_stub)
