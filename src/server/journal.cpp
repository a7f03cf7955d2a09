#include "server/journal.h"

#include <chrono>
#include <utility>

#include "base/log.h"

namespace varve {

RequestWork& RequestWork::operator+=(const RequestWork& more) {
  prompt_tokens += more.prompt_tokens;
  reused_tokens += more.reused_tokens;
  read_tokens += more.read_tokens;
  reply_tokens += more.reply_tokens;
  decoded_tokens += more.decoded_tokens;
  prompt_seconds += more.prompt_seconds;
  reply_seconds += more.reply_seconds;
  rounds += more.rounds;
  drafted += more.drafted;
  accepted += more.accepted;
  return *this;
}

std::string log_line_of(const RequestRecord& record) {
  const RequestWork& work = record.work;
  std::string line = message("prompt {} tokens = {} reused + {} ", work.prompt_tokens, work.reused_tokens,
                             work.prompt_tokens - work.reused_tokens);
  line += work.reply_tokens == 0 ? "to read"
                                 : message("read in {:.2f} s, {:.0f} tok/s; reply {} tokens in {:.2f} s, {:.1f} tok/s",
                                           work.prompt_seconds, work.prompt_rate(), work.reply_tokens,
                                           work.reply_seconds, work.reply_rate());
  if (work.rounds > 0) {
    line += message(", {:.2f} a round; drafts accepted {} of {}",
                    static_cast<double>(work.decoded_tokens) / static_cast<double>(work.rounds), work.accepted,
                    work.drafted);
  }
  if (record.expert_uses.lookups > 0) {
    line += message("; expert hits {:.1f}% of uses, {:.1f}% of distinct", record.expert_uses.percent(),
                    record.distinct_experts.percent());
  }
  if (record.from_disk) line += "; reused from disk";
  if (!record.miss.empty()) line += "; cache miss " + record.miss;
  return line + "; " + record.ending;
}

Journal::Journal() : summary_{.since = unix_time()} {}

void Journal::add(RequestRecord record) {
  log_line(log_line_of(record));
  record.time = unix_time();
  const std::scoped_lock lock(mutex_);
  ++summary_.requests;
  if (!record.miss.empty()) ++summary_.cache_misses;
  summary_.totals += record.work;
  summary_.recent.push_front(std::move(record));
  if (summary_.recent.size() > kRecent) summary_.recent.pop_back();
}

Journal::Summary Journal::summary() const {
  const std::scoped_lock lock(mutex_);
  return summary_;
}

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace varve
