#pragma once

#include <filesystem>
#include <string>

namespace varve {

/// A shared library, found as the system finds them. It stays loaded until the process ends, because graphics drivers
/// leave threads running in their code.
class DynamicLibrary {
 public:
  /// Throws with the system's reason if the library cannot be loaded.
  explicit DynamicLibrary(std::string name);

  /// Null if the library has no such symbol.
  void* find(const char* symbol) const;

  /// The file that defines the symbol, with links followed. Empty if there is none.
  std::filesystem::path file_of(const char* symbol) const;

  /// Throws if the library has no such symbol.
  template <class Function>
  Function* function(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::string name_;
  void* handle_;
};

}  // namespace varve
