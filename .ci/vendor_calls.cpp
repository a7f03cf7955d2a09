// Compiles only if src/gpu/vendors agrees with the vendors' headers. See check_vendor_calls.sh.

#include <cuda.h>
#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <type_traits>

#include "gpu/vendors/cuda_api.h"
#include "gpu/vendors/hip_api.h"

namespace varve::gpu {

/// Whether two types are passed alike and, if both are pointers, lead to the same size.
template <class Ours, class Theirs>
constexpr bool alike() {
  using OurTarget = std::remove_pointer_t<Ours>;
  using TheirTarget = std::remove_pointer_t<Theirs>;
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs> && !std::is_void_v<OurTarget>) {
    return sizeof(OurTarget) == sizeof(TheirTarget);
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class... Ours, class TheirResult, class... Theirs>
constexpr bool alike(Result (*)(Ours...), TheirResult (*)(Theirs...)) {
  return alike<Result, TheirResult>() && (alike<Ours, Theirs>() && ...);
}

#define NAME_OF(function) #function
// cuda.h renames a function whose parameters have changed, and the library keeps the old one under the old name.
#define SAME_CALL(vendor, ours, theirs)                                                 \
  static_assert(alike(decltype(vendor::Api::ours){}, &::theirs), #theirs " is unlike"); \
  static_assert(std::string_view(#theirs) == NAME_OF(theirs), #theirs " has a successor")
#include "calls.inc"

template <class Ours, class... Theirs>
constexpr bool same(Ours ours, Theirs... theirs) {
  return ((static_cast<std::int64_t>(ours) == static_cast<std::int64_t>(theirs)) && ...);
}

static_assert(same(Result::kSuccess, CUDA_SUCCESS, hipSuccess));
static_assert(same(Result::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory));
static_assert(same(Result::kNoDevice, CUDA_ERROR_NO_DEVICE, hipErrorNoDevice));
static_assert(same(Result::kNotReady, CUDA_ERROR_NOT_READY, hipErrorNotReady));
static_assert(same(Result::kAlreadyRegistered, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                   hipErrorHostMemoryAlreadyRegistered));
static_assert(same(kPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP,
                   CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP,
                   hipHostMallocPortable | hipHostMallocMapped, hipHostRegisterPortable | hipHostRegisterMapped));
static_assert(same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING, hipStreamNonBlocking));
static_assert(same(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING, hipEventDisableTiming));
static_assert(same(kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED, hipStreamCaptureModeRelaxed));

namespace cuda {
static_assert(same(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(same(kKernelTimeLimit, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT));
static_assert(same(kIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED));
static_assert(same(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(kUnitSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
static_assert(same(kReadsRegisteredMemory, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM));
static_assert(same(kMaxSharedBytesOptIn, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
static_assert(same(kStaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
static_assert(same(kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(kProgrammaticStreamSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));
static_assert(same(kPriority, CU_LAUNCH_ATTRIBUTE_PRIORITY));
static_assert(same(kPreferredSharedCarveout, CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT));
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
}  // namespace cuda

namespace hip {
static_assert(same(kIntegrated, hipDeviceAttributeIntegrated));
static_assert(same(kMultiprocessors, hipDeviceAttributeMultiprocessorCount));
static_assert(same(kMaxSharedBytes, hipDeviceAttributeMaxSharedMemoryPerBlock));
static_assert(same(kCoherent, hipHostMallocCoherent));
static_assert(same(kCopyByAddresses, hipMemcpyDefault));
static_assert(offsetof(Properties, target) == offsetof(hipDeviceProp_tR0600, gcnArchName));
static_assert(sizeof(Properties::target) == sizeof(hipDeviceProp_tR0600::gcnArchName));
}  // namespace hip

}  // namespace varve::gpu
