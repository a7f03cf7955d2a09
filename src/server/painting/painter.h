#pragma once

#include <exception>
#include <mutex>
#include <optional>

#include "server/engine_keeper.h"
#include "server/http.h"
#include "server/painting/options.h"

namespace varve {
class VramLender;
}

namespace varve::painting {

/// The routes that make images, one job at a time. Safe from any thread.
class Painter {
 public:
  /// Without `options`, which outlive it, they say how to set them up.
  explicit Painter(const std::optional<Options>& options) : options_(options) {}

  HttpResponse paint(const HttpRequest& request, EngineKeeper& keeper, const VramLender& lender);
  HttpResponse show_file(const HttpRequest& request) const;

 private:
  const std::optional<Options>& options_;
  std::timed_mutex one_job_;
};

/// OpenAI's dialect, with the codes that Strata gives these refusals.
HttpResponse image_error(const std::exception& error);

}  // namespace varve::painting
