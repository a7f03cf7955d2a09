# Cross-compiles for 64-bit Windows 10 or later, with conda-forge's MinGW-w64.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

# On Windows GCC spills AVX registers with aligned moves to a stack that it has not aligned (its bug 54412), so the
# assembler turns every such move into an unaligned one.
set(CMAKE_CXX_FLAGS_INIT "-Wa,-muse-unaligned-vector-move,-mbig-obj -D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN")

# A program needs no library but the system's own, and its threads get as much stack as on Linux.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -Wl,--stack,8388608")
set(CMAKE_MODULE_LINKER_FLAGS_INIT -static)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -static)
