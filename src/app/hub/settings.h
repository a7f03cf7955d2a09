#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace varve::hub {

struct Settings {
  std::string endpoint;          ///< Such as "https://huggingface.co", with no slash at the end.
  std::string token;             ///< Sent to the endpoint's host only.
  std::string certificates;      ///< A file of trusted certificates, in place of libcurl's own.
  std::filesystem::path folder;  ///< A repository's files go to `folder/owner/name`.
  std::chrono::seconds longest_silence{30};
  std::chrono::milliseconds retry_pause{1000};
};

/// From HF_ENDPOINT, HF_TOKEN, SSL_CERT_FILE and the user's cache folder.
Settings settings_from_environment();

}  // namespace varve::hub
