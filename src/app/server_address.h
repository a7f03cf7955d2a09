#pragma once

// The --url and --api-key of the commands that talk to a server. Both functions throw Error.

#include <string>
#include <string_view>

namespace varve {

/// Takes an address as it is typed, or as the server's log shows it, and leaves off any "/v1".
std::string server_root(std::string_view typed);

void check_key(std::string_view key);

}  // namespace varve
