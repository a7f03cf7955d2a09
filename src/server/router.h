#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "server/access.h"
#include "server/http.h"

namespace varve {

struct HttpRoute {
  std::string_view method;
  std::string_view path;  // a final "/*" stands for anything below
  /// Throws to refuse. The request's path is in its plain form.
  std::function<HttpResponse(const HttpRequest&)> handle;
  Dialect dialect = nullptr;  // else the router's own
  Audience audience = Audience::kClients;
};

/// Finds a request's route, checks that the caller may use it, and words any refusal in its dialect.
class Router final : public HttpService {
 public:
  Router(Access access, std::vector<HttpRoute> routes, Dialect dialect);

  HttpResponse answer(const HttpRequest& request) override;
  HttpResponse refuse(const std::string& path, const std::exception& error) const override;

 private:
  const HttpRoute* find(std::string_view path) const;
  HttpResponse follow(const HttpRoute& route, const HttpRequest& request) const;
  HttpError no_route(const HttpRequest& request) const;

  Access access_;
  std::vector<HttpRoute> routes_;
  Dialect dialect_;
};

}  // namespace varve
