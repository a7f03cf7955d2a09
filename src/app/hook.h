#pragma once

#include <chrono>
#include <functional>

#include "platform/child_process.h"

namespace varve {

/// A program to run before each load, such as one that makes another give up the card.
struct Hook {
  Program program;
  std::chrono::duration<double> timeout{120};
  bool strict = false;  // its failure is the load's
};

/// Waits for it while `wanted`, and logs what it prints. Throws Error if it fails and is strict.
void run_hook(const Hook& hook, const std::function<bool()>& wanted);

}  // namespace varve
