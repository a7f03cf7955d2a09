#include "tiers/plan_options.h"

#include <charconv>

#include "base/error.h"

namespace varve {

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
  fail("--kv must be auto or f16, not \"{}\"", text);
}

DraftChoice parse_draft_choice(std::string_view text) {
  if (text.empty()) fail("--draft must be auto, none or the path of an MTP file");
  if (text == "auto") return {};
  if (text == "none") return {DraftChoice::Kind::kNone};
  return {DraftChoice::Kind::kFile, std::string(text)};
}

}  // namespace varve
