#include "app/connect/clients.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "platform/folders.h"
#include "text/utf8.h"

namespace varve::connect {
namespace {

namespace fs = std::filesystem;

/// The server answers to any name. This one outlasts a change of model, and sets off none of the clients' guesses from
/// names, such as OpenCode's temperature for "qwen".
constexpr const char* kModel = R"("varve")";

std::string api_url(const Endpoint& server) { return in_quotes(server.url + "/v1"); }

/// Clients keep this much of the context free for a reply.
int output_limit(const Endpoint& server) { return std::min(32'000, server.context / 4); }

fs::path claude_code_file() { return user_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"; }

std::vector<Setting> claude_code(const Endpoint& server) {
  return {{{"env", "ANTHROPIC_BASE_URL"}, in_quotes(server.url)},
          {{"env", "ANTHROPIC_AUTH_TOKEN"}, in_quotes(server.key)},
          {{"env", "ANTHROPIC_MODEL"}, kModel},
          {{"env", "CLAUDE_CODE_MAX_CONTEXT_TOKENS"}, in_quotes(std::to_string(server.context))},
          {{"env", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"}, in_quotes(std::to_string(output_limit(server)))}};
}

fs::path codex_file() { return user_folder("CODEX_HOME", ".codex") / "varve.config.toml"; }

std::vector<Setting> codex(const Endpoint& server) {
  return {{{"model"}, kModel},
          {{"model_provider"}, R"("varve")"},
          {{"model_context_window"}, std::to_string(server.context)},
          {{"web_search"}, R"("disabled")"},  // a tool that the provider would have to run
          {{"model_providers.varve.name"}, R"("Varve")"},
          {{"model_providers.varve.base_url"}, api_url(server)},
          {{"model_providers.varve.wire_api"}, R"("responses")"},
          {{"model_providers.varve.experimental_bearer_token"}, in_quotes(server.key)}};
}

/// Where there are both, the one with comments wins.
fs::path opencode_file() {
  const fs::path folder = user_folder("XDG_CONFIG_HOME", ".config") / "opencode";
  return folder / (fs::exists(folder / "opencode.jsonc") ? "opencode.jsonc" : "opencode.json");
}

std::vector<Setting> opencode(const Endpoint& server) {
  return {{{"model"}, R"("varve/varve")"},
          {{"provider", "varve", "name"}, R"("Varve")"},
          {{"provider", "varve", "npm"}, R"("@ai-sdk/openai-compatible")"},
          {{"provider", "varve", "options", "baseURL"}, api_url(server)},
          {{"provider", "varve", "options", "apiKey"}, in_quotes(server.key)},
          {{"provider", "varve", "models", "varve", "reasoning"}, "true"},
          // Or it would drop every image. A server that cannot see tells the model so.
          {{"provider", "varve", "models", "varve", "modalities", "input"}, R"(["text", "image"])"},
          {{"provider", "varve", "models", "varve", "modalities", "output"}, R"(["text"])"},
          {{"provider", "varve", "models", "varve", "interleaved", "field"}, R"("reasoning_content")"},
          {{"provider", "varve", "models", "varve", "limit", "context"}, std::to_string(server.context)},
          {{"provider", "varve", "models", "varve", "limit", "output"}, std::to_string(output_limit(server))}};
}

fs::path hermes_file() { return user_folder("HERMES_HOME", ".hermes") / "config.yaml"; }

std::vector<Setting> hermes(const Endpoint& server) {
  return {{{"model", "default"}, kModel},
          {{"model", "provider"}, R"("custom")"},
          {{"model", "base_url"}, api_url(server)},
          {{"model", "api_key"}, in_quotes(server.key)},
          {{"model", "api_mode"}, R"("chat_completions")"},
          {{"model", "context_length"}, std::to_string(server.context)}};
}

fs::path cline_file() { return user_folder("CLINE_DIR", ".cline") / "data/settings/providers.json"; }

std::vector<Setting> cline(const Endpoint& server) {
  const std::string provider = "openai-compatible";
  return {{{"version"}, "1"},
          {{"lastUsedProvider"}, in_quotes(provider)},
          {{"providers", provider, "settings", "provider"}, in_quotes(provider)},
          {{"providers", provider, "settings", "baseUrl"}, api_url(server)},
          {{"providers", provider, "settings", "apiKey"}, in_quotes(server.key)},
          {{"providers", provider, "settings", "model"}, kModel},
          {{"providers", provider, "settings", "contextWindow"}, std::to_string(server.context)},
          // Cline wants a time here. A fixed one lets a second run change nothing.
          {{"providers", provider, "updatedAt"}, R"("1970-01-01T00:00:00.000Z")"},
          {{"providers", provider, "tokenSource"}, R"("manual")"}};
}

/// Open WebUI has no file of settings, but reads these at its first start.
fs::path open_webui_file() { return user_folder("XDG_CONFIG_HOME", ".config") / "varve/open-webui.env"; }

std::vector<Setting> open_webui(const Endpoint& server) {
  // Docker would take quotes as part of the key, and without them dotenv misreads these.
  const std::string& key = server.key;
  if (key.find_first_of("'\"") == 0 || key.find(" #") != key.npos || key.find("${") != key.npos) {
    fail(R"(an env file cannot hold a key that starts with a quote, or has " #" or "${{"; enter it in Open WebUI, )"
         "under Admin Settings, Connections");
  }
  return {{{"OPENAI_API_BASE_URL"}, server.url + "/v1"}, {{"OPENAI_API_KEY"}, server.key}};
}

constexpr std::array<Client, 6> kClients = {{
    {"claude-code", claude_code_file, edit_json, claude_code, "then run: claude"},
    {"codex", codex_file, edit_toml, codex, "then run: codex --profile varve"},
    {"opencode", opencode_file, edit_json, opencode, "then run: opencode"},
    {"hermes", hermes_file, edit_yaml, hermes, "then run: hermes", 64'000},
    {"cline", cline_file, edit_json, cline,
     "then run: cline; in an editor, choose the provider OpenAI Compatible and enter the same values"},
    {"open-webui", open_webui_file, edit_environment, open_webui,
     // Left to itself it would take Varve's port, and on every address.
     "then run: dotenv -f {} run -- open-webui serve --host 127.0.0.1 --port 3000\n"
     "if Open WebUI has run before, enter the values under Admin Settings, Connections instead"},
}};

std::string bare(std::string_view name) {
  std::string letters = to_lower(name);
  std::erase_if(letters, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
  return letters == "claude" ? "claudecode" : letters;
}

}  // namespace

const Client& client_named(std::string_view name) {
  std::string names;
  for (const Client& client : kClients) {
    if (bare(client.name) == bare(name)) return client;
    names += message("{}{}", names.empty() ? "" : ", ", client.name);
  }
  fail("there are no settings for \"{}\"; the clients are {}", name, names);
}

}  // namespace varve::connect
