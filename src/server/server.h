#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/http.h"
#include "server/mcp/toolbox.h"
#include "server/operator_routes.h"
#include "server/painting/painter.h"
#include "server/router.h"
#include "server/served_model.h"
#include "server/server_options.h"
#include "server/vram_lender.h"

namespace varve {

/// The HTTP API. It listens from the start, and answers 503 until it is given a model.
class Server {
 public:
  /// Throws Error if it cannot listen, or must not.
  explicit Server(ServerOptions options, mcp::Options tools = {});
  /// Fails the requests that are under way, and waits until their clients have been told.
  ~Server();

  /// Call it once.
  void serve(std::unique_ptr<ServedModel> model);
  /// For each load of the model, from any thread. It leaves the VRAM that is lent, and throws what LoadedModel does.
  std::unique_ptr<LoadedModel> load(const ModelFile& file, const LoadOptions& options, const Progress& progress = {});
  const VramLender& lender() const { return lender_; }

  int port() const { return http_.port(); }
  std::string url() const;

 private:
  std::vector<HttpRoute> routes();
  ServedModel& ready_model() const;
  Deployment deployment() const;

  ServerOptions options_;
  VramLender lender_;
  painting::Painter painter_{options_.images};
  std::unique_ptr<ServedModel> model_;
  mutable std::mutex mutex_;
  Hardware hardware_;
  std::atomic<bool> ready_ = false;
  mcp::Toolbox toolbox_;
  Router router_;
  HttpServer http_;  // last, since its threads use the rest
};

}  // namespace varve
