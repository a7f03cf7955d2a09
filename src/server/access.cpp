#include "server/access.h"

#include <algorithm>
#include <string_view>

#include "platform/network.h"
#include "text/utf8.h"

namespace varve {
namespace {

/// Takes a time that depends only on the length of `offered`, so that it tells nothing of the key.
bool is_key(std::string_view offered, std::string_view key) {
  std::size_t difference = offered.size() ^ key.size();
  for (std::size_t i = 0; i < offered.size(); ++i)
    difference |= static_cast<unsigned char>(offered[i] ^ key[i % key.size()]);
  return difference == 0;
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  return to_lower(authorization.substr(0, kScheme.size())) == kScheme ? trim(authorization.substr(kScheme.size())) : "";
}

/// The parts of an Origin or a Host, or of either as a user may type it, in lower case.
struct Address {
  explicit Address(std::string_view text) {
    if (const std::size_t end = text.find("://"); end != text.npos) {
      scheme = to_lower(text.substr(0, end));
      text.remove_prefix(end + 3);
    }
    authority = to_lower(text.substr(0, text.find('/')));
    const std::string_view usual_port = scheme == "https" ? ":443" : ":80";
    if (authority.ends_with(usual_port)) authority.resize(authority.size() - usual_port.size());

    name = authority.starts_with('[') ? authority.substr(1, authority.find(']') - 1)
                                      : authority.substr(0, authority.find(':'));
    if (name.ends_with('.')) name.pop_back();
  }

  std::string origin() const { return scheme + "://" + authority; }

  std::string scheme, authority, name;
};

bool contains(const std::vector<std::string>& list, std::string_view item) {
  return std::ranges::find(list, item) != list.end();
}

std::vector<std::string> origins_of(const std::vector<std::string>& typed, std::string_view option) {
  std::vector<std::string> origins;
  for (const std::string& text : typed) {
    const Address address(text);
    const bool any = text == "*" && option == "--cors-origins";
    if (!any && (address.scheme.empty() || address.name.empty() || text.find('*') != text.npos)) {
      fail("{} takes whole origins such as https://chat.example.com, not \"{}\"", option, text);
    }
    origins.push_back(any ? text : address.origin());
  }
  return origins;
}

bool is_json(std::string_view content_type) {
  return to_lower(trim(content_type.substr(0, content_type.find(';')))) == "application/json";
}

}  // namespace

bool is_loopback(const std::string& host) {
  return to_lower(host) == "localhost" || address_kind(host) == AddressKind::kLoopback;
}

Access::Access(const ServerOptions& options)
    : keys_(options.needs_key() ? options.api_keys : std::vector<std::string>{}),
      names_{".localhost"},
      cors_origins_(origins_of(options.cors_origins, "--cors-origins")),
      trusted_origins_(origins_of(options.trusted_origins, "--trusted-origins")) {
  if (contains(keys_, "")) fail("--api-key must not be empty");
  if (options.api_keys.size() > 1 && contains(options.api_keys, kNoKey)) fail("--api-key takes keys or none, not both");
  for (const std::string& typed : options.allowed_hosts) {
    names_.push_back(Address(typed.starts_with("*.") ? typed.substr(1) : typed).name);
  }
  if (is_loopback(options.host)) return;
  if (options.api_keys.empty()) {
    fail("--host {} would let anyone on the network use the model; set --api-key KEY, or --api-key none to allow that",
         options.host);
  }
  const std::string machine = to_lower(machine_name());
  names_.insert(names_.end(), {to_lower(options.host), machine, machine + ".local", "host.docker.internal"});
}

void Access::check(const HttpRequest& request, Audience audience) const {
  if (keys_.empty()) {
    check_host(request);
  } else if (audience != Audience::kAnyone) {
    check_key(request);
  }
  if (request.method == "POST" && (keys_.empty() || audience == Audience::kOperator)) check_origin(request, audience);
}

void Access::check_key(const HttpRequest& request) const {
  const std::string bearer(bearer_token(request.header("Authorization"))), plain = request.header("x-api-key");
  int matches = 0;
  for (const std::string& key : keys_) matches += int{is_key(bearer, key)} + int{is_key(plain, key)};
  if (matches > 0) return;
  throw HttpError(401, "the API key is missing or wrong; send it in the header Authorization: Bearer KEY");
}

void Access::check_host(const HttpRequest& request) const {
  const std::string host = request.header("Host"), name = Address(host).name;
  if (host.empty() || address_kind(name) != AddressKind::kNone || is_known(name) || contains(names_, "*")) return;
  throw HttpError(403, message("this server does not answer to the name \"{:.100}\"; start it with --allowed-hosts "
                               "and that name, or with --api-key",
                               name));
}

void Access::check_origin(const HttpRequest& request, Audience audience) const {
  const std::string origin = request.header("Origin"), content_type = request.header("Content-Type");
  const bool operating = audience == Audience::kOperator;
  if (!origin.empty()) {
    const Address page(origin);
    const bool web = page.scheme == "http" || page.scheme == "https";
    const bool own = (web && page.authority == Address(page.scheme + "://" + request.header("Host")).authority) ||
                     contains(trusted_origins_, page.origin());
    const bool local = web ? is_loopback(page.name) || is_known(page.name) : !page.scheme.empty();
    if (!own && (operating || !(local || is_listed(origin)))) {
      throw HttpError(403, message("a page at {:.100} may not call this route; see {}", origin,
                                   operating ? "--trusted-origins" : "--cors-origins"));
    }
  }
  // A form, which any page can post, cannot be of this type.
  const bool needs_json = !origin.empty() || (operating && !content_type.empty());
  if (needs_json && !is_json(content_type)) throw HttpError(415, "this request needs Content-Type: application/json");
}

bool Access::is_known(const std::string& name) const {
  return std::ranges::any_of(names_, [&](const std::string& known) {
    return known.starts_with('.') ? ("." + name).ends_with(known) : name == known;
  });
}

bool Access::is_listed(const std::string& origin) const {
  const Address page(origin);
  return !page.scheme.empty() && (contains(cors_origins_, "*") || contains(cors_origins_, page.origin()) ||
                                  contains(trusted_origins_, page.origin()));
}

HttpHeaders Access::cors_headers(const HttpRequest& request, Audience audience) const {
  const std::string origin = request.header("Origin");
  if (audience == Audience::kOperator || !is_listed(origin)) return {};
  return {
      {"Access-Control-Allow-Origin", origin}, {"Access-Control-Expose-Headers", "Retry-After"}, {"Vary", "Origin"}};
}

HttpResponse Access::preflight(const HttpRequest& request, Audience audience) const {
  check(request, Audience::kAnyone);
  if (cors_headers(request, audience).empty()) {
    throw HttpError(403, "no page at that origin may call this route; see --cors-origins");
  }
  return {.status = 204,
          .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers", request.header("Access-Control-Request-Headers")},
                      {"Access-Control-Allow-Private-Network", "true"},
                      {"Access-Control-Max-Age", "600"}}};
}

}  // namespace varve
