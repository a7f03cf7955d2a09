#pragma once

#include "engine/load.h"

namespace varve {

struct DoctorOptions {
  LoadOptions load;  // only its folders count
};

/// Returns 1 if a card was found that cannot be used.
int run_doctor(const DoctorOptions& options);

}  // namespace varve
