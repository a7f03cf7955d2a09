#include "app/doctor_advice.h"

#include "base/log.h"

namespace varve {
namespace {

/// Sixteen lanes of PCIe 3.0, or eight of 4.0, carry more.
constexpr double kNarrowLink = 10e9;
/// A driver, our kernels and a desktop take less of a card.
constexpr std::uint64_t kUsualTakenBytes = std::uint64_t{2} << 30;

#if defined(_WIN32)
constexpr const char* kHugePageRemedy = "Grant your account the right \"Lock pages in memory\", and sign in again";
#else
constexpr const char* kHugePageRemedy =
    "Set /sys/kernel/mm/transparent_hugepage/enabled to madvise; if it is, restart to make room for them";
#endif

}  // namespace

std::vector<std::string> advice_for(const Machine& machine, std::optional<double> huge_page_share) {
  std::vector<std::string> advice;
  for (std::size_t index = 0; index < machine.cards.size(); ++index) {
    const Card& card = machine.cards[index];
    if (!card.fault.empty()) continue;
    if (const auto link = static_cast<double>(card.link_bytes); link < kNarrowLink) {
      advice.push_back(
          message("The link to gpu:{} carries {:.1f} GB/s, which slows long prompts. Sixteen lanes of PCIe 4.0 carry "
                  "about 25: look for a slot that is wired to the CPU, and check its speed in the firmware's settings.",
                  index, link / 1e9));
    }
    if (card.total_bytes > card.free_bytes + kUsualTakenBytes) {
      advice.push_back(message("Other programs hold about {} of gpu:{}. Close them, and more experts fit on it.",
                               byte_count(card.total_bytes - card.free_bytes), index));
    }
  }
  if (huge_page_share.value_or(1) < 0.5) {
    advice.push_back(
        message("The system gives few huge pages or none, which slows the CPU's experts. {}.", kHugePageRemedy));
  }
  if (machine.available_ram_bytes < machine.ram_bytes / 4 * 3) {
    advice.push_back(message("Other programs hold {} of RAM. Close them if the model's experts do not fit the rest.",
                             byte_count(machine.ram_bytes - machine.available_ram_bytes)));
  }
  return advice;
}

}  // namespace varve
