set(VARVE_GPU_ARCHS "" CACHE STRING "Cards to compile kernels for, such as sm_90;gfx1100;gfx1201")

if(VARVE_GPU_ARCHS MATCHES "sm_")
  find_program(VARVE_NVCC nvcc REQUIRED)
  execute_process(COMMAND ${VARVE_NVCC} --version OUTPUT_VARIABLE nvcc_version COMMAND_ERROR_IS_FATAL ANY)
  if(nvcc_version MATCHES "V13\\.2\\.(51|78)")
    message(FATAL_ERROR "The nvcc of CUDA 13.2.0 and 13.2.1 is reported to miscompile quantised kernels. Use 13.0.")
  endif()
endif()
if(VARVE_GPU_ARCHS MATCHES "gfx")
  find_program(VARVE_CLANG clang++ REQUIRED)
endif()

# Sets `result` to the command that compiles device code for `architecture`, without its files.
function(varve_kernel_compiler architecture result)
  if(architecture MATCHES "^sm_[0-9]+$")
    set(command ${VARVE_NVCC} -ccbin ${VARVE_HOST_COMPILER} -x cu -cubin -arch=${architecture} -Xptxas=-warn-spills)
  elseif(architecture MATCHES "^gfx1[12][0-9]+$")
    set(command ${VARVE_CLANG} -x hip --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc
                -mcode-object-version=5 --offload-arch=${architecture} -fno-strict-aliasing -Wall)
  else()
    message(FATAL_ERROR "VARVE_GPU_ARCHS has '${architecture}'. Use names such as sm_90, gfx1100 or gfx1201.")
  endif()
  set(${result} ${command} -c -std=c++20 -O3 -I${PROJECT_SOURCE_DIR}/src PARENT_SCOPE)
endfunction()

# Compiles one file of kernels, and adds it to the caller's `objects`, `definitions` and `entries`.
macro(varve_embed_kernel source architecture portable)
  varve_kernel_compiler(${architecture} compile)
  get_filename_component(stem ${source} NAME_WE)
  if(${portable})
    string(APPEND stem _portable)
    list(APPEND compile -DVARVE_PORTABLE)
  endif()
  set(symbol varve_${name}_${stem}_${architecture})
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.${architecture}.o)
  if(${architecture} MATCHES "^gfx")  # clang writes no dependency file when it compiles for the device alone
    file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/src/*.h)
    set(tracking DEPENDS ${headers})
  else()
    set(tracking -MD -MF ${object}.d DEPFILE ${object}.d)
  endif()
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${compile} ${source} -o ${object} ${tracking}
    DEPENDS ${source}
    COMMENT "Compiling ${stem} for ${architecture}"
    VERBATIM)
  list(APPEND objects ${object})
  string(APPEND definitions "VARVE_EMBED(${symbol}, \"${object}\");\n")
  string(APPEND entries "      {\"${architecture}\", {${symbol}, ${symbol}_end}, ${portable}},\n")
endmacro()

# Compiles the .cu files that follow for each architecture, and gives `target` a function
# `std::vector<CodeObject> varve::gpu::NAME()` that lists the results. Those named after PORTABLE_SIBLINGS are compiled
# for NVIDIA's cards a second time, with VARVE_PORTABLE.
function(varve_embed_kernels target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" PORTABLE_SIBLINGS)
  set(objects "")
  set(definitions "")
  set(entries "")
  foreach(architecture IN LISTS VARVE_GPU_ARCHS)
    foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
      varve_embed_kernel(${source} ${architecture} false)
      cmake_path(GET source FILENAME file)
      if(architecture MATCHES "^sm_" AND file IN_LIST arg_PORTABLE_SIBLINGS)
        varve_embed_kernel(${source} ${architecture} true)
      endif()
    endforeach()
  endforeach()
  set(listing ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embedded_kernels.cpp.in ${listing} @ONLY)
  set_source_files_properties(${listing} PROPERTIES OBJECT_DEPENDS "${objects}")
  target_sources(${target} PRIVATE ${listing})
endfunction()

# Kernels cast between types freely, and are too slow to emulate unoptimised.
set(VARVE_EMULATOR_OPTIONS -O2 -mf16c -fno-strict-aliasing -fno-math-errno -fno-stack-protector -ftls-model=initial-exec)

# Compiles the .cu files that follow into `target` as C++, for the emulator.
function(varve_emulate_kernels target)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${VARVE_EMULATOR_OPTIONS}")
  target_sources(${target} PRIVATE ${ARGN})
endfunction()
