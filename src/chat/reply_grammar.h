#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "chat/reply_format.h"

namespace varve {

/// Of each schema that is enforced.
inline constexpr std::size_t kMostEnforcedSchemaBytes = 256 << 10;

/// What may follow a reply's thinking, in llguidance's dialect of Lark. Throws RequestError for a schema that is too
/// large, or that a call cannot express.
std::string reply_grammar(const ReplyFormat& format);

/// What to try if a schema that is not strict cannot be enforced: itself without patterns, and then only its type.
std::array<std::string, 2> looser_schemas(const std::string& schema);

}  // namespace varve
