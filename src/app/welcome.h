#pragma once

#include <string>

#include "server/server_options.h"

namespace varve {

/// The last lines of a start: where the web page is, and how to connect a client. `port` is the one that was taken.
/// `program` is how this one was called, so that the commands can be pasted.
std::string welcome(const ServerOptions& server, int port, const std::string& program);

}  // namespace varve
