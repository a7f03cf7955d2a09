#include <nlohmann/json.hpp>

#include "base/stopwatch.h"
#include "server/figures.h"
#include "server/operator_routes.h"
#include "server/readings.h"

namespace varve {
namespace {

using Stage = RequestActivity::Stage;

/// The request that has run longest.
const RequestActivity* foremost(const Readings& now) {
  return now.activity.running.empty() ? nullptr : &now.activity.running.front();
}

const char* phase_of(const RequestActivity* request) {
  if (request == nullptr) return "idle";
  return request->stage == Stage::kWriting ? "generating" : "reading";
}

Json live(const Readings& now) {
  const RequestActivity* request = foremost(now);
  return {{"state", phase_of(request)},
          {"phase", phase_of(request)},
          {"active", now.activity.running.size()},
          {"queued", now.activity.waiting.size()},
          {"prompt_read", count_of(request, &RequestActivity::read_tokens)},
          {"prompt_total", count_of(request, &RequestActivity::prompt_tokens)},
          {"generated", count_of(request, &RequestActivity::reply_tokens)},
          {"tok_s", rate_of(request)}};
}

Json timings_of(const RequestWork& work) {
  return {{"cache_n", work.reused_tokens},
          {"prompt_n", work.read_tokens},
          {"prompt_ms", work.prompt_seconds * kMilliseconds},
          {"prompt_per_second", ratio(work.read_tokens, work.prompt_seconds)},
          {"predicted_n", work.reply_tokens},
          {"predicted_ms", work.reply_seconds * kMilliseconds},
          {"predicted_per_second", ratio(work.decoded_tokens, work.reply_seconds)},
          {"draft_n", work.drafted},
          {"draft_n_accepted", work.accepted}};
}

Json machine(const Hardware& hardware) {
  return {{"gpu", hardware.card.empty() ? Json() : Json{{"name", hardware.card}, {"planned", hardware.card_bytes}}},
          {"ram", ram_figures()}};
}

bool wants_prometheus(const HttpRequest& request) {
  if (const std::string format = request.parameter("format"); !format.empty()) return format == "prometheus";
  const std::string accepted = request.header("Accept");
  return accepted.find("text/plain") != std::string::npos && accepted.find("application/json") == std::string::npos;
}

}  // namespace

HttpResponse show_progress(const HttpRequest& /*request*/, const Deployment& served) {
  const Readings now(served.model);
  const RequestActivity* request = foremost(now);
  const RequestWork& totals = now.journal.totals;
  return {.json = to_text({{"busy", request != nullptr || !now.activity.waiting.empty()},
                           {"queued", now.activity.waiting.size()},
                           {"phase", phase_of(request)},
                           {"prompt_tokens", count_of(request, &RequestActivity::prompt_tokens)},
                           {"generated", count_of(request, &RequestActivity::reply_tokens)},
                           {"max_tokens", count_of(request, &RequestActivity::max_tokens)},
                           {"elapsed_s", request != nullptr ? Json(seconds_since(request->submitted)) : Json()},
                           {"tokens_per_s", rate_of(request)},
                           {"tokens_per_s_mean", ratio(totals.decoded_tokens, totals.reply_seconds)}})};
}

HttpResponse show_status(const HttpRequest& /*request*/, const Deployment& served) {
  const Readings now(served.model);
  const auto& recent = now.journal.recent;
  return {.json = to_text({{"service", "varve"},
                           {"model", served.model.name()},
                           {"engine", VARVE_VERSION},
                           {"started", now.journal.since},
                           {"uptime_s", unix_time() - now.journal.since},
                           {"loaded", now.loaded},
                           {"auto_load", true},
                           {"cache_max_tokens", now.limits.context},
                           {"context", now.limits.context},
                           {"concurrency", now.limits.parallel},
                           {"dialects", Json::array({"chat_completions", "messages", "responses"})},
                           {"vision", served.model.sees()},
                           {"shortcuts", served.model.shortcuts()},
                           {"activity", live(now)},
                           {"last_timings", recent.empty() ? Json() : timings_of(recent.front().work)},
                           {"machine", machine(served.hardware)}})};
}

HttpResponse list_slots(const HttpRequest& /*request*/, const Deployment& served) {
  const Readings now(served.model);
  const auto& running = now.activity.running;
  Json slots = Json::array();
  for (int id = 0; now.loaded && id < now.limits.parallel; ++id) {
    const bool busy = id < std::ssize(running);
    slots.push_back({{"id", id},
                     {"n_ctx", now.limits.context},
                     {"is_processing", busy},
                     {"n_prompt_tokens", busy ? running[id].prompt_tokens : 0}});
  }
  return {.json = to_text(slots)};
}

HttpResponse show_metrics(const HttpRequest& request, const Deployment& served) {
  if (wants_prometheus(request)) return show_vllm_metrics(request, served);
  const Readings now(served.model);
  const Json engine = {{"model", served.model.name()},
                       {"max_context", now.limits.context},
                       {"images", served.model.sees()},
                       {"version", VARVE_VERSION},
                       {"loaded", now.loaded},
                       {"pool_workers", served.hardware.threads},
                       {"expert_slots", now.experts.cached},
                       {"shortcuts", served.model.shortcuts()}};
  const Json cache = {{"checkpoints", now.activity.checkpoints}, {"misses", now.journal.cache_misses}};
  return {.json = to_text({{"engine", engine},
                           {"live", live(now)},
                           {"requests", recent_requests(now.journal)},
                           {"totals", totals_of(now.journal)},
                           {"conversation_cache", cache},
                           {"hardware", machine(served.hardware)},
                           {"time", unix_time()}})};
}

}  // namespace varve
