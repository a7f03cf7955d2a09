#include "server/access.h"

#include "platform/network.h"
#include "serving.h"

namespace varve::testing {
namespace {

class Guarded : public Serving {
 protected:
  int as_host(const std::string& host) const { return get("/props", {{"Host", host}}).status; }
  int from_page(const std::string& origin, const char* path = "/tokenize") const {
    return post(path, {{"content", "a"}}, {{"Origin", origin}}).status;
  }
};

/// These never listen.
TEST(Access, AnOpenAddressNeedsAKeyOrAChoice) {
  for (const char* host : {"0.0.0.0", "::", "192.0.2.1", "desk.lan", "127.example.com", "localhost.example.com"}) {
    EXPECT_THROW(Access({.host = host}), Error) << host;
    EXPECT_NO_THROW(Access({.host = host, .api_keys = {"k"}})) << host;
    EXPECT_NO_THROW(Access({.host = host, .api_keys = {"none"}})) << host;
  }
  for (const char* host : {"127.0.0.1", "127.8.9.1", "::1", "::ffff:127.0.0.1", "LocalHost"}) {
    EXPECT_NO_THROW(Access({.host = host})) << host;
  }
}

TEST(Access, RefusesSettingsThatWouldNotDoWhatTheySeemTo) {
  EXPECT_THROW(Access({.api_keys = {"k", ""}}), Error);
  EXPECT_THROW(Access({.api_keys = {"none", "k"}}), Error);
  EXPECT_THROW(Access({.cors_origins = {"chat.example.com"}}), Error);
  EXPECT_THROW(Access({.cors_origins = {"https://*.example.com"}}), Error);
  EXPECT_THROW(Access({.trusted_origins = {"*"}}), Error);
}

TEST(Access, KnowsTheMachinesNamesOnlyBeyondLoopback) {
  const auto check = [](const ServerOptions& options, const std::string& host) {
    const auto header = [&](const std::string& name) { return name == "Host" ? host : ""; };
    Access(options).check({.method = "GET", .header = header}, Audience::kClients);
  };
  const ServerOptions open{.host = "0.0.0.0", .api_keys = {"none"}};
  EXPECT_NO_THROW(check(open, machine_name() + ":8080"));
  EXPECT_NO_THROW(check(open, "host.docker.internal:8080"));
  EXPECT_THROW(check(open, "example.com"), HttpError);
  EXPECT_THROW(check({}, "host.docker.internal:8080"), HttpError);
}

TEST_F(Guarded, AnyOfTheKeysOpensEveryRouteAndNothingElseDoes) {
  start({.api_keys = {"first", "second"}});
  for (const char* path : {"/v1/models", "/models/x", "/props", "/status", "/v1/status", "/slots", "/metrics",
                           "/metrics/prometheus", "//v1/v1/models/"}) {
    EXPECT_EQ(get(path).status, 401) << path;
    EXPECT_EQ(get(path, {{"Authorization", "Bearer firstsecond"}}).status, 401) << path;
    EXPECT_EQ(get(path, {{"Authorization", "bearer first"}}).status, 200) << path;
    EXPECT_EQ(get(path, {{"Authorization", "Bearer stale"}, {"x-api-key", "second"}}).status, 200) << path;
  }
  for (const char* path : {"/load", "/v1/unload", "/slots/0?action=erase"}) EXPECT_EQ(post(path).status, 401) << path;
  EXPECT_EQ(get("/props").header("WWW-Authenticate"), "Bearer");
  EXPECT_EQ(json_of(get("/health"))["api_key"], true);
  EXPECT_EQ(get("/props", {{"Host", "example.com"}, {"x-api-key", "first"}}).status, 200);
}

TEST_F(Guarded, WithoutAKeyOnlyKnownNamesAreAnswered) {
  start({.allowed_hosts = {"https://LLM.example.com:8443/v1", ".example.org"}});
  for (const char* host : {"", "localhost:1", "LOCALHOST.", "a.localhost", "192.0.2.1:8080", "[::1]:8080",
                           "llm.example.com", "example.org", "a.b.example.org:1"}) {
    EXPECT_EQ(as_host(host), 200) << host;
  }
  for (const char* host : {"example.com", "a.llm.example.com", "badexample.org", "localhost.example.com",
                           "127.0.0.1.example.com", "notlocalhost"}) {
    EXPECT_EQ(as_host(host), 403) << host;
  }
  EXPECT_TRUE(contains(complaint_of(get("/health", {{"Host", "example.com"}})), "--allowed-hosts"));
  start({.allowed_hosts = {"*"}});
  EXPECT_EQ(as_host("example.com"), 200);
}

TEST_F(Guarded, WithoutAKeyOnlyKnownPagesMayPost) {
  start({.allowed_hosts = {"desk.lan"}, .cors_origins = {"https://Chat.example.com:443/"}});
  for (const char* origin : {"http://127.0.0.1:8080", "http://localhost:3000", "http://[::1]", "http://desk.lan:3000",
                             "https://chat.example.com", "chrome-extension://abc", "vscode-webview://abc"}) {
    EXPECT_EQ(from_page(origin), 200) << origin;
  }
  for (const char* origin : {"null", "https://example.com", "http://chat.example.com", "https://chat.example.com:1",
                             "http://192.0.2.1", "http://localhost.example.com"}) {
    EXPECT_EQ(from_page(origin), 403) << origin;
  }
  const Headers form = {{"Origin", "http://localhost:3000"}, {"Content-Type", "text/plain"}};
  EXPECT_EQ(post("/tokenize", {{"content", "a"}}, form).status, 415);
}

TEST_F(Guarded, CorsNeverOpensTheOperatorsRoutes) {
  start({.cors_origins = {"*"}, .trusted_origins = {"https://proxy.example.com"}});
  for (const char* path : {"/load", "/unload", "/slots/0?action=erase"}) {
    EXPECT_EQ(from_page("https://example.com", path), 403) << path;
    EXPECT_EQ(from_page("http://localhost:3000", path), 403) << path;
    EXPECT_EQ(fetch(port(), "OPTIONS", path, "", {{"Origin", "https://example.com"}}).status, 403) << path;
    EXPECT_EQ(post(path, Json::object(), {{"Content-Type", "text/plain"}}).status, 415) << path;
    EXPECT_EQ(from_page("http://127.0.0.1:8080", path), 200) << path;
    EXPECT_EQ(from_page("https://proxy.example.com", path), 200) << path;
  }
  EXPECT_EQ(from_page("https://example.com"), 200);
  EXPECT_EQ(from_page("null"), 403);
}

TEST_F(Guarded, AListedPageMayReadAnswersAndRefusals) {
  const std::string page = "https://chat.example.com";
  start({.api_keys = {"k"}, .cors_origins = {page}});
  const Response preflight =
      fetch(port(), "OPTIONS", kCompletions, "", {{"Origin", page}, {"Access-Control-Request-Headers", "x-api-key"}});
  EXPECT_EQ(preflight.status, 204);
  EXPECT_EQ(preflight.header("Access-Control-Allow-Origin"), page);
  EXPECT_EQ(preflight.header("Access-Control-Allow-Headers"), "x-api-key");

  const Headers keyed = {{"Origin", page}, {"x-api-key", "k"}};
  EXPECT_EQ(post(kCompletions, asking({1}, 1, true), keyed).header("Access-Control-Allow-Origin"), page);
  EXPECT_EQ(get("/props", {{"Origin", page}}).header("Access-Control-Allow-Origin"), page);
  const Headers other = {{"Origin", "https://example.com"}, {"x-api-key", "k"}};
  EXPECT_EQ(get("/props", other).header("Access-Control-Allow-Origin"), "");
  EXPECT_EQ(fetch(port(), "OPTIONS", kCompletions, "", other).status, 403);
}

TEST_F(Guarded, PromptsAndKeysStayOutOfTheLogAndTheMetrics) {
  ::testing::internal::CaptureStderr();
  start({.api_keys = {"SECRET-key"}});
  const Headers keyed = {{"x-api-key", "SECRET-key"}};
  post(kCompletions, {{"prompt", "SECRET one"}, {"max_tokens", 2}}, keyed);
  post(kCompletions, {{"prompt", "SECRET two"}, {"max_tokens", 2}}, keyed);
  post(kCompletions, {{"prompt", "a"}, {"temperature", "SECRET"}}, keyed);
  post("/v1/completions?key=SECRET", {{"prompt", "SECRET"}}, {{"x-api-key", "SECRET-typo"}});
  post("/SECRET");
  post("/slots/SECRET", Json::object(), keyed);
  const std::string shown = get("/metrics", keyed).body + get("/v1/status", keyed).body + get("/props", keyed).body;
  stop();
  const std::string log = ::testing::internal::GetCapturedStderr();
  EXPECT_TRUE(contains(log, "reused") && contains(log, "with 401")) << log;
  EXPECT_FALSE(contains(log + shown, "SECRET")) << log;
}

}  // namespace
}  // namespace varve::testing
