#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace varve::hub {

struct Settings {
  std::string endpoint;                          ///< Such as "https://huggingface.co", with no slash at the end.
  std::string token;                             ///< Sent to the endpoint's host only.
  std::string certificates;                      ///< A file of trusted certificates, in place of libcurl's own.
  std::filesystem::path folder;                  ///< A repository's files go to `folder/owner/name`.
  std::vector<std::filesystem::path> elsewhere;  ///< Other folders, which may hold the same files under any names.
  std::chrono::seconds longest_connecting{10};
  std::chrono::seconds longest_silence{30};
  std::chrono::milliseconds retry_pause{1000};
  std::size_t connections = 8;
  std::uint64_t piece_bytes = 32 << 20;  ///< What one request asks for. Each connection holds so much in memory.
};

/// From HF_ENDPOINT, HF_TOKEN, SSL_CERT_FILE and the user's folders. libcurl itself reads HTTPS_PROXY.
Settings settings_from_environment();

/// From SSL_CERT_FILE.
std::string trusted_certificates();

}  // namespace varve::hub
