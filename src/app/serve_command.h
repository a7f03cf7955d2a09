#pragma once

#include "app/model_options.h"
#include "server/preferences.h"
#include "server/server_options.h"

namespace varve {

struct ServeOptions {
  ModelOptions model;
  ServerOptions server;
  Preferences preferences;
  bool no_nfc = false;
};

/// Serves until SIGINT or SIGTERM.
int run_serve(const ServeOptions& options);

}  // namespace varve
