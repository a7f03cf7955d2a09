#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/load.h"
#include "server/engine_keeper.h"
#include "server/http.h"

namespace varve {

struct UsualLoad;

/// Lends VRAM to other programs. A card's memory is one allocation, so the model is unloaded and loaded again, smaller.
/// Safe from any thread.
class VramLender {
 public:
  /// Every load of the model goes through here. It throws what LoadedModel does.
  std::unique_ptr<LoadedModel> load(const ModelFile& file, const LoadOptions& options, const Progress& progress = {});

  /// POST /v1/vram.
  HttpResponse lend(const HttpRequest& request, EngineKeeper& keeper);
  /// Whether the model, as last loaded, keeps another program from having so much of a card. True before any load.
  bool is_in_the_way(int card, std::uint64_t bytes) const;

 private:
  struct Taken {
    std::uint64_t bytes = 0;
    std::uint64_t left_bytes = 0;
  };
  struct State {
    std::shared_ptr<const UsualLoad> usual;
    std::map<int, int> reserves_mib;     // by card
    std::optional<LoadOptions> options;  // while something is lent
    std::map<int, Taken> taken;          // by the last load
  };

  State state() const;
  HttpResponse describe(bool loaded) const;

  std::mutex one_change_;
  mutable std::mutex mutex_;
  State state_;
};

}  // namespace varve
