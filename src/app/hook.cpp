#include "app/hook.h"

#include "base/error.h"
#include "base/log.h"
#include "text/utf8.h"

namespace varve {

void run_hook(const Hook& hook, const std::function<bool()>& wanted) {
  try {
    ChildProcess child(hook.program);
    run_to_its_end(child, hook.timeout, wanted, [](std::string_view output) { log_line(trim_end(output)); });
  } catch (const Error& error) {
    if (hook.strict) fail("before_load failed: {}", error.what());
    log_warning("before_load failed: {}", error.what());
  }
}

}  // namespace varve
