#include "engine/shortcut_cost.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace varve {
namespace {

constexpr int kMostComparedRows = 256;
constexpr int kWindowRows = 4;

void read(const ModelFile& file, const LoadOptions& options, const DeviceMaker& make_device,
          std::span<const TokenId> tokens,
          const std::function<void(int position, std::span<const float> logits)>& on_logits) {
  LoadedModel loaded(file, options, {}, make_device);
  const int count = static_cast<int>(tokens.size());
  const int prompt = std::max(count / 2, count - kMostComparedRows);
  Sequence sequence = loaded.model().start();
  while (sequence.length() < count) {
    const int start = sequence.length();
    const bool compared = start >= prompt;
    const int rows = std::min(loaded.plan().chunk_steps.rows(loaded.plan().chunk_rows, start),
                              compared ? std::min(kWindowRows, count - start) : prompt - start);
    const TokenRun run{&sequence, tokens.subspan(start, rows), compared ? LogitRows::kAll : LogitRows::kNone};
    loaded.model().forward({&run, 1}, [&](int, int row, std::span<float> logits) { on_logits(start + row, logits); });
  }
}

}  // namespace

std::vector<ShortcutCost> measure_shortcuts(const ModelFile& file, LoadOptions options, std::span<const TokenId> tokens,
                                            const DeviceMaker& make_device) {
  const std::vector<Shortcuts> shortcuts = each_alone(std::exchange(options.shortcuts, {}));
  const bool int8_kv = std::exchange(options.kv, KvType::kF16) == KvType::kInt8;
  if (shortcuts.empty() && !int8_kv) return {};
  std::vector<std::vector<float>> exact(tokens.size());
  read(file, options, make_device, tokens,
       [&](int position, std::span<const float> logits) { exact[position].assign(logits.begin(), logits.end()); });

  std::vector<ShortcutCost> costs;
  const auto measure = [&](std::string option, const Shortcuts& shortcut, KvType kv) {
    options.shortcuts = shortcut;
    options.kv = kv;
    AgreementSums sums;
    read(file, options, make_device, tokens, [&](int position, std::span<const float> logits) {
      sums.add(logits, exact[position], tokens.subspan(position + 1));
    });
    costs.push_back({std::move(option), sums.means()});
  };
  for (const Shortcuts& shortcut : shortcuts) measure(name_of(shortcut), shortcut, KvType::kF16);
  if (int8_kv) measure("kv int8", {}, KvType::kInt8);
  return costs;
}

}  // namespace varve
