#include "engine/disk_cache.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace varve {
namespace {

constexpr DiskCache::Patience kEndless = std::chrono::hours(24);
/// Enough to keep a fast disk busy.
constexpr int kPartsReadAhead = 4;

bool is_ready(const auto& future, DiskCache::Patience patience) {
  return future.wait_for(patience) == std::future_status::ready;
}

}  // namespace

DiskCache::DiskCache(Executor& executor, const DiskPlace& place)
    : executor_(executor),
      files_(place),
      lengths_(files_.trim(place.budget_bytes).lengths),
      budget_bytes_(place.budget_bytes) {}

int DiskCache::find(std::span<const TokenId> text, int known) const {
  for (const int length : lengths_) {
    if (length - known < std::max(length / 4, 1))
      break;  // all of it would be loaded, at a few times the speed of reading it
    if (length <= std::ssize(text) && files_.has(text.first(length), last_part(length))) return length;
  }
  return 0;
}

void DiskCache::begin_loading(std::span<const TokenId> text) {
  load_.emplace(Load{.text = {text.begin(), text.end()}});
}

std::optional<KeptText> DiskCache::go_on_loading(Patience patience) {
  Load& load = load_.value();
  const std::span<const TokenId> text = load.text;
  const int last = last_part_of(text);
  const auto part_at = [last](int index) { return index == 0 ? last : index - 1; };
  while (std::ssize(load.reading) < std::min(kPartsReadAhead, last + 1 - load.decoded)) {
    const int part = part_at(load.decoded + static_cast<int>(load.reading.size()));
    load.reading.emplace_back(std::async(std::launch::async, [this, text, part] { return files_.read(text, part); }));
  }
  if (!is_ready(load.reading.front(), patience)) return std::nullopt;

  const int part = part_at(load.decoded);
  try {
    const std::string& bytes = load.reading.front().get();
    if (load.snapshot) {
      executor_.decode_part(*load.snapshot, part, bytes);
    } else {
      load.snapshot = executor_.decode(static_cast<int>(text.size()), bytes);
    }
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    executor_.check_devices();  // the file may be sound
    log_warning("passing over the saved conversation in {}: {}", files_.path_of(text, part).string(), error.what());
    files_.remove(text, part);
    files_.remove(text, last);
    // Even if it cannot be removed.
    if (const auto listed = std::ranges::find(lengths_, std::ssize(text)); listed != lengths_.end())
      lengths_.erase(listed);
    give_up_loading();
    return std::nullopt;
  }
  load.reading.pop_front();
  if (++load.decoded <= last) return std::nullopt;
  files_.touch(text);
  std::unique_ptr<Executor::Snapshot> snapshot = std::move(load.snapshot);
  return KeptText{give_up_loading(), std::move(snapshot)};
}

Tokens DiskCache::give_up_loading() {
  Tokens text = std::move(load_.value().text);  // which the reads that are waited for below still see
  load_.reset();
  return text;
}

void DiskCache::begin_saving(std::vector<KeptText> checkpoints) {
  if (checkpoints.empty()) return;
  try {
    budget_bytes_ = files_.prepare();
  } catch (const std::exception& error) {
    return give_up_saving(error);
  }
  std::vector<std::shared_ptr<const KeptText>> chosen;
  std::vector<Unwritten> added;
  std::set<std::filesystem::path> counted;
  std::uint64_t total = 0;
  for (KeptText& checkpoint : checkpoints) {
    std::vector<int> parts;  // that none before it has
    std::uint64_t bytes = 0;
    for (int part = 0; part <= last_part_of(checkpoint.text); ++part) {
      if (counted.contains(files_.path_of(checkpoint.text, part))) continue;
      parts.push_back(part);
      bytes += files_.bytes_of(checkpoint.text, part);
    }
    if (total + bytes > budget_bytes_) continue;
    total += bytes;
    const auto& kept = chosen.emplace_back(std::make_shared<const KeptText>(std::move(checkpoint)));
    for (const int part : parts) {
      counted.insert(files_.path_of(kept->text, part));
      if (!files_.has(kept->text, part)) added.push_back({kept, part});
    }
  }
  // All that is to stay becomes the newest before anything is written, so that nothing written displaces it.
  for (auto checkpoint = chosen.rbegin(); checkpoint != chosen.rend(); ++checkpoint) {
    files_.touch((*checkpoint)->text);
    if (!added.empty()) to_stay_.push_back((*checkpoint)->text);
  }
  unwritten_.insert(unwritten_.begin(), added.begin(), added.end());
}

void DiskCache::go_on_saving(Patience patience) {
  if (writing_.valid() && !is_ready(writing_, patience)) return;
  end_writing();
  if (unwritten_.empty()) return;
  const auto [checkpoint, part] = std::move(unwritten_.front());
  unwritten_.pop_front();
  try {
    writing_ = std::async(std::launch::async, [this, text = checkpoint->text, part, budget = budget_bytes_,
                                               bytes = executor_.encode(*checkpoint->snapshot, part)] {
      if (!files_.has(text, part)) files_.write(text, part, bytes, budget);
    });
  } catch (const std::exception& error) {
    give_up_saving(error);
  }
}

void DiskCache::finish_saving(const Interrupted& interrupted) {
  while (!unwritten_.empty() && !interrupted()) go_on_saving(kEndless);
  unwritten_.clear();
  end_writing();
}

void DiskCache::end_writing() {
  try {
    if (writing_.valid()) writing_.get();
  } catch (const std::exception& error) {
    give_up_saving(error);
  }
  if (!unwritten_.empty() || to_stay_.empty()) return;
  for (const Tokens& text : std::exchange(to_stay_, {})) files_.touch(text);
  lengths_ = files_.trim(budget_bytes_).lengths;
}

void DiskCache::give_up_saving(const std::exception& error) {
  log_warning("a conversation was not saved ({}); see --state-dir and --disk-cache-gib", error.what());
  unwritten_.clear();
}

}  // namespace varve
