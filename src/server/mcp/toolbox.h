#pragma once

#include <memory>
#include <vector>

#include "server/http.h"
#include "server/mcp/options.h"

namespace varve::mcp {

class Client;

/// The tools of all MCP servers, as the web chat sees them. Neither route needs the model.
class Toolbox {
 public:
  /// Starts the servers, and does not wait for them.
  explicit Toolbox(Options options);
  /// Waits until their programs have ended.
  ~Toolbox();

  /// GET /mcp
  HttpResponse list();
  /// POST /mcp/call. Whatever goes wrong in a server is a result with `is_error`, for the model to read.
  HttpResponse call(const HttpRequest& request);
  /// Ends the calls under way.
  void stop();

 private:
  Options options_;
  std::vector<std::unique_ptr<Client>> clients_;
};

}  // namespace varve::mcp
