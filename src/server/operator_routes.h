#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "server/http.h"
#include "server/served_model.h"
#include "server/server_options.h"

// The routes that describe and control the server, in the shapes that scripts for llama.cpp and Strata read. None of
// the first two groups loads the model or counts as use of it.

namespace varve {

/// What the model was last loaded on.
struct Hardware {
  std::string card;                          // empty on the CPU
  std::uint64_t card_bytes = 0;              // that the plan takes of it
  std::map<int, std::uint64_t> total_bytes;  // of each card that it uses
  int threads = 0;
};

/// All that these routes see.
struct Deployment {
  ServedModel& model;
  const ServerOptions& options;
  Hardware hardware;
};

HttpResponse show_health(const HttpRequest& request, const Deployment& served);
HttpResponse list_models(const HttpRequest& request, const Deployment& served);
HttpResponse show_model(const HttpRequest& request, const Deployment& served);
HttpResponse show_properties(const HttpRequest& request, const Deployment& served);

HttpResponse show_progress(const HttpRequest& request, const Deployment& served);
HttpResponse show_status(const HttpRequest& request, const Deployment& served);
HttpResponse list_slots(const HttpRequest& request, const Deployment& served);
HttpResponse show_metrics(const HttpRequest& request, const Deployment& served);
HttpResponse show_vllm_metrics(const HttpRequest& request, const Deployment& served);
HttpResponse show_llama_metrics(const HttpRequest& request, const Deployment& served);
HttpResponse show_telemetry(const HttpRequest& request, const Deployment& served);
HttpResponse show_plan(const HttpRequest& request, const Deployment& served);
HttpResponse show_expert_map(const HttpRequest& request, const Deployment& served);
HttpResponse list_conversations(const HttpRequest& request, const Deployment& served);

HttpResponse load_engine(const HttpRequest& request, const Deployment& served);
HttpResponse unload_engine(const HttpRequest& request, const Deployment& served);
HttpResponse act_on_slot(const HttpRequest& request, const Deployment& served);

}  // namespace varve
