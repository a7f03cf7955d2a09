#pragma once

#include <chrono>

#include "ops/profile.h"

namespace varve::cpu {

/// Times the stages of a pass by the host's clock, while it has a profile to add them to.
class StageClock {
 public:
  void profile_into(Profile* profile) { profile_ = profile; }

  void begin_pass() {
    stage_ = kUnnamedStage;
    began_ = Clock::now();
  }

  /// Ends the stage before.
  void begin_stage(const char* stage) {
    if (profile_ == nullptr) return;
    const Clock::time_point now = Clock::now();
    profile_->stage(stage_).add_time("", std::chrono::duration<double>(now - began_).count());
    stage_ = stage;
    began_ = now;
  }

  template <class Op>
  void count(const Op& op) {
    if (profile_ != nullptr) profile_->stage(stage_).work += profile_->work(op);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Profile* profile_ = nullptr;
  const char* stage_ = kUnnamedStage;
  Clock::time_point began_;
};

}  // namespace varve::cpu
