#include "platform/numa.h"

#include <thread>

#include "platform/windows/pci.h"
#include "platform/windows/system.h"

// After windows.h, and in this order, so that the keys are defined here.
// clang-format off
#include <initguid.h>
#include <devpkey.h>
#include <setupapi.h>
// clang-format on

namespace varve {
namespace {

std::optional<unsigned> number_of(HDEVINFO devices, SP_DEVINFO_DATA& device, const DEVPROPKEY& key) {
  DEVPROPTYPE type = 0;
  unsigned number = 0;
  if (!SetupDiGetDevicePropertyW(devices, &device, &key, &type, reinterpret_cast<BYTE*>(&number), sizeof number,
                                 nullptr, 0)) {
    return std::nullopt;
  }
  return number;
}

}  // namespace

std::optional<int> node_of_pci_device(std::string address, const std::filesystem::path& /*root*/) {
  const std::optional<PciPlace> place = PciPlace::of(address);
  ULONG last_node = 0;
  if (!place || !GetNumaHighestNodeNumber(&last_node) || last_node == 0) return std::nullopt;

  HDEVINFO devices = SetupDiGetClassDevsW(nullptr, L"PCI", nullptr, DIGCF_ALLCLASSES | DIGCF_PRESENT);
  std::optional<int> node;
  SP_DEVINFO_DATA device{.cbSize = sizeof device};
  for (DWORD index = 0; !node && SetupDiEnumDeviceInfo(devices, index, &device); ++index) {
    if (number_of(devices, device, DEVPKEY_Device_BusNumber) == place->bus &&
        number_of(devices, device, DEVPKEY_Device_Address) == (place->device << 16 | place->function)) {
      node = number_of(devices, device, DEVPKEY_Device_Numa_Node);
    }
  }
  SetupDiDestroyDeviceInfoList(devices);
  return node;
}

// A range that exists cannot be given a node, but an ordinary page comes from that of the thread that first touches it.
void prefer_node(std::span<std::uint8_t> pages, int node) {
  constexpr std::size_t kPageBytes = 4096;
  GROUP_AFFINITY cpus{};
  if (node < 0 || !GetNumaNodeProcessorMaskEx(static_cast<USHORT>(node), &cpus)) return;
  std::thread([&] {
    if (!SetThreadGroupAffinity(GetCurrentThread(), &cpus, nullptr)) return;
    for (std::size_t at = 0; at < pages.size(); at += kPageBytes) pages[at] = 0;
  }).join();
}

}  // namespace varve
