#include "platform/windows/system.h"

#include <system_error>

namespace varve {

std::string windows_reason(DWORD error) {
  return std::system_category().default_error_condition(static_cast<int>(error)).message();
}

}  // namespace varve
