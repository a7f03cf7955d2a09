#include <nlohmann/json.hpp>

#include "server/json_field.h"
#include "server/operator_routes.h"

namespace varve {
namespace {

bool is_loaded(const Deployment& served) { return served.model.keeper().current() != nullptr; }

Json model_entry(const std::string& id, const Deployment& served) {
  const int context = served.model.limits().context;
  Json entry = {{"id", id}, {"object", "model"}, {"created", served.model.loaded_at()}, {"owned_by", "varve"}};
  if (served.options.images && id == served.options.images->name) {
    entry["architecture"] = {{"input_modalities", Json::array({"text"})},
                             {"output_modalities", Json::array({"image"})}};
    return entry;
  }
  // Clients look for the context under different names.
  for (const char* name : {"context_length", "max_context_length", "max_model_len", "n_ctx"}) entry[name] = context;
  entry["limit"] = {{"context", context}, {"output", context}};
  entry["meta"]["n_ctx"] = context;
  entry["status"]["value"] = is_loaded(served) ? "loaded" : "unloaded";
  entry["architecture"]["input_modalities"] =
      served.model.sees() ? Json::array({"text", "image"}) : Json::array({"text"});
  if (id == served.model.name()) {
    entry["aliases"] = served.options.aliases;
  } else {
    entry["alias_of"] = served.model.name();
  }
  return entry;
}

}  // namespace

HttpResponse show_health(const HttpRequest& /*request*/, const Deployment& served) {
  return {.json = to_text({{"status", "ok"},
                           {"service", "varve"},
                           {"model", served.model.name()},
                           {"max_context", served.model.limits().context},
                           {"loaded", is_loaded(served)},
                           {"images", served.model.sees()},
                           {"image_generation", served.options.images.has_value()},
                           {"api_key", served.options.needs_key()}})};
}

HttpResponse list_models(const HttpRequest& /*request*/, const Deployment& served) {
  Json entries = Json::array({model_entry(served.model.name(), served)});
  for (const std::string& alias : served.options.aliases) {
    if (alias != served.model.name()) entries.push_back(model_entry(alias, served));
  }
  if (served.options.images) entries.push_back(model_entry(served.options.images->name, served));
  return {.json = to_text({{"object", "list"}, {"data", std::move(entries)}})};
}

// A request may name any model, so any name is described.
HttpResponse show_model(const HttpRequest& request, const Deployment& served) {
  constexpr std::string_view kParent = "/models/";
  return {.json = to_text(model_entry(request.path.substr(request.path.find(kParent) + kParent.size()), served))};
}

HttpResponse show_properties(const HttpRequest& /*request*/, const Deployment& served) {
  const ServedModel& model = served.model;
  const Limits limits = model.limits();
  const Sampling sampling = model.chat_request({}).sampling;
  const Json parameters = {{"n_predict", -1},
                           {"temperature", sampling.temperature},
                           {"top_k", sampling.top_k},
                           {"top_p", sampling.top_p},
                           {"min_p", sampling.min_p}};
  const auto template_reads = [&](const char* name) { return model.template_text().find(name) != std::string::npos; };
  const Json abilities = {{"supports_tools", template_reads("tools")},
                          {"supports_tool_calls", template_reads("tool_calls")},
                          {"supports_parallel_tool_calls", template_reads("tool_calls")},
                          {"supports_system_role", template_reads("system")},
                          {"supports_preserve_reasoning", template_reads("preserve_thinking")}};
  return {.json = to_text({{"default_generation_settings", {{"n_ctx", limits.context}, {"params", parameters}}},
                           {"total_slots", limits.parallel},
                           {"model_alias", model.name()},
                           {"model_path", model.path()},
                           {"modalities", {{"vision", model.sees()}, {"audio", false}}},
                           {"chat_template", model.template_text()},
                           {"chat_template_caps", abilities},
                           {"build_info", "varve " VARVE_VERSION},
                           {"is_sleeping", !is_loaded(served)},
                           {"shortcuts", model.shortcuts()}})};
}

}  // namespace varve
