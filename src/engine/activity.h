#pragma once

#include <cstdint>
#include <vector>

#include "engine/request.h"

namespace varve {

/// How far a request has come.
struct RequestActivity {
  enum class Stage { kWaiting, kReading, kWriting };

  std::uint64_t id;  // Request::id
  Stage stage;
  Clock::time_point submitted, started, first_token;  // the last two once the stage is kReading and kWriting
  int prompt_tokens;
  int cached_tokens;  // of the prompt
  int read_tokens;    // of the prompt, with those cached
  int reply_tokens;
  int max_tokens;
};

/// What an engine is doing.
struct Activity {
  std::vector<RequestActivity> running, waiting;  // oldest first
  int checkpoints = 0;                            // on the device or in RAM
};

}  // namespace varve
