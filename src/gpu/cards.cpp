#include "gpu/cards.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.h"
#include "gpu/code_objects.h"
#include "gpu/vendors/cuda_api.h"
#include "gpu/vendors/hip_api.h"

namespace varve::gpu {
namespace {

struct Survey {
  std::vector<VendorCard> usable;
  CardList list;
};

std::string joined(const auto& texts, std::string_view separator) {
  std::string all;
  for (const auto& text : texts) all += message("{}{}", all.empty() ? "" : separator, text);
  return all;
}

bool has_kernels(const VendorCard& card) { return !card.code_architecture.empty(); }

/// Empty if the card can be used.
std::string reason_to_skip(const VendorCard& card, std::span<const VendorCard> all) {
  const auto is_better = [](const VendorCard& other) { return has_kernels(other) && !other.integrated; };
  if (card.integrated && std::ranges::any_of(all, is_better)) return "it is an integrated GPU, whose memory is the RAM";
  if (has_kernels(card)) return {};
  std::set<std::string_view> built;
  for (const CodeObject& code : code_objects()) built.insert(code.architecture);
  return message(
      "this build has no kernels for {} (it has {}). Varve supports NVIDIA's sm_80 to sm_120, and AMD's gfx1100 to "
      "gfx1102, gfx1200 and gfx1201; VARVE_GPU_ARCHS lists those to build for",
      card.info.architecture, built.empty() ? "none" : joined(built, ", "));
}

Survey survey(std::span<const std::string> lib_dirs) {
  Survey found;
  std::vector<VendorCard> all;
  std::vector<std::string> absences;
  const std::function<const VendorApi&()> loaders[] = {cuda::api,
                                                       [&]() -> const VendorApi& { return hip::api(lib_dirs); }};
  for (const auto& load : loaders) {
    try {
      const VendorApi& api = load();
      found.list.libraries.push_back(message("{}, from {}", api.software(), api.file()));
      std::ranges::move(api.cards(), std::back_inserter(all));
    } catch (const Error& error) {
      absences.emplace_back(error.what());
    }
  }
  for (const VendorCard& card : all) {
    if (const std::string reason = reason_to_skip(card, all); !reason.empty()) {
      found.list.skipped.push_back(message("the {} is left out: {}", card.info.name, reason));
    } else {
      found.usable.push_back(card);
      found.list.cards.push_back(card.info);
    }
  }
  if (found.usable.empty()) {
    absences.insert(absences.begin(), found.list.skipped.begin(), found.list.skipped.end());
    found.list.problem = joined(absences, "; ");
  }
  return found;
}

}  // namespace

const CardInfo& CardList::at(int index) const {
  if (index < 0 || index >= std::ssize(cards)) {
    fail("there is no gpu:{}: {}", index,
         cards.empty() ? problem : message("the last card is gpu:{}", cards.size() - 1));
  }
  return cards[index];
}

CardList list_cards(std::span<const std::string> lib_dirs) { return survey(lib_dirs).list; }

std::unique_ptr<Driver> open_driver(int index, std::span<const std::string> lib_dirs, std::chrono::seconds hang_limit) {
  const Survey found = survey(lib_dirs);
  found.list.at(index);
  VendorCard card = found.usable[index];
  card.hang_limit = hang_limit;
  return card.api->open(card);
}

}  // namespace varve::gpu
