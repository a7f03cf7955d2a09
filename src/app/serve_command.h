#pragma once

#include "app/model_options.h"
#include "server/server_options.h"

namespace varve {

struct ServeOptions {
  ModelOptions model;
  ServerOptions server;
};

/// Serves until SIGINT or SIGTERM.
int run_serve(const ServeOptions& options);

}  // namespace varve
