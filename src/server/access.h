#pragma once

#include <string>
#include <vector>

#include "server/http.h"
#include "server/server_options.h"

namespace varve {

/// Whom a route is for.
enum class Audience {
  kAnyone,    // needs no key
  kClients,   // and the web pages that are allowed
  kOperator,  // never another site's page
};

/// Who may ask for what. Without a key, any page that the user visits could otherwise reach a server on loopback: by
/// posting to it, or by making its own name resolve to 127.0.0.1. So Origin and Host are checked then.
class Access {
 public:
  /// Throws Error if the options would open the model to a network by accident.
  explicit Access(const ServerOptions& options);

  /// Throws HttpError unless the request may go on.
  void check(const HttpRequest& request, Audience audience) const;
  /// The headers that let a page read the answer, if it may.
  HttpHeaders cors_headers(const HttpRequest& request, Audience audience) const;
  /// Answers a browser that asks whether a page may call a route. Throws HttpError if not.
  HttpResponse preflight(const HttpRequest& request, Audience audience) const;

 private:
  void check_key(const HttpRequest& request) const;
  void check_host(const HttpRequest& request) const;
  void check_origin(const HttpRequest& request, Audience audience) const;
  bool is_known(const std::string& name) const;
  bool is_listed(const std::string& origin) const;

  std::vector<std::string> keys_, names_, cors_origins_, trusted_origins_;
};

/// Whether listening on `host` keeps other machines out. No name but localhost counts.
bool is_loopback(const std::string& host);

}  // namespace varve
