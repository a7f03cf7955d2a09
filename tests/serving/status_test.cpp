#include "server/cache_miss.h"
#include "serving.h"

namespace varve::testing {
namespace {

using Status = Serving;

TEST_F(Status, ListsAliasesAndDescribesAnyName) {
  start({.aliases = {"default", "fake"}});
  const Json models = json_of(get("/v1/models"))["data"];
  ASSERT_EQ(models.size(), 2);
  EXPECT_EQ(models[0]["aliases"][0], "default");
  EXPECT_EQ(models[0]["status"]["value"], "loaded");
  EXPECT_EQ(models[1]["id"], "default");
  EXPECT_EQ(models[1]["alias_of"], "fake");
  EXPECT_EQ(models[1]["meta"]["n_ctx"], kContext);
  EXPECT_EQ(json_of(get("/v1/models/owner/name"))["id"], "owner/name");
}

TEST_F(Status, FollowsARequestThroughItsPhases) {
  start();
  EXPECT_EQ(json_of(get("/status"))["phase"], "idle");
  EXPECT_EQ(json_of(get("/v1/status"))["last_timings"], nullptr);

  passes_allowed_ = 2;
  const auto connection = begin(asking(text_on(1, 3 * kChunk), 50));
  ASSERT_TRUE(eventually([&] { return metrics("/live/prompt_read") == 2 * kChunk; }));
  EXPECT_EQ(metrics("/live/state"), "reading");
  EXPECT_EQ(json_of(get("/slots")),
            Json::parse(R"([{"id": 0, "n_ctx": 4096, "is_processing": true, "n_prompt_tokens": 192}])"));

  passes_allowed_ = 10;
  ASSERT_TRUE(eventually([&] { return metrics("/live/state") == "generating"; }));
  const Json status = json_of(get("/status"));
  EXPECT_EQ(status["busy"], true);
  EXPECT_EQ(status["max_tokens"], 50);
  EXPECT_GT(status["generated"], 0);

  passes_allowed_ = kUnlimited;
  connection->response();
  EXPECT_TRUE(eventually([&] { return json_of(get("/status"))["busy"] == false; }));
  EXPECT_EQ(json_of(get("/v1/status"))["last_timings"]["predicted_n"], 50);
}

TEST_F(Status, MetricsAddUpInEveryFormat) {
  name_ = "a \"b\"\\\n";
  start();
  const Tokens first = text_on(1, 100);
  complete(first, 5);
  EXPECT_EQ(complete(first + fake_reply(first, 5) + text_on(2, 15), 3), 104);

  const Json newest = metrics("/requests/0");
  EXPECT_EQ(newest["prompt_tokens"], 120);
  EXPECT_EQ(newest["reused"], 104);
  EXPECT_EQ(newest["output_tokens"], 3);
  EXPECT_EQ(newest["finish"], "length");
  EXPECT_EQ(newest["hit_rate"], nullptr);
  EXPECT_EQ(newest["cache_miss"], nullptr);
  EXPECT_EQ(metrics("/totals/requests"), 2);
  EXPECT_EQ(metrics("/totals/prompt_tokens"), 220);

  const std::string series = R"(vllm:generation_tokens_total{model_name="a \"b\"\\\n"} 8)";
  EXPECT_TRUE(contains(get("/metrics?format=prometheus").body, "\n" + series + "\n"));
  EXPECT_TRUE(contains(get("/metrics", {{"Accept", "text/plain;version=0.0.4;q=0.5,*/*;q=0.1"}}).body, series));
  EXPECT_EQ(get("/metrics", {{"Accept", "application/json, text/plain, */*"}}).header("Content-Type"),
            "application/json");
  EXPECT_TRUE(contains(get("/metrics/prometheus").body,
                       "# TYPE llamacpp:prompt_tokens_total counter\nllamacpp:prompt_tokens_total 116\n"));

  for (int i = 0; i < 20; ++i) complete({1});
  EXPECT_EQ(metrics("/requests").size(), 12);
}

TEST_F(Status, AnEditedPromptIsAMissAtTheEdit) {
  start();
  complete(text_on(1, 100));
  complete(text_on(1, 60) + text_on(2, 40));
  EXPECT_TRUE(metrics("/requests/0/cache_miss").get<std::string>().starts_with("at token 60,"));
  complete(text_on(3, 100));
  EXPECT_EQ(metrics("/requests/0/cache_miss"), nullptr);
  EXPECT_EQ(metrics("/conversation_cache/misses"), 1);
}

