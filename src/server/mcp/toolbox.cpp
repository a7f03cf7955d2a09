#include "server/mcp/toolbox.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "server/mcp/client.h"
#include "text/utf8.h"

namespace varve::mcp {
namespace {

Json describe(Client& client) {
  constexpr std::array kStatusNames{"starting", "ready", "failed", "disabled"};
  const Client::State state = client.look();
  Json server = {{"name", client.name()}, {"status", kStatusNames.at(static_cast<std::size_t>(state.status))}};
  if (!state.error.empty()) server["error"] = state.error;
  server["tools"] = Json::array();
  for (const ToolEntry& tool : state.tools) {
    server["tools"].push_back(
        {{"name", tool.name}, {"description", tool.description}, {"input_schema", Json::parse(tool.input_schema)}});
  }
  return server;
}

std::string text_of_part(const Field& part) {
  const std::string type = part["type"].text();
  if (type == "text") return part["text"].text();
  if (type == "resource_link") return part["uri"].text();
  if (type == "resource" && part["resource"]["text"]) return part["resource"]["text"].text();
  return message("[{:.40} left out: this server reads only text]", type);
}

std::string text_of(const Field& result) {
  if (result["content"].size() == 0) return result["structuredContent"].json_or("");
  std::string text;
  for (const Field& part : result["content"].items()) text += text_of_part(part) + '\n';
  text.pop_back();
  return text;
}

HttpResponse answer(std::string_view text, bool is_error, std::size_t most_characters) {
  std::size_t size = 0;
  for (std::size_t count = 0; count < most_characters && size < text.size(); ++count) {
    size += first_character_size(text.substr(size));
  }
  return {.json =
              to_text({{"content", text.substr(0, size)}, {"is_error", is_error}, {"truncated", size < text.size()}})};
}

}  // namespace

Toolbox::Toolbox(Options options) : options_(std::move(options)) {
  for (const ServerEntry& entry : options_.servers)
    clients_.push_back(std::make_unique<Client>(entry, options_.timeout));
}

Toolbox::~Toolbox() { stop(); }

void Toolbox::stop() {
  for (const std::unique_ptr<Client>& client : clients_) client->stop();
}

HttpResponse Toolbox::list() {
  Json servers = Json::array();
  std::size_t tools = 0;
  for (const std::unique_ptr<Client>& client : clients_) {
    servers.push_back(describe(*client));
    tools += servers.back()["tools"].size();
  }
  return {.json = to_text({{"servers", std::move(servers)}, {"tools", tools}, {"max_rounds", options_.max_rounds}})};
}

HttpResponse Toolbox::call(const HttpRequest& request) {
  const JsonBody body(request.read_body());
  const Field root = body.root();
  const std::string server = root["server"].text(), tool = root["tool"].text();
  const JsonBody arguments(root["arguments"] ? root["arguments"].object_text() : "{}");
  const auto client = std::ranges::find(clients_, server, &Client::name);
  if (client == clients_.end()) throw HttpError(404, message("there is no MCP server {:.100}", server));
  try {
    const Json json = (*client)->call(tool, arguments.json(), request.connected);
    const Field result(&json, "its result");
    return answer(text_of(result), result["isError"].flag_or(false), options_.max_result_chars);
  } catch (const HttpError&) {
    throw;
  } catch (const Error& error) {
    return answer(message("The call to {} failed: {}", server, error.what()), true, options_.max_result_chars);
  }
}

}  // namespace varve::mcp
