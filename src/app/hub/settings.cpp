#include "app/hub/settings.h"

#include <algorithm>
#include <cstdlib>

#include "app/hub/other_programs.h"
#include "base/error.h"
#include "platform/folders.h"
#include "text/utf8.h"

namespace varve::hub {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(trim(value == nullptr ? "" : value));
}

}  // namespace

std::string trusted_certificates() { return variable("SSL_CERT_FILE"); }

Settings settings_from_environment() {
  Settings settings{.endpoint = variable("HF_ENDPOINT"),
                    .token = variable("HF_TOKEN"),
                    .certificates = trusted_certificates(),
                    .folder = cache_folder() / "models",
                    .elsewhere = other_programs_folders()};
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    fail("HF_ENDPOINT is \"{}\"; it must start with https:// or http://", settings.endpoint);
  }
  if (std::ranges::any_of(settings.token, [](unsigned char byte) { return byte <= ' '; })) {
    fail("HF_TOKEN has a space or a line break in it; set it to the token alone");
  }
  return settings;
}

}  // namespace varve::hub
