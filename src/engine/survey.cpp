#include "engine/survey.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/devices.h"
#include "gpu/card_rates.h"
#include "gpu/gpu_device.h"

namespace varve {
namespace {

/// The rate of its memory serves only to compare it with other cards, and takes more bytes than its cache holds.
void measure_rates(gpu::GpuDevice& device, Card& card, bool among_others) {
  constexpr std::size_t kFewBytes = std::size_t{16} << 20, kManyBytes = std::size_t{384} << 20;
  const bool with_memory = among_others && device.free_bytes() > 2 * kManyBytes;
  const gpu::CardRates rates = gpu::measure_rates(device.driver(), with_memory ? kManyBytes : kFewBytes);
  if (with_memory) card.memory_bytes = static_cast<std::uint64_t>(rates.memory);
  card.link_bytes = static_cast<std::uint64_t>(rates.link);
  card.matrix_operations = static_cast<std::uint64_t>(rates.arithmetic);
}

}  // namespace

Survey survey(const PlanOptions& options) {
  const DeviceChoice& choice = options.device;
  Survey found;
  if (choice.kind == DeviceChoice::Kind::kCpu) {
    found.machine.no_card_reason = "none was looked for";
    return found;
  }
  const gpu::CardList list = find_cards(options);
  found.machine.no_card_reason = list.problem;
  found.cards.resize(list.cards.size());
  for (int index = 0; index < std::ssize(list.cards); ++index) {
    Card& card = found.machine.cards.emplace_back(Card{list.cards[index].name, list.cards[index].total_bytes});
    if (choice.kind == DeviceChoice::Kind::kGpu && std::ranges::count(choice.cards, index) == 0) {
      card.fault = "--device names another";
      continue;
    }
    try {
      std::unique_ptr<Accelerator> device = open_card(index, options);
      measure_rates(dynamic_cast<gpu::GpuDevice&>(*device), card, list.cards.size() > 1 && choice.cards.size() != 1);
      card.free_bytes = device->free_bytes();
      found.cards[index] = std::move(device);
    } catch (const Error& error) {
      card.fault = error.what();
    }
  }
  return found;
}

Machine machine_of(std::span<const std::unique_ptr<Device>> devices, DeviceChoice& choice) {
  Machine machine = measure_host();
  choice = {DeviceChoice::Kind::kCpu};
  for (const std::unique_ptr<Device>& device : devices) {
    if (const auto* card = dynamic_cast<const Accelerator*>(device.get())) {
      choice.kind = DeviceChoice::Kind::kGpu;
      choice.cards.push_back(static_cast<int>(machine.cards.size()));
      machine.cards.push_back({card->name(), card->free_bytes(), card->free_bytes()});
    } else {
      machine.cpu = device->name();
    }
  }
  return machine;
}

}  // namespace varve