TEST_F(Status, TelemetryShowsWhatRunsAndWhatWaits) {
  start();
  const auto telemetry = [&](const char* pointer) {
    return json_of(get("/v1/telemetry")).at(Json::json_pointer(pointer));
  };
  EXPECT_EQ(telemetry("/schema_version"), 1);
  EXPECT_EQ(telemetry("/model"), Json::parse(R"({"id": "fake", "loaded": true, "context": 4096})"));
  EXPECT_EQ(telemetry("/work/slots/0/state"), "idle");
  EXPECT_EQ(telemetry("/work/slots/0/request_id"), nullptr);
  EXPECT_EQ(telemetry("/instance/state"), "ready");
  EXPECT_EQ(telemetry("/rates/answer_tok_s"), nullptr);

  passes_allowed_ = 2;
  const auto first = begin(asking(text_on(1, 3 * kChunk), 20));
  ASSERT_TRUE(eventually([&] { return telemetry("/work/slots/0/prompt_read") == 2 * kChunk; }));
  EXPECT_EQ(telemetry("/work/slots/0/state"), "reading");
  EXPECT_EQ(telemetry("/work/slots/0/request_id"), 1);
  EXPECT_GT(telemetry("/rates/prefill_tok_s"), 0);
  const auto second = begin(asking(text_on(2, 10), 2000));
  ASSERT_TRUE(eventually([&] { return telemetry("/work/queued") == 1; }));
  const double waited = telemetry("/work/oldest_queue_s");

  passes_allowed_ = 10;
  ASSERT_TRUE(eventually([&] { return telemetry("/rates/answer_tok_s") > 0; }));
  EXPECT_EQ(telemetry("/work/slots/0/state"), "decoding");

  passes_allowed_ = kUnlimited;
  first->response();
  second->response();
  EXPECT_EQ(telemetry("/totals/prompt_tokens"), 3 * kChunk + 10);
  const Json newest = telemetry("/recent/0");
  EXPECT_EQ(newest["prompt_tokens"], 10);
  EXPECT_GE(newest["queue_ms"], 1000 * waited);
  EXPECT_LE(newest["queue_ms"].get<double>() + newest["prompt_ms"].get<double>() + newest["decode_ms"].get<double>(),
            1000 * newest["duration_s"].get<double>());

  post("/unload?wait=10");
  EXPECT_EQ(telemetry("/model/loaded"), false);
  EXPECT_EQ(telemetry("/work/slots"), Json::array());
  EXPECT_EQ(json_of(get("/api/experts"))["layers"], Json::array());
  EXPECT_EQ(loads_, 1);
}

TEST_F(Status, ListsTheCachedConversationsLatestFirst) {
  start();
  const Tokens opening = text_on(1, 100);
  complete(opening);
  complete(opening + text_on(2, 30));
  complete(opening + text_on(3, 50));
  complete(text_on(4, 70));
  const auto listed = [&] {
    std::vector<std::pair<int, int>> lengths;
    const Json answer = json_of(get("/api/conversations"));
    for (const Json& each : answer["conversations"]) lengths.emplace_back(each["tokens"], each["shared_tokens"]);
    return lengths;
  };
  const std::vector<std::pair<int, int>> expected = {{70, 0}, {150, 100}, {130, 100}};
  EXPECT_TRUE(eventually([&] { return listed() == expected; })) << Json(listed());
}

TEST_F(Status, TheMonitorsRoutesNeedTheKey) {
  start({.api_keys = {"secret"}});
  for (const char* path : {"/v1/telemetry", "/api/plan", "/api/experts", "/api/conversations"}) {
    EXPECT_EQ(get(path).status, 401) << path;
    EXPECT_EQ(get(path, {{"x-api-key", "secret"}}).status, 200) << path;
  }
}

TEST(CacheMiss, IsPlacedBetweenLandmarks) {
  const std::vector<Landmark> landmarks = {{900, "the reply"}, {100, "the tools"}, {300, "the system text"}};
  const auto differing_at = [&](int token) {
    return cause_of_miss({.cached_tokens = 0, .shared_tokens = token, .diverges = true}, landmarks);
  };
  EXPECT_TRUE(differing_at(99).ends_with(", not alike through the tools"));
  EXPECT_TRUE(differing_at(100).ends_with(", alike through the tools but not the system text"));
  EXPECT_TRUE(differing_at(950).ends_with(", alike through the reply"));
  EXPECT_TRUE(contains(cause_of_miss({.cached_tokens = 100, .shared_tokens = 500}, landmarks), "no checkpoint"));
  const auto guess = [](int position) { return "a change at " + std::to_string(position); };
  EXPECT_TRUE(cause_of_miss({.shared_tokens = 7, .diverges = true}, landmarks, guess).ends_with(": a change at 7"));
  EXPECT_EQ(cause_of_miss({.cached_tokens = 500, .shared_tokens = 500}, landmarks), "");
}

TEST(LogLine, HoldsEveryFigure) {
  const RequestRecord record{.ending = "ended",
                             .miss = "at token 900",
                             .work = {.prompt_tokens = 1000,
                                      .reused_tokens = 900,
                                      .read_tokens = 100,
                                      .reply_tokens = 61,
                                      .decoded_tokens = 60,
                                      .prompt_seconds = 0.25,
                                      .reply_seconds = 0.5,
                                      .rounds = 24,
                                      .drafted = 48,
                                      .accepted = 36},
                             .expert_uses = {200, 190},
                             .distinct_experts = {100, 91}};
  EXPECT_EQ(log_line_of(record),
            "prompt 1000 tokens = 900 reused + 100 read in 0.25 s, 400 tok/s; reply 61 tokens in 0.50 s, 120.0 tok/s, "
            "2.50 a round; drafts accepted 36 of 48; expert hits 95.0% of uses, 91.0% of distinct; "
            "cache miss at token 900; ended");
}

}  // namespace
}  // namespace varve::testing
