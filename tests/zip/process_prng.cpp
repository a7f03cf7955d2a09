// The one function of Windows 10 that Rust's standard library needs and Wine 8 lacks. It is not in the zip.

#include <windows.h>

// After windows.h, which it needs.
#include <bcrypt.h>

extern "C" __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) {
  return BCryptGenRandom(nullptr, bytes, static_cast<ULONG>(count), BCRYPT_USE_SYSTEM_PREFERRED_RNG) == 0;
}
