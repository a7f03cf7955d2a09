#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "format/metadata.h"

namespace varve::hugging_face {

/// One of the folder's text files, without a byte-order mark and with LF line ends.
std::string read_text(const std::filesystem::path& path);

/// `source` names the file in errors.
nlohmann::json parse_object(std::string_view text, const std::string& source);

/// A JSON file's values under dotted keys, such as `text_config.hidden_size`. Nulls and mixed lists are left out.
Metadata read_settings(const std::filesystem::path& path);

/// The same, but empty if the file does not exist.
Metadata read_settings_if_present(const std::filesystem::path& path);

}  // namespace varve::hugging_face
