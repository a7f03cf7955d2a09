#include "serving.h"

namespace varve::testing {
namespace {

using namespace std::chrono_literals;
using Limited = Serving;

TEST_F(Limited, ABodyTooLargeIsRefusedBeforeItIsSent) {
  start({.limits = {.patience = 1min}});
  Connection connection(port());
  connection.send(request_head("POST", kCompletions, kMaxBodyBytes + 1));
  EXPECT_TRUE(connection.await("exceeds the limit of 32"));
}

TEST_F(Limited, ABodyInChunksHasTheSameLimit) {
  start();
  Connection connection(port());
  connection.send(request_head("POST", kCompletions, 0, {{"Content-Length", ""}, {"Transfer-Encoding", "chunked"}}));
  const std::string mebibyte = "100000\r\n" + std::string(1 << 20, ' ') + "\r\n";
  for (std::size_t sent = 0; sent <= kMaxBodyBytes; sent += 1 << 20) connection.send(mebibyte);
  connection.send("0\r\n\r\n");
  EXPECT_EQ(connection.response().status, 413);
}

TEST_F(Limited, AllBodiesTogetherHaveALimitThatIsFreedAgain) {
  start({.limits = {.all_bodies_bytes = 100'000}});
  const Json large = {{"prompt", "a"}, {"max_tokens", 1}, {"user", std::string(60'000, 'a')}};
  passes_allowed_ = 0;
  const auto first = begin(large);
  ASSERT_TRUE(eventually([&] { return json_of(get("/status"))["busy"] == true; }));
  Connection second(port());
  second.send(request_head("POST", kCompletions, large.dump().size(), {{"Connection", "keep-alive"}}) + large.dump());
  EXPECT_TRUE(second.await("503 Service") && second.await("}}"));
  second.send(request_head("GET", "/", 0));
  EXPECT_TRUE(second.await("Varve is running"));
  passes_allowed_ = kUnlimited;
  EXPECT_EQ(first->response().status, 200);
  EXPECT_EQ(post(kCompletions, large).status, 200);
}

TEST_F(Limited, ALongAddressIsNotWordedLikeALongPrompt) {
  start();
  const Response response = get("/health?" + std::string(10'000, 'a'));
  EXPECT_EQ(response.status, 414);
  EXPECT_TRUE(complaint_of(response).starts_with("the address exceeds the limit of 8"));
}

TEST_F(Limited, ASenderThatStallsOrTricklesIsToldSo) {
  start({.limits = {.patience = 300ms}});
  const std::string head = request_head("POST", kCompletions, 100'000);
  for (const std::string& opening : {head.substr(0, 6), head.substr(0, head.size() - 4), head}) {
    for (const bool trickles : {false, true}) {
      Connection connection(port());
      connection.send(opening);
      ASSERT_TRUE(eventually([&] { return connection.has_news() || (trickles && !connection.send("a")); }));
      const Response response = connection.response();
      EXPECT_EQ(response.status, 408) << opening;
      EXPECT_TRUE(contains(complaint_of(response), "too slowly"));
    }
  }
}

TEST_F(Limited, ConnectionsOverTheLimitAreToldSoUntilOneEnds) {
  start({.limits = {.connections = 2}});
  passes_allowed_ = 0;
  const auto first = begin(asking({1}, 1, true)), second = begin(asking({2}, 1, true));
  ASSERT_TRUE(first->await("200 OK") && second->await("200 OK"));
  const Response refused = post(kCompletions, asking({3}));
  EXPECT_EQ(refused.status, 503);
  EXPECT_TRUE(contains(complaint_of(refused), "2 connections"));
  EXPECT_NE(refused.header("Retry-After"), "");

  passes_allowed_ = kUnlimited;
  EXPECT_TRUE(first->await("[DONE]"));
  EXPECT_TRUE(eventually([&] { return get("/health").status == 200; }));
}

TEST_F(Limited, AFullQueueGives429WhileMonitorsAndProbesAreAnswered) {
  start();
  passes_allowed_ = 0;
  std::vector<std::unique_ptr<Connection>> accepted;
  for (int i = 0; i < 1 + Engine::kMostWaiting; ++i) {
    ASSERT_TRUE(accepted.emplace_back(begin(asking({1}, 1, true)))->await("200 OK")) << i;
  }
  for (const bool stream : {false, true}) {
    const Response refused = post(kCompletions, asking({1}, 1, stream));
    EXPECT_EQ(refused.status, 429);
    EXPECT_NE(refused.header("Retry-After"), "");
  }
  EXPECT_EQ(get("/api/v1/models").status, 404);
  EXPECT_GE(json_of(get("/status"))["queued"], Engine::kMostWaiting);

  passes_allowed_ = kUnlimited;
  for (const auto& connection : accepted) EXPECT_TRUE(connection->await("[DONE]"));
}

TEST_F(Limited, RefusalsAreInTheDialectOfTheRoute) {
  start({.api_keys = {"k"}, .limits = {.patience = 300ms}});
  const auto refusal = [&](const char* path, std::size_t body_bytes, const char* key) {
    Connection connection(port());
    connection.send(request_head("POST", path, body_bytes, {{"x-api-key", key}}));
    return json_of(connection.response());
  };
  EXPECT_EQ(refusal("/v1/messages?beta=true", 0, "wrong")["error"]["type"], "authentication_error");
  EXPECT_EQ(refusal("/v1/messages", kMaxBodyBytes + 1, "k")["error"]["type"], "request_too_large");
  EXPECT_EQ(refusal("/v1/messages/count_tokens", 10, "k")["type"], "error");
  EXPECT_EQ(refusal("/v1/responses", 0, "wrong")["error"]["code"], "invalid_api_key");
}

TEST_F(Limited, WhatIsNotHttpGetsAnErrorInJson) {
  start();
  const std::string long_header = request_head("GET", "/health", 0, {{"Cookie", std::string(20'000, 'a')}});
  for (const std::string& bytes : {std::string("hello\r\n\r\n"), long_header}) {
    Connection connection(port());
    connection.send(bytes);
    const Response response = connection.response();
    EXPECT_EQ(response.status, 400);
    EXPECT_NE(complaint_of(response), "");
  }
}

TEST_F(Limited, ARefusedBodyIsNotTakenForTheNextRequest) {
  start({.api_keys = {"k"}});
  const std::string body = request_head("GET", "/", 0);
  for (const char* method : {"POST", "PUT", "GET"}) {
    Connection connection(port());
    const Headers headers = {{"Connection", "keep-alive"}, {"Content-Length", std::to_string(body.size())}};
    connection.send(request_head(method, kCompletions, 0, headers));
    std::this_thread::sleep_for(20ms);
    connection.send(body);
    connection.await("}}");
    connection.send(request_head("GET", "/health", 0));
    EXPECT_FALSE(contains(connection.response().body, "Varve is running")) << method;
  }
}

TEST_F(Limited, PathsMayBeJoinedInAnyWay) {
  start();
  for (const char* path :
       {"/v1/completions/", "//v1//completions", "/v1/v1/completions", "/v1/completions?beta=true"}) {
    EXPECT_EQ(post(path, asking({1})).status, 200) << path;
  }
  EXPECT_EQ(fetch(port(), "HEAD", "/").status, 200);
  EXPECT_EQ(get(kCompletions).status, 405);
  EXPECT_EQ(get(kCompletions).header("Allow"), "POST");
  EXPECT_EQ(post("/load", "", {{"Content-Length", ""}, {"Content-Type", ""}}).status, 200);
}

}  // namespace
}  // namespace varve::testing
