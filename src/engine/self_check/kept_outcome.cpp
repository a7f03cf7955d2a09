#include "engine/self_check/kept_outcome.h"

#include <algorithm>

#include "base/log.h"
#include "format/saved_text.h"
#include "gpu/code_objects.h"
#include "platform/file.h"
#include "tiers/ranking_files.h"

namespace varve::self_check {
namespace {

namespace fs = std::filesystem;

/// Rises when the file or the trials change.
constexpr int kVersion = 3;
constexpr std::string_view kNoFault = "no fault", kSlower = "no fault, but slower";

std::uint64_t fingerprint_of(std::string_view text) {
  return fingerprint({reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
}

/// Of the kernels for the card's family of architectures.
std::uint64_t build_of(const gpu::CardInfo& card) {
  const std::string family = card.architecture.substr(0, card.architecture.size() - 1);
  std::string parts;
  for (const gpu::CodeObject& code : gpu::code_objects()) {
    if (code.architecture.starts_with(family)) parts += message("{} ", fingerprint(code.image));
  }
  return fingerprint_of(parts);
}

/// An update may change neither the version that a driver reports nor the name of its file.
std::string driver_of(const gpu::CardInfo& card) {
  std::error_code ignored;
  return message("{}, {}, {} bytes, written at {}", card.software, card.library, fs::file_size(card.library, ignored),
                 fs::last_write_time(card.library, ignored).time_since_epoch().count());
}

}  // namespace

KeptOutcome::KeptOutcome(const fs::path& folder, const gpu::CardInfo& card) {
  if (folder.empty()) return;
  const std::string name = message("{}, {}, at {}", card.name, card.architecture, card.pci_address);
  path_ = folder / message("{:016x}.txt", fingerprint_of(name));
  heading_ = message("varve self-check {}\ncard: {}\ndriver: {}\nkernels: {:016x}\n", kVersion, name, driver_of(card),
                     build_of(card));
}

std::string KeptOutcome::text_of(const Outcome& outcome) const {
  std::string text = heading_;
  for (std::size_t i = 0; i < kAbilities.size(); ++i) {
    std::string fault = outcome.faults[i];
    std::ranges::replace(fault, '\n', ' ');
    text += message("{}: {}\n", kAbilities[i].name, !fault.empty() ? fault : outcome.slower[i] ? kSlower : kNoFault);
  }
  return text;
}

std::optional<Outcome> KeptOutcome::read() const {
  if (path_.empty()) return std::nullopt;
  std::string text;
  try {
    text = plain_text(read_file(path_));
  } catch (const Error&) {
    return std::nullopt;
  }
  Outcome outcome;
  for (std::size_t i = 0; i < kAbilities.size(); ++i) {
    const std::string label = message("\n{}: ", kAbilities[i].name);
    const std::size_t found = text.find(label);
    if (found == std::string::npos) return std::nullopt;
    const std::size_t first = found + label.size();
    const std::string verdict = text.substr(first, text.find('\n', first) - first);
    outcome.slower[i] = verdict == kSlower;
    if (verdict != kNoFault && verdict != kSlower) outcome.faults[i] = verdict;
  }
  return text == text_of(outcome) ? std::optional(outcome) : std::nullopt;
}

void KeptOutcome::write(const Outcome& outcome) const {
  if (path_.empty()) return;
  try {
    if (outcome.refusal.empty()) {
      replace_file(path_, text_of(outcome));
    } else {
      fs::remove(path_);
    }
  } catch (const std::runtime_error& error) {
    log_warning("the self-check will not be remembered ({}); see --state-dir", error.what());
  }
}

}  // namespace varve::self_check
