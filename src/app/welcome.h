#pragma once

#include <string>

#include "server/server_options.h"

namespace varve {

/// How this program was called, so that the commands that it suggests can be pasted. Set once, before any thread
/// starts.
void set_program_name(const std::string& name);

/// The last lines of a start: where the web page is, and how to connect a client. `port` is the one that was taken.
std::string welcome(const ServerOptions& server, int port);

}  // namespace varve
