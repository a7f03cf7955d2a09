#include "platform/curl.h"

#include "base/error.h"

namespace varve {

const Curl& curl() {
  try {
    static const Curl functions;
    return functions;
  } catch (const Error& error) {
    fail("reaching a web address needs libcurl; install it, or use a local file or program ({})", error.what());
  }
}

}  // namespace varve
