#include "server/figures.h"

#include "base/stopwatch.h"
#include "platform/memory.h"

namespace varve {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json figures_of(const RequestWork& work) {
  return {{"prompt_tokens", work.prompt_tokens},
          {"reused", work.reused_tokens},
          {"output_tokens", work.reply_tokens},
          {"prompt_ms", work.prompt_seconds * kMilliseconds},
          {"prompt_tok_s", ratio(work.read_tokens, work.prompt_seconds)},
          {"decode_ms", work.reply_seconds * kMilliseconds},
          {"decode_tok_s", ratio(work.decoded_tokens, work.reply_seconds)},
          {"drafts_offered", work.drafted},
          {"drafts_accepted", work.accepted}};
}

Json entry_of(const RequestRecord& record) {
  Json entry = {{"time", record.time}, {"duration_s", record.seconds}, {"finish", record.finish}};
  entry.update(figures_of(record.work));
  entry["queue_ms"] = record.queue_seconds * kMilliseconds;
  entry["cpu_experts_ms"] = record.miss_seconds * kMilliseconds;
  entry["disk_wait_ms"] = record.disk_seconds * kMilliseconds;
  entry["hit_rate"] = ratio(record.expert_uses.hits, record.expert_uses.lookups);
  entry["cache_miss"] = text_or_null(record.miss);
  return entry;
}

}  // namespace

Json count_of(const RequestActivity* request, int RequestActivity::* count) {
  return request != nullptr ? Json(request->*count) : Json();
}

Json rate_of(const RequestActivity* request) {
  if (request == nullptr || request->stage != RequestActivity::Stage::kWriting) return nullptr;
  return ratio(request->reply_tokens - 1, seconds_since(request->first_token));
}

Json recent_requests(const Journal::Summary& journal) {
  Json requests = Json::array();
  for (const RequestRecord& record : journal.recent) requests.push_back(entry_of(record));
  return requests;
}

Json totals_of(const Journal::Summary& journal) {
  Json totals = {{"since", journal.since}, {"requests", journal.requests}};
  totals.update(figures_of(journal.totals));
  return totals;
}

Json ram_figures() {
  const HostMemory memory = host_memory();
  return {{"used", memory.total_bytes - memory.available_bytes}, {"total", memory.total_bytes}};
}

}  // namespace varve
