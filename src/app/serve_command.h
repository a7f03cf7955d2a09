#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/headroom.h"
#include "app/hook.h"
#include "app/model_options.h"
#include "server/image_options.h"
#include "server/mcp/options.h"
#include "server/preferences.h"
#include "server/server_options.h"

namespace varve {

struct ServeOptions {
  ModelOptions model;
  ServerOptions server;
  Preferences preferences;
  Headroom headroom;
  ImagePlaces image_places;
  std::optional<int> least_image_tokens;
  std::string name;  // of the model, in place of its own
  bool no_nfc = false;
  bool lazy_load = false;
  std::string log_file;
  std::string program = "varve";  // as it was called

  // From a config file.
  mcp::Options mcp;
  std::optional<Hook> before_load;
  std::vector<std::string> config_report;
};

/// Serves until SIGINT or SIGTERM.
int run_serve(const ServeOptions& options);

}  // namespace varve
