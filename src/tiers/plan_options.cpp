#include "tiers/plan_options.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace varve {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

double parse_link_rate(std::string_view text) {
  constexpr double kSlowest = 0.1, kFastest = 1000;
  double rate = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), rate).ptr;
  if (end != text.data() + text.size() || !(rate >= kSlowest && rate <= kFastest)) {
    fail("--simulate link= takes GB/s, a number from {} to {}, not \"{}\"", kSlowest, kFastest, text);
  }
  return rate;
}

}  // namespace

DeviceChoice parse_device_choice(std::string_view text) {
  if (text == "auto") return {DeviceChoice::Kind::kAuto};
  if (text == "cpu") return {DeviceChoice::Kind::kCpu};
  if (text == "gpu") return {DeviceChoice::Kind::kGpu};
  constexpr std::string_view kPrefix = "gpu:";
  if (text.starts_with(kPrefix)) {
    if (text.find(',') != std::string_view::npos) fail("--device {}: Varve uses one card; name one, as in gpu:0", text);
    int card = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, card).ptr == end && card >= 0) {
      return {DeviceChoice::Kind::kGpu, card};
    }
  }
  fail("--device must be auto, cpu or gpu:N, not \"{}\"", text);
}

std::optional<KvType> parse_kv_choice(std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text == "f16") return KvType::kF16;
  if (text == "int8") return KvType::kInt8;
  fail("--kv must be auto, f16 or int8, not \"{}\"", text);
}

DraftChoice parse_draft_choice(std::string_view text) {
  if (text.empty()) fail("--draft must be auto, none or the path of an MTP file or of Strata's mtp/rt folder");
  if (text == "auto") return {};
  if (text == "none") return {DraftChoice::Kind::kNone};
  return {DraftChoice::Kind::kFile, std::string(text)};
}

Simulation parse_simulation(std::string_view text) {
  constexpr std::string_view kLink = "link=";
  Simulation simulation;
  for (std::size_t first = 0; first <= text.size();) {
    const std::size_t end = std::min(text.find(',', first), text.size());
    const std::string_view item = trimmed(text.substr(first, end - first));
    if (item == "avx2") {
      simulation.avx2 = true;
    } else if (item == "no-overlap") {
      simulation.no_overlap = true;
    } else if (item.starts_with(kLink)) {
      simulation.link_gb_per_s = parse_link_rate(item.substr(kLink.size()));
    } else {
      fail("--simulate takes avx2, link=N and no-overlap, with commas between them, not \"{}\"", item);
    }
    first = end + 1;
  }
  return simulation;
}

std::string simulation_text(const Simulation& simulation) {
  std::string text = simulation.avx2 ? ",avx2" : "";
  if (simulation.link_gb_per_s) text += message(",link={}", *simulation.link_gb_per_s);
  if (simulation.no_overlap) text += ",no-overlap";
  return text.erase(0, 1);
}

std::vector<Shortcuts> each_alone(const Shortcuts& shortcuts) {
  std::vector<Shortcuts> each;
  if (shortcuts.skip_misses_after) each.push_back({.skip_misses_after = shortcuts.skip_misses_after});
  if (shortcuts.int8_dense) each.push_back({.int8_dense = true});
  return each;
}

std::string name_of(const Shortcuts& shortcut) {
  return shortcut.skip_misses_after ? message("skip-misses-after {}", *shortcut.skip_misses_after) : "int8-dense";
}

}  // namespace varve
