#include "platform/video_memory.h"

#include <dxgi1_4.h>
#include <wrl/client.h>

#include <algorithm>

#include "platform/dynamic_library.h"
#include "platform/windows/pci.h"

namespace varve {
namespace {

using Microsoft::WRL::ComPtr;

/// DXGI knows a card by a LUID, and only the graphics kernel knows where that card sits. MinGW lacks its header.
std::optional<PciPlace> place_of(LUID card) {
  constexpr UINT kAdapterAddress = 6;
  struct OpenAdapterFromLuid {
    LUID card;
    UINT adapter;
  };
  struct QueryAdapterInfo {
    UINT adapter, question;
    void* answer;
    UINT answer_bytes;
  };
  static const DynamicLibrary gdi("gdi32.dll");

  OpenAdapterFromLuid opened{card, 0};
  if (gdi.function<LONG(OpenAdapterFromLuid*)>("D3DKMTOpenAdapterFromLuid")(&opened) != 0) return std::nullopt;
  PciPlace place{};
  QueryAdapterInfo query{opened.adapter, kAdapterAddress, &place, sizeof place};
  auto* const ask = reinterpret_cast<LONG (*)(QueryAdapterInfo*)>(gdi.find("D3DKMTQueryAdapterInfo"));  // not in Wine 8
  const bool known = ask != nullptr && ask(&query) == 0;
  gdi.function<LONG(UINT*)>("D3DKMTCloseAdapter")(&opened.adapter);
  return known ? std::optional(place) : std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> video_budget_left(const std::string& pci_address) {
  const std::optional<PciPlace> wanted = PciPlace::of(pci_address);
  static const DynamicLibrary dxgi("dxgi.dll");
  ComPtr<IDXGIFactory1> factory;
  if (!wanted || FAILED(dxgi.function<decltype(CreateDXGIFactory1)>("CreateDXGIFactory1")(IID_PPV_ARGS(&factory)))) {
    return std::nullopt;
  }
  ComPtr<IDXGIAdapter1> adapter;
  for (UINT index = 0; SUCCEEDED(factory->EnumAdapters1(index, adapter.ReleaseAndGetAddressOf())); ++index) {
    DXGI_ADAPTER_DESC1 description{};
    ComPtr<IDXGIAdapter3> budgeted;
    DXGI_QUERY_VIDEO_MEMORY_INFO memory{};
    if (SUCCEEDED(adapter->GetDesc1(&description)) && place_of(description.AdapterLuid) == wanted &&
        SUCCEEDED(adapter.As(&budgeted)) &&
        SUCCEEDED(budgeted->QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &memory))) {
      return memory.Budget - std::min(memory.Budget, memory.CurrentUsage);
    }
  }
  return std::nullopt;
}

}  // namespace varve
