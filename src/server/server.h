#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "server/http.h"
#include "server/served_model.h"
#include "server/server_options.h"

namespace varve {

/// The HTTP API. It listens from the start, and answers 503 until it is given a model.
class Server {
 public:
  /// Throws Error if it cannot listen.
  explicit Server(ServerOptions options);
  /// Fails the requests that are under way, and waits until their clients have been told.
  ~Server();

  /// Call it once.
  void serve(std::unique_ptr<ServedModel> model);

  int port() const { return http_.port(); }
  std::string url() const;

 private:
  std::vector<HttpRoute> routes();
  void check_key(const HttpRequest& request) const;
  ServedModel& ready_model() const;

  ServerOptions options_;
  std::unique_ptr<ServedModel> model_;
  std::atomic<bool> ready_ = false;
  HttpServer http_;  // last, since its threads use the rest
};

}  // namespace varve
