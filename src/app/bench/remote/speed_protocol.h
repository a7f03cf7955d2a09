#pragma once

#include "app/bench/remote/session.h"

namespace varve::bench {

// Each adds a section to the report.

/// At each size, a cold run that also warms the server up, and then the repeats. No two prompts share their start.
void time_fresh_prompts(Session& session);

/// One conversation that grows by a reply and a tool's output each turn, as a coding agent's does.
void time_agent_loop(Session& session);

}  // namespace varve::bench
