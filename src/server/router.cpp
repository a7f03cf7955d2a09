#include "server/router.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "engine/engine.h"

namespace varve {
namespace {

/// Clients join a base address and a path in many ways: with slashes to spare, or with /v1 in both.
std::string plain_form(std::string path) {
  path.erase(std::unique(path.begin(), path.end(), [](char a, char b) { return a == '/' && b == '/'; }), path.end());
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path.starts_with("/v1/v1/") ? path.substr(3) : path;
}

}  // namespace

int status_of(const std::exception& error) {
  if (const auto* http = dynamic_cast<const HttpError*>(&error)) return http->status();
  if (dynamic_cast<const QueueFull*>(&error) != nullptr) return 429;
  return dynamic_cast<const RequestError*>(&error) != nullptr ? 400 : 500;
}

Router::Router(Access access, std::vector<HttpRoute> routes, Dialect dialect)
    : access_(std::move(access)), routes_(std::move(routes)), dialect_(dialect) {}

HttpResponse Router::answer(const HttpRequest& request) {
  HttpRequest plain = request;
  plain.path = plain_form(request.path);
  const HttpRoute* route = find(plain.path);
  HttpResponse response = route != nullptr ? follow(*route, plain) : dialect_(no_route(plain));
  for (auto& header : access_.cors_headers(plain, route != nullptr ? route->audience : Audience::kClients)) {
    response.headers.push_back(std::move(header));
  }
  return response;
}

HttpResponse Router::follow(const HttpRoute& route, const HttpRequest& request) const {
  try {
    if (request.method == "OPTIONS") return access_.preflight(request, route.audience);
    if (request.method != route.method) throw HttpError(405, message("{} takes only {}", route.path, route.method));
    access_.check(request, route.audience);
    return route.handle(request);
  } catch (const std::exception& error) {
    return refuse(request.path, error);
  }
}

HttpResponse Router::refuse(const std::string& path, const std::exception& error) const {
  const HttpRoute* route = find(plain_form(path));
  HttpResponse response = (route != nullptr && route->dialect != nullptr ? route->dialect : dialect_)(error);
  const int status = response.status;
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "2");
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (route == nullptr) return response;
  if (status == 405) response.headers.emplace_back("Allow", route->method);
  // Not the reason, which may quote the request.
  if (route->method == "POST" && status != 500) log_info("refused a request to {} with {}", route->path, status);
  return response;
}

const HttpRoute* Router::find(std::string_view path) const {
  const auto found = std::ranges::find_if(routes_, [&](const HttpRoute& route) {
    return route.path.ends_with('*') ? path.starts_with(route.path.substr(0, route.path.size() - 1))
                                     : path == route.path;
  });
  return found != routes_.end() ? &*found : nullptr;
}

HttpError Router::no_route(const HttpRequest& request) const {
  std::string list;
  for (const HttpRoute& route : routes_) list += message("{}{} {}", list.empty() ? "" : ", ", route.method, route.path);
  return {404, message("there is no route {} {:.100}; there are {}", request.method, request.path, list)};
}

}  // namespace varve
