#include <aclapi.h>

#include <cstdlib>
#include <fstream>

#include "support/system.h"

namespace varve::testing {

void set_variable(const char* name, const std::string& value) { _putenv_s(name, value.c_str()); }

bool is_private(const std::filesystem::path& file) {
  ACL* rights = nullptr;
  void* description = nullptr;
  GetNamedSecurityInfoW(file.c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr, &rights, nullptr,
                        &description);
  int users = 0;
  for (DWORD index = 0; rights != nullptr && index < rights->AceCount; ++index) {
    void* entry = nullptr;
    GetAce(rights, index, &entry);
    if (!IsWellKnownSid(&static_cast<ACCESS_ALLOWED_ACE*>(entry)->SidStart, WinLocalSystemSid)) ++users;
  }
  LocalFree(description);
  return users == 1 && std::fstream(file).is_open();
}

}  // namespace varve::testing
