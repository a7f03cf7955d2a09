#include "gpu/cuda_api.h"

#include "base/error.h"

namespace varve::gpu::cuda {
namespace {

constexpr int kOldestVersion = 13000;

void check(const Api& calls, Result result, std::string_view action) {
  if (result == Result::kSuccess) return;
  const char* text = nullptr;
  calls.error_text(result, &text);
  fail("NVIDIA's driver could not {}: {} (error {})", action, text != nullptr ? text : "unknown reason",
       static_cast<int>(result));
}

struct StartedApi : Api {
  StartedApi() {
    int cuda = 0;
    check(*this, version(&cuda), "report its version");
    if (cuda < kOldestVersion) {
      fail("NVIDIA's driver supports CUDA {}.{}, and 13.0 is needed. Install driver 580 or later.", cuda / 1000,
           cuda % 1000 / 10);
    }
    check(*this, init(0), "start");
  }
};

}  // namespace

const Api& api() {
  static const StartedApi calls;
  return calls;
}

void check(Result result, std::string_view action) { check(api(), result, action); }

}  // namespace varve::gpu::cuda
