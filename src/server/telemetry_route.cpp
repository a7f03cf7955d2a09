#include "base/stopwatch.h"
#include "server/figures.h"
#include "server/operator_routes.h"
#include "server/readings.h"

// A read-out for local monitors, in the shape of Strata's. It is only ever an answer: nothing is sent anywhere.

namespace varve {
namespace {

using Stage = RequestActivity::Stage;

Json slot_of(int index, const RequestActivity* request) {
  return {{"slot", index},
          {"state", request == nullptr                  ? "idle"
                    : request->stage == Stage::kWriting ? "decoding"
                                                        : "reading"},
          {"request_id", request != nullptr ? Json(request->id) : Json()},
          {"prompt_tokens", count_of(request, &RequestActivity::prompt_tokens)},
          {"prompt_read", count_of(request, &RequestActivity::read_tokens)},
          {"generated", count_of(request, &RequestActivity::reply_tokens)},
          {"tok_s", rate_of(request)}};
}

Json work_of(const Readings& now) {
  const auto& running = now.activity.running;
  const auto& waiting = now.activity.waiting;
  const int places = now.loaded ? now.limits.parallel : 0;
  Json slots = Json::array();
  for (int i = 0; i < places; ++i) slots.push_back(slot_of(i, i < std::ssize(running) ? &running[i] : nullptr));
  return {{"slots_requested", now.limits.parallel},
          {"slots_effective", places},
          {"active", running.size()},
          {"queued", waiting.size()},
          {"oldest_queue_s", waiting.empty() ? Json() : Json(seconds_since(waiting.front().submitted))},
          {"slots", slots}};
}

/// Of the requests that are running, together.
Json rates_of(const Readings& now) {
  Json writing, reading;
  const auto add = [](Json& sum, const Json& rate) {
    if (!rate.is_null()) sum = (sum.is_null() ? 0 : sum.get<double>()) + rate.get<double>();
  };
  for (const RequestActivity& request : now.activity.running) {
    add(writing, rate_of(&request));
    if (request.stage == Stage::kReading && request.read_tokens > request.cached_tokens) {
      add(reading, ratio(request.read_tokens - request.cached_tokens, seconds_since(request.started)));
    }
  }
  return {{"answer_tok_s", writing},
          {"prefill_tok_s", reading},
          {"output_tokens_server_counter", now.journal.totals.reply_tokens}};
}

/// A card's load, temperature and power are known only to its vendor's management library, which is not loaded.
Json devices_of(const Deployment& served) {
  Json devices = Json::array();
  const std::shared_ptr<const Inventory> inventory = inventory_of(served.model);
  if (!inventory->plan) return devices;
  const std::map<int, std::uint64_t>& totals = served.hardware.total_bytes;
  for (std::size_t i = 0; i < inventory->plan->stages.size(); ++i) {
    const StagePlan& stage = inventory->plan->stages[i];
    if (!stage.card) continue;
    devices.push_back({{"index", *stage.card},
                       {"name", inventory->device_names[i]},
                       {"first_layer", stage.first_layer},
                       {"layers", stage.end_layer - stage.first_layer},
                       {"mem_used", stage.device_bytes},
                       {"mem_total", totals.contains(*stage.card) ? Json(totals.at(*stage.card)) : Json()},
                       {"util", nullptr},
                       {"temp", nullptr},
                       {"power", nullptr}});
  }
  return devices;
}

}  // namespace

HttpResponse show_telemetry(const HttpRequest& /*request*/, const Deployment& served) {
  const Readings now(served.model);
  const Json instance = {{"id", message("varve-{:.0f}", now.journal.since * kMilliseconds)},
                         {"state", served.model.keeper().stopped() ? "draining" : "ready"},
                         {"boot_time", now.journal.since},
                         {"server", "varve " VARVE_VERSION}};
  const Json model = {{"id", served.model.name()}, {"loaded", now.loaded}, {"context", now.limits.context}};
  const Json experts = {
      {"cached", now.experts.cached}, {"uses", now.experts.uses.lookups}, {"hits", now.experts.uses.hits}};
  return {.json = to_text({{"schema_version", 1},
                           {"source", "server-v1"},
                           {"sampled_at", unix_time()},
                           {"instance", instance},
                           {"model", model},
                           {"work", work_of(now)},
                           {"rates", rates_of(now)},
                           {"totals", totals_of(now.journal)},
                           {"devices", devices_of(served)},
                           {"ram", ram_figures()},
                           {"experts", experts},
                           {"recent", recent_requests(now.journal)}})};
}

}  // namespace varve
