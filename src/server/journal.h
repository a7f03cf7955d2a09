#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#include "engine/request.h"
#include "tiers/expert_statistics.h"

namespace varve {

/// The figures of one request, or the sum of several.
struct RequestWork {
  std::int64_t prompt_tokens = 0;  // the reused ones included
  std::int64_t reused_tokens = 0;
  std::int64_t read_tokens = 0;  // 0 if it ended before its prompt was read
  std::int64_t reply_tokens = 0;
  std::int64_t decoded_tokens = 0;  // those after the first, which `reply_seconds` covers
  double prompt_seconds = 0;
  double reply_seconds = 0;
  std::int64_t rounds = 0;
  std::int64_t drafted = 0;
  std::int64_t accepted = 0;

  /// In tokens a second; 0 where there was nothing to time.
  double prompt_rate() const { return prompt_seconds > 0 ? static_cast<double>(read_tokens) / prompt_seconds : 0; }
  double reply_rate() const { return reply_seconds > 0 ? static_cast<double>(decoded_tokens) / reply_seconds : 0; }
  RequestWork& operator+=(const RequestWork& more);
};

/// A request that has ended, however it did. It holds none of the request's text.
struct RequestRecord {
  std::string finish;  // for scripts: stop, length, tool_calls, cancelled or error
  std::string ending;  // for people
  std::string miss;    // where and why the cache ended early; empty if it did not
  bool from_disk = false;
  double seconds = 0;        // all of it
  double queue_seconds = 0;  // until the engine began it, a load included
  RequestWork work;
  // These are of all the requests that ran meanwhile.
  HitCount expert_uses, distinct_experts;
  double miss_seconds = 0;  // that the host computed experts for a card
  double disk_seconds = 0;  // that passes waited for experts that RAM lacked

  double time = 0;  // when it ended, in seconds since 1970; the journal sets it
};

std::string log_line_of(const RequestRecord& record);

/// Logs each request, and keeps the totals and the last few for monitors. Safe from any thread.
class Journal {
 public:
  static constexpr std::size_t kRecent = 12;

  struct Summary {
    double since = 0;
    std::int64_t requests = 0;
    std::int64_t cache_misses = 0;
    RequestWork totals;
    std::deque<RequestRecord> recent;  // the newest first
  };

  Journal();

  void add(RequestRecord record);
  Summary summary() const;

 private:
  mutable std::mutex mutex_;
  Summary summary_;
};

/// Seconds since 1970.
double unix_time();

}  // namespace varve
