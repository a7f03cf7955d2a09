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

/// What stands between the commas.
std::vector<std::string_view> items_of(std::string_view text) {
  std::vector<std::string_view> items;
  for (std::size_t first = 0; first <= text.size();) {
    const std::size_t end = std::min(text.find(',', first), text.size());
    items.push_back(trimmed(text.substr(first, end - first)));
    first = end + 1;
  }
  return items;
}

/// Nothing unless all of `text` is one number.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::optional<int> parse_card(std::string_view text) {
  constexpr std::string_view kPrefix = "gpu:";
  const auto card = text.starts_with(kPrefix) ? parse_number<int>(text.substr(kPrefix.size())) : std::nullopt;
  return card >= 0 ? card : std::nullopt;
}

double parse_rate(std::string_view name, std::string_view text) {
  constexpr double kSlowest = 0.1, kFastest = 1000;
  const double rate = parse_number<double>(text).value_or(0);
  if (!(rate >= kSlowest && rate <= kFastest)) {
    fail("--simulate {}= takes GB/s, a number from {} to {}, not \"{}\"", name, kSlowest, kFastest, text);
  }
  return rate;
}

FileChoice file_choice(std::string_view text) {
  if (text == "auto") return {};
  if (text == "none") return {FileChoice::Kind::kNone};
  return {FileChoice::Kind::kFile, std::string(text)};
}

}  // namespace

DeviceChoice parse_device_choice(std::string_view text) {
  if (text == "auto") return {DeviceChoice::Kind::kAuto};
  if (text == "cpu") return {DeviceChoice::Kind::kCpu};
  if (text == "gpu") return {DeviceChoice::Kind::kGpu, {0}};
  DeviceChoice choice{DeviceChoice::Kind::kGpu};
  for (const std::string_view item : items_of(text)) {
    const std::optional<int> card = parse_card(item);
    if (!card) fail("--device must be auto, cpu, gpu:N or several cards as in gpu:0,gpu:1, not \"{}\"", text);
    choice.cards.push_back(*card);
  }
  if (std::ssize(choice.cards) > kMostCards) fail("--device takes at most {} cards", kMostCards);
  return choice;
}

std::vector<int> parse_split(std::string_view text) {
  std::vector<int> split;
  for (const std::string_view item : items_of(text)) {
    split.push_back(parse_number<int>(item).value_or(0));
    if (split.back() < 1) fail("--split takes each card's number of layers, as in 20,28, not \"{}\"", text);
  }
  return split;
}

std::vector<double> parse_vram_limits(std::string_view text) {
  constexpr double kLeast = 1e-6, kMost = 1e6;
  std::vector<double> limits;
  for (const std::string_view item : items_of(text)) {
    limits.push_back(parse_number<double>(item).value_or(0));
    if (!(limits.back() >= kLeast && limits.back() <= kMost)) {
      fail("--vram-gib takes a number above 0 and up to {}, or one for each card as in 11.5,24, not \"{}\"", kMost,
           text);
    }
  }
  return limits;
}

std::optional<KvType> parse_kv_choice(std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text == "f16") return KvType::kF16;
  if (text == "int8") return KvType::kInt8;
  fail("--kv must be auto, f16 or int8, not \"{}\"", text);
}

FileChoice parse_draft_choice(std::string_view text) {
  if (text.empty())
    fail("--draft must be auto, none or the path of an MTP or DFlash2 file, or of Strata's folder for either");
  return file_choice(text);
}

FileChoice parse_encoder_choice(std::string_view text) {
  if (trimmed(text).empty()) fail("--mmproj must be auto, none or a file");
  return file_choice(text);
}

Simulation parse_simulation(std::string_view text) {
  constexpr std::string_view kLink = "link=", kDisk = "disk=";
  Simulation simulation;
  for (const std::string_view item : items_of(text)) {
    if (item == "avx2") {
      simulation.avx2 = true;
    } else if (item == "no-overlap") {
      simulation.no_overlap = true;
    } else if (item.starts_with(kLink)) {
      simulation.link_gb_per_s = parse_rate("link", item.substr(kLink.size()));
    } else if (item.starts_with(kDisk)) {
      simulation.disk_gb_per_s = parse_rate("disk", item.substr(kDisk.size()));
    } else {
      fail("--simulate takes avx2, link=N, disk=N and no-overlap, with commas between them, not \"{}\"", item);
    }
  }
  return simulation;
}

std::string simulation_text(const Simulation& simulation) {
  std::string text = simulation.avx2 ? ",avx2" : "";
  if (simulation.link_gb_per_s) text += message(",link={}", *simulation.link_gb_per_s);
  if (simulation.disk_gb_per_s) text += message(",disk={}", *simulation.disk_gb_per_s);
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
