#include "app/connect_command.h"

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "app/connect/clients.h"
#include "app/hub/http.h"
#include "app/server_address.h"
#include "app/shell_word.h"
#include "base/log.h"
#include "format/saved_text.h"
#include "platform/file.h"
#include "server/server_options.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostBytes = 4 << 20;  // of a file of settings, or of an answer

int ask_for_context(const std::string& url, bool has_key) {
  std::string answer;
  nlohmann::json health;
  try {
    hub::http_get({.longest_silence = std::chrono::seconds(5)}, url + "/health", {}, [&](std::string_view bytes) {
      if (answer.append(bytes).size() > kMostBytes) fail("its answer is too long");
    });
    health = nlohmann::json::parse(answer, nullptr, false);
  } catch (const Error& error) {
    const std::string_view reason = error.what();  // whose remedy is for downloads
    fail("{}; wait until varve serves there, name its address with --url, or give --context",
         reason.substr(0, reason.find(';')));
  }
  if (!health.contains("max_context") || !health["max_context"].is_number_unsigned()) {
    fail("what answers at {} is not Varve; name its address with --url, or give --context", url);
  }
  if (health["api_key"] == true && !has_key) fail("the server at {} needs a key; give it with --api-key", url);
  return health["max_context"];
}

connect::Endpoint endpoint_of(const ConnectOptions& options) {
  const std::string url = server_root(options.url);
  // Without one, some clients would not start, and some would send the key of their usual provider.
  const std::string key = options.api_keys.empty() ? kNoKey : options.api_keys.front();
  check_key(key);
  return {url, key, options.context ? *options.context : ask_for_context(url, key != kNoKey)};
}

std::string with_crlf(std::string_view text) {
  std::string saved;
  for (const char letter : text) saved.append(letter == '\n' ? "\r" : "").push_back(letter);
  return saved;
}

/// Never an earlier backup.
fs::path backup_for(const fs::path& file) {
  fs::path backup = file.string() + ".before-varve";
  for (int number = 2; fs::exists(backup); ++number) backup = message("{}.before-varve-{}", file.string(), number);
  return backup;
}

void write(const fs::path& file, connect::Edit edit, std::span<const connect::Setting> settings) {
  const bool existed = fs::exists(file);
  std::string saved, text;
  try {
    if (existed && File(file).size() > kMostBytes) fail("it is larger than {}", byte_count(kMostBytes));
    if (existed) saved = read_file(file);
    if (saved.find('\0') != saved.npos) fail("it is not UTF-8 text, but perhaps UTF-16");
    text = edit(plain_text(saved), settings);
  } catch (const Error& error) {
    fail("{} was left as it is: {}. Mend that, or leave out --write and enter the settings yourself", file.string(),
         error.what());
  }
  if (text == plain_text(saved)) return log_info("{} has these settings already", file.string());

  if (existed) {
    const fs::path backup = backup_for(file);
    replace_file(backup, saved);
    log_info("kept the old settings in {}", backup.string());
  }
  // Through a link, as into a folder of dotfiles.
  replace_file(fs::weakly_canonical(file), saved.find("\r\n") != saved.npos ? with_crlf(text) : text);
  log_info("wrote {}", file.string());
}

}  // namespace

int run_connect(const ConnectOptions& options) {
  const connect::Client& client = connect::client_named(options.client);
  const connect::Endpoint server = endpoint_of(options);
  if (server.context < client.least_context) {
    log_warning("{} needs a context of {} tokens, and the server has {}; see --context of varve serve", client.name,
                client.least_context, server.context);
  }
  const std::vector<connect::Setting> settings = client.settings(server);
  if (options.write) {
    write(client.file(), client.edit, settings);
  } else {
    fmt::print("{}", client.edit("", settings));
    std::fflush(stdout);
    log_info("add these settings to {}, or let --write do it", client.file().string());
  }
  log_info(fmt::runtime(client.next_step), shell_word(client.file().string()));
  return 0;
}

}  // namespace varve
