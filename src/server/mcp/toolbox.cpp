#include "server/mcp/toolbox.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "chat/image_file.h"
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

struct Result {
  std::string text;
  std::vector<std::string> images;  // data URLs
  bool is_error = false;
};

/// Nothing for one that a request would be refused for, as every later turn of the chat would be.
std::optional<std::string> data_url_of(const Field& image, std::size_t most_bytes) {
  constexpr std::array<std::string_view, 4> kTypes{"image/png", "image/jpeg", "image/webp", "image/gif"};
  const std::string type = image["mimeType"].text_or(""), data = image["data"].text_or("");
  if (std::ranges::count(kTypes, type) == 0 || data.size() > most_bytes) return std::nullopt;
  try {
    ImageFile(from_base64(data).value_or("")).decode();
  } catch (const Error&) {
    return std::nullopt;
  }
  return message("data:{};base64,{}", type, data);
}

std::string text_of(const Field& part) {
  const std::string type = part["type"].text();
  if (type == "text") return part["text"].text();
  if (type == "resource_link") return part["uri"].text();
  if (type == "resource" && part["resource"]["text"]) return part["resource"]["text"].text();
  if (type == "image") return "[image left out: it is damaged, of another format, or past a limit]";
  return message("[{:.40} left out: this server cannot read it]", type);
}

Result read_result(const Field& field) {
  constexpr std::size_t kMostImages = 8;
  constexpr std::size_t kImageShare = kMaxBodyBytes / 4;  // the chat sends them with each later request
  Result result{.is_error = field["isError"].flag_or(false)};
  if (field["content"].size() == 0)
    return {.text = field["structuredContent"].json_or(""), .is_error = result.is_error};
  std::size_t images = 0, image_bytes = 0;
  for (const Field& part : field["content"].items()) {
    const bool wanted = part["type"].text() == "image" && ++images <= kMostImages;
    if (std::optional<std::string> url = wanted ? data_url_of(part, kImageShare - image_bytes) : std::nullopt) {
      image_bytes += part["data"].text().size();
      result.images.push_back(*std::move(url));
    } else {
      result.text += text_of(part) + '\n';
    }
  }
  if (!result.text.empty()) result.text.pop_back();
  return result;
}

HttpResponse answer(const Result& result, std::size_t most_characters) {
  const std::string_view text = result.text;
  std::size_t size = 0;
  for (std::size_t count = 0; count < most_characters && size < text.size(); ++count) {
    size += first_character_size(text.substr(size));
  }
  Json body = {{"content", text.substr(0, size)}, {"is_error", result.is_error}, {"truncated", size < text.size()}};
  if (!result.images.empty()) body["images"] = result.images;
  return {.json = to_text(body)};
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
    return answer(read_result({&json, "its result"}), options_.max_result_chars);
  } catch (const HttpError&) {
    throw;
  } catch (const Error& error) {
    return answer({.text = message("The call to {} failed: {}", server, error.what()), .is_error = true},
                  options_.max_result_chars);
  }
}

}  // namespace varve::mcp
