#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace varve {

/// A map that forgets the entries least recently used, to stay within a budget. Any number of threads may share one.
template <class Value>
class RecentMap {
 public:
  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    std::size_t bytes;
  };

  explicit RecentMap(std::size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  /// Null if there is none.
  std::shared_ptr<const Value> find(std::string_view key) {
    const std::scoped_lock lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return found->second->value;
  }

  /// `bytes` is the memory that `value` points to.
  std::shared_ptr<const Value> put(std::string_view key, Value value, std::size_t bytes) {
    auto shared = std::make_shared<const Value>(std::move(value));
    bytes += key.size() + kBytesOfAnEntry;
    const std::scoped_lock lock(mutex_);
    if (const auto old = places_.find(key); old != places_.end()) erase(old->second);
    if (bytes > budget_bytes_) return shared;
    while (used_bytes_ + bytes > budget_bytes_) erase(entries_.begin());
    const auto place = entries_.insert(entries_.end(), {std::string(key), shared, bytes});
    places_.emplace(place->key, place);
    used_bytes_ += bytes;
    return shared;
  }

  /// The least recently used first.
  std::vector<Entry> entries() const {
    const std::scoped_lock lock(mutex_);
    return {entries_.begin(), entries_.end()};
  }

 private:
  using Place = typename std::list<Entry>::iterator;
  static constexpr std::size_t kBytesOfAnEntry = 256;

  void erase(Place place) {
    used_bytes_ -= place->bytes;
    places_.erase(place->key);
    entries_.erase(place);
  }

  std::size_t budget_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, Place> places_;
  std::size_t used_bytes_ = 0;
};

}  // namespace varve
