#include "server/server.h"

#include <utility>

#include "server/anthropic_replies.h"
#include "server/openai_replies.h"
#include "server/page.h"
#include "server/routes.h"

namespace varve {
namespace {

Hardware hardware_of(const LoadedModel& loaded) {
  const Plan& plan = loaded.plan();
  Hardware hardware{.card = plan.uses_cards() ? loaded.device_names() : "", .threads = plan.threads};
  for (const StagePlan& stage : plan.stages) {
    if (!stage.card) continue;
    hardware.card_bytes += stage.device_bytes;
    hardware.total_bytes[*stage.card] = loaded.machine().cards[*stage.card].total_bytes;
  }
  return hardware;
}

}  // namespace

Server::Server(ServerOptions options, mcp::Options tools)
    : options_(std::move(options)),
      toolbox_(std::move(tools)),
      router_(Access(options_), routes(), openai_error),
      http_(options_, router_) {}

Server::~Server() {
  toolbox_.stop();
  if (model_) model_->keeper().stop();
}

void Server::serve(std::unique_ptr<ServedModel> model) {
  require(!ready_, "a server is given one model");
  model_ = std::move(model);
  model_->keeper().unload_when_idle(std::chrono::ceil<std::chrono::milliseconds>(options_.idle_unload));
  ready_ = true;
}

std::unique_ptr<LoadedModel> Server::load(const ModelFile& file, const LoadOptions& options, const Progress& progress) {
  std::unique_ptr<LoadedModel> loaded = lender_.load(file, options, progress);
  const std::scoped_lock lock(mutex_);
  hardware_ = hardware_of(*loaded);
  return loaded;
}

std::string Server::url() const {
  const bool ipv6 = options_.host.find(':') != std::string::npos;
  return message("http://{}:{}", ipv6 ? "[" + options_.host + "]" : options_.host, port());
}

std::vector<HttpRoute> Server::routes() {
  const auto with_model = [this](HttpResponse (*route)(const HttpRequest&, ServedModel&)) {
    return [this, route](const HttpRequest& request) { return route(request, ready_model()); };
  };
  const auto with_all = [this](HttpResponse (*route)(const HttpRequest&, const Deployment&)) {
    return [this, route](const HttpRequest& request) { return route(request, deployment()); };
  };
  const auto paint = [this](const HttpRequest& request) {
    return painter_.paint(request, ready_model().keeper(), lender_);
  };
  const auto show_image = [this](const HttpRequest& request) { return painter_.show_file(request); };
  const auto lend = [this](const HttpRequest& request) { return lender_.lend(request, ready_model().keeper()); };

  using enum Audience;
  return {
      {"POST", "/v1/completions", with_model(complete_text)},
      {"POST", "/v1/chat/completions", with_model(complete_chat)},
      {"POST", "/v1/messages", with_model(create_message), anthropic_error},
      {"POST", "/v1/messages/count_tokens", with_model(count_message_tokens), anthropic_error},
      {"POST", "/v1/responses", with_model(create_response)},
      {"POST", "/v1/images/generations", paint, painting::image_error},
      {"GET", "/v1/images/files/*", show_image, nullptr, kAnyone},
      {"POST", "/tokenize", with_model(tokenize)},
      {"POST", "/detokenize", with_model(detokenize)},
      {"POST", "/apply-template", with_model(apply_template)},

      {"GET", "/", show_page_file, nullptr, kAnyone},
      {"GET", "/page/*", show_page_file, nullptr, kAnyone},
      {"GET", "/health", with_all(show_health), nullptr, kAnyone},
      {"GET", "/api/health", with_all(show_health), nullptr, kAnyone},
      {"GET", "/v1/models", with_all(list_models)},
      {"GET", "/v1/models/*", with_all(show_model)},
      {"GET", "/models", with_all(list_models)},
      {"GET", "/models/*", with_all(show_model)},
      {"GET", "/props", with_all(show_properties)},
      {"GET", "/status", with_all(show_progress)},
      {"GET", "/v1/status", with_all(show_status)},
      {"GET", "/slots", with_all(list_slots)},
      {"GET", "/metrics", with_all(show_metrics)},
      {"GET", "/metrics/prometheus", with_all(show_llama_metrics)},
      {"GET", "/v1/telemetry", with_all(show_telemetry)},
      {"GET", "/api/plan", with_all(show_plan)},
      {"GET", "/api/experts", with_all(show_expert_map)},
      {"GET", "/api/conversations", with_all(list_conversations)},

      {"POST", "/slots/*", with_all(act_on_slot), nullptr, kOperator},
      {"POST", "/load", with_all(load_engine), nullptr, kOperator},
      {"POST", "/v1/load", with_all(load_engine), nullptr, kOperator},
      {"POST", "/unload", with_all(unload_engine), nullptr, kOperator},
      {"POST", "/v1/unload", with_all(unload_engine), nullptr, kOperator},
      {"POST", "/v1/vram", lend, nullptr, kOperator},
      {"GET", "/mcp", [this](const HttpRequest& /*request*/) { return toolbox_.list(); }, nullptr, kOperator},
      {"POST", "/mcp/call", [this](const HttpRequest& request) { return toolbox_.call(request); }, nullptr, kOperator},
  };
}

Deployment Server::deployment() const {
  const std::scoped_lock lock(mutex_);
  return {ready_model(), options_, hardware_};
}

ServedModel& Server::ready_model() const {
  if (!ready_) throw HttpError(503, "the model is still loading; try again shortly");
  return *model_;
}

}  // namespace varve
