#include "platform/memory.h"

#include <algorithm>

#include "base/error.h"
#include "platform/windows/system.h"

// After windows.h, which it needs.
#include <psapi.h>

namespace varve {
namespace {

/// What the job that this process belongs to, as in a container, lets it commit.
std::uint64_t job_limit() {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
  QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job, nullptr);
  const DWORD limits = job.BasicLimitInformation.LimitFlags;
  return std::min((limits & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0 ? job.JobMemoryLimit : UINT64_MAX,
                  (limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0 ? job.ProcessMemoryLimit : UINT64_MAX);
}

}  // namespace

HostMemory host_memory(const std::filesystem::path& /*root*/) {
  MEMORYSTATUSEX system{.dwLength = sizeof system};
  if (!GlobalMemoryStatusEx(&system)) fail("cannot learn how much memory there is: {}", windows_reason());
  PROCESS_MEMORY_COUNTERS own{};
  GetProcessMemoryInfo(GetCurrentProcess(), &own, sizeof own);
  const std::uint64_t limit = job_limit();
  return {std::min(system.ullTotalPhys, limit),
          std::min(system.ullAvailPhys, limit - std::min(own.PagefileUsage, limit))};
}

std::optional<std::uint64_t> bytes_in_huge_pages(const std::filesystem::path& /*root*/) { return large_page_bytes(); }

}  // namespace varve
