#include <string>
#include <string_view>

#include "server/operator_routes.h"
#include "server/readings.h"
#include "text/utf8.h"

namespace varve {
namespace {

std::string label_value(std::string_view text) {
  std::string value;
  for (const char letter : valid_utf8(text)) {
    if (letter == '\\' || letter == '"' || letter == '\n') value += '\\';
    value += letter == '\n' ? 'n' : letter;
  }
  return value;
}

/// Prometheus's text format, in which a counter's name ends in _total.
struct Exposition {
  void add(std::string_view name, auto value, std::string_view help) {
    text += message("# HELP {0} {1}\n# TYPE {0} {2}\n{0}{3} {4}\n", name, help,
                    name.ends_with("_total") ? "counter" : "gauge", labels, value);
  }

  std::string labels, text;
};

}  // namespace

HttpResponse show_vllm_metrics(const HttpRequest& /*request*/, const Deployment& served) {
  const Readings now(served.model);
  const RequestWork& work = now.journal.totals;
  Exposition page{.labels = "{model_name=\"" + label_value(served.model.name()) + "\"}"};
  page.add("vllm:num_requests_running", now.activity.running.size(), "Requests being read or answered.");
  page.add("vllm:num_requests_waiting", now.activity.waiting.size(), "Requests in the queue.");
  page.add("vllm:prompt_tokens_total", work.prompt_tokens, "Prompt tokens, reused or read.");
  page.add("vllm:generation_tokens_total", work.reply_tokens, "Reply tokens.");
  page.add("vllm:prefix_cache_queries_total", work.prompt_tokens, "Prompt tokens looked for in the cache.");
  page.add("vllm:prefix_cache_hits_total", work.reused_tokens, "Prompt tokens reused.");
  page.add("vllm:spec_decode_num_draft_tokens_total", work.drafted, "Drafted tokens verified.");
  page.add("vllm:spec_decode_num_accepted_tokens_total", work.accepted, "Drafted tokens accepted.");
  page.add("varve:loaded", now.loaded ? 1 : 0, "Whether the model is in memory.");
  page.add("varve:requests_total", now.journal.requests, "Requests that have ended, in any way.");
  page.add("varve:cache_misses_total", now.journal.cache_misses, "Requests for which the cache ended early.");
  page.add("varve:prompt_seconds_total", work.prompt_seconds, "Time spent on reading prompts.");
  page.add("varve:decode_seconds_total", work.reply_seconds, "Time from first tokens to last.");
  page.add("varve:checkpoints", now.activity.checkpoints, "Checkpoints on the device or in RAM.");
  page.add("varve:experts_cached", now.experts.cached, "Experts on the card.");
  page.add("varve:expert_lookups_total", now.experts.uses.lookups, "Uses of experts in decoding, since the load.");
  page.add("varve:expert_hits_total", now.experts.uses.hits, "Those that found the expert on the card.");
  return {.text = std::move(page.text)};
}

HttpResponse show_llama_metrics(const HttpRequest& /*request*/, const Deployment& served) {
  const Readings now(served.model);
  const RequestWork& work = now.journal.totals;
  Exposition page;
  page.add("llamacpp:prompt_tokens_total", work.read_tokens, "Prompt tokens read.");
  page.add("llamacpp:prompt_seconds_total", work.prompt_seconds, "Time spent on reading prompts.");
  page.add("llamacpp:tokens_predicted_total", work.reply_tokens, "Reply tokens.");
  page.add("llamacpp:tokens_predicted_seconds_total", work.reply_seconds, "Time from first tokens to last.");
  page.add("llamacpp:prompt_tokens_seconds", work.prompt_rate(), "Prompt tokens read a second, on average.");
  page.add("llamacpp:predicted_tokens_seconds", work.reply_rate(), "Reply tokens a second, on average.");
  page.add("llamacpp:requests_processing", now.activity.running.size(), "Requests being read or answered.");
  page.add("llamacpp:requests_deferred", now.activity.waiting.size(), "Requests in the queue.");
  return {.text = std::move(page.text)};
}

}  // namespace varve
