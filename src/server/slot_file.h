#pragma once

#include <cstdint>
#include <filesystem>

#include "base/ids.h"
#include "text/tokenizer.h"

// A saved conversation: its tokens, and which vocabulary they belong to. Its state is the disk cache's to keep.

namespace varve {

/// Returns the file's size. Throws RequestError rather than replace some other kind of file, and Error if writing
/// fails.
std::uint64_t write_slot_file(const std::filesystem::path& path, const Tokens& tokens, const Tokenizer& tokenizer);

/// Throws RequestError unless the file is whole, and its tokens mean to `tokenizer` what they meant when it was saved.
Tokens read_slot_file(const std::filesystem::path& path, const Tokenizer& tokenizer);

}  // namespace varve
