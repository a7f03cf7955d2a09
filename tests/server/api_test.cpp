#include <future>

#include "scripted_server.h"

namespace varve::testing {
namespace {

using Api = ScriptedServer;

/// The chunks of a stream that ended well.
std::vector<Json> chunks_of(const Answer& answer) {
  EXPECT_EQ(answer.content_type, "text/event-stream");
  std::vector<std::string> events = answer.events();
  EXPECT_EQ(events.back(), "[DONE]");
  events.pop_back();
  std::vector<Json> chunks;
  for (const std::string& event : events) chunks.push_back(Json::parse(event));
  return chunks;
}

std::string joined(const std::vector<Json>& chunks, const std::string& pointer) {
  std::string text;
  for (const Json& chunk : chunks) text += chunk.value(Json::json_pointer(pointer), "");
  return text;
}

TEST_F(Api, IsUnhealthyUntilItHasAModel) {
  Server loading({.port = 0});
  const Client client(loading.port());
  EXPECT_EQ(client.get("/health").status, 503);
  EXPECT_EQ(client.post(kCompletions, {{"prompt", "a"}}).status, 503);
  loading.serve(model());
  EXPECT_EQ(client.get("/health").json()["status"], "ok");
}

TEST_F(Api, DryStopsARepeatUnlessItIsExcused) {
  const auto repeats = [&](const char* text, Json fields) {
    const TokenId token = tokenizer_.encode(text).front();
    script(Tokens{token});
    fields.update({{"prompt", Tokens(4, token)}, {"max_tokens", 1}, {"temperature", 0}, {"dry_multiplier", 20}});
    return client_.post(kCompletions, fields).json()["choices"][0]["text"] == text;
  };
  // The token leads by 50, and has followed three of itself.
  EXPECT_TRUE(repeats("a", Json::object()));
  EXPECT_FALSE(repeats("a", {{"dry_base", 3}}));
  EXPECT_FALSE(repeats("a", {{"dry_allowed_length", 1}, {"dry_penalty_last_n", -1}}));
  EXPECT_TRUE(repeats("a", {{"dry_base", 3}, {"dry_penalty_last_n", 3}}));
  EXPECT_TRUE(repeats("a", {{"dry_base", 3}, {"dry_sequence_breakers", Json::array({"aa"})}}));
  EXPECT_TRUE(repeats("*", {{"dry_base", 3}}));
  EXPECT_FALSE(repeats("*", {{"dry_base", 3}, {"dry_sequence_breakers", Json::array()}}));
}

TEST_F(Api, ABusyPortIsNamed) {
  try {
    const Server second({.port = server_.port()});
    FAIL() << "two servers share a port";
  } catch (const Error& error) {
    EXPECT_NE(
        std::string(error.what()).find("port " + std::to_string(server_.port()) + " on 127.0.0.1 is already in use"),
        std::string::npos);
  }
}

TEST_F(Api, AKeyGuardsAllButHealth) {
  Server guarded({.port = 0, .api_keys = {"sesame"}});
  guarded.serve(model());
  const auto status = [&](const char* header, const char* value) {
    return Client(guarded.port(), {{header, value}}).get("/v1/models").status;
  };
  EXPECT_EQ(status("Authorization", "Bearer sesame"), 200);
  EXPECT_EQ(status("x-api-key", "sesame"), 200);
  for (const char* wrong : {"Bearer sesam", "Bearer sesamE", "Bearer sesamesesame", "Bearer", "sesame"}) {
    EXPECT_EQ(status("Authorization", wrong), 401) << wrong;
  }
  const Client stranger(guarded.port());
  for (const char* path : {kCompletions, kChat, "/tokenize", "/detokenize", "/apply-template"}) {
    EXPECT_EQ(stranger.post(path, Json::object()).status, 401) << path;
  }
  EXPECT_EQ(stranger.get("/props").status, 401);
  EXPECT_EQ(stranger.get("/health").status, 200);
}

TEST_F(Api, ListsItsModel) {
  const Json entry = client_.get("/v1/models?x=1").json()["data"][0];
  EXPECT_EQ(entry["id"], "scripted");
  EXPECT_EQ(entry["context_length"], kContext);
}

TEST_F(Api, ShowsItsPropertiesAndAnyShortcuts) {
  const Json properties = client_.get("/props").json();
  EXPECT_EQ(properties["default_generation_settings"]["n_ctx"], kContext);
  EXPECT_EQ(properties["total_slots"], 1);
  EXPECT_EQ(properties["model_path"], file_.path().string());
  EXPECT_EQ(properties["chat_template"], file_.metadata().text("tokenizer.chat_template"));
  EXPECT_EQ(properties["shortcuts"], Json::array());

  Server hasty({.port = 0});
  hasty.serve(model({"int8-dense"}));
  EXPECT_EQ(Client(hasty.port()).get("/props").json()["shortcuts"], Json::array({"int8-dense"}));
}

TEST_F(Api, TheOwnersEffortIsADefaultAndTheirTemperatureIsFinal) {
  Server server({.port = 0});
  server.serve(model({}, {.reasoning_effort = "none", .temperature = 0}));
  const Client client(server.port());
  const auto thinks = [&](const Json& effort) {
    const Json body =
        client.post("/apply-template", {{"messages", user_says("a")}, {"reasoning_effort", effort}}).json();
    return body["prompt"].get<std::string>().ends_with("<think>\n");
  };
  EXPECT_FALSE(thinks(nullptr));
  EXPECT_TRUE(thinks("low"));

  // The bias leaves the scripted token only just ahead of hundreds of others.
  script("QQQQ");
  const Json bias = {{std::to_string(tokenizer_.encode("Q").front()), -49}};
  const Json request = {{"prompt", "a"}, {"max_tokens", 4}, {"temperature", 2}, {"logit_bias", bias}};
  EXPECT_EQ(client.post(kCompletions, request).json()["choices"][0]["text"], "QQQQ");
}

TEST_F(Api, TokenizesAndBack) {
  const std::string text = "héllo<|im_end|>";
  const Json tokens = client_.post("/tokenize", {{"content", text}}).json()["tokens"];
  EXPECT_EQ(tokens.back(), 368);
  EXPECT_EQ(client_.post("/detokenize", {{"tokens", tokens}}).json()["content"], text);
  EXPECT_NE(client_.post("/tokenize", {{"content", text}, {"parse_special", false}}).json()["tokens"].back(), 368);

  const Json pieces = client_.post("/tokenize", {{"content", "é!"}, {"with_pieces", true}}).json()["tokens"];
  EXPECT_EQ(pieces.front()["piece"], Json::array({0xc3}));
  EXPECT_EQ(pieces.back()["piece"], "!");
}

TEST_F(Api, AppliesTheTemplateAndKeepsTheOrderOfATool) {
  const std::string body = R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}],
                               "tools": [{"type": "function", "function": {"name": "z", "description": "a"}}]})";
  const std::string prompt = client_.post_text("/apply-template", body).json()["prompt"];
  EXPECT_NE(prompt.find(R"({"type": "function", "function": {"name": "z", "description": "a"}})"), std::string::npos)
      << prompt;
  EXPECT_NE(prompt.find("<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"), std::string::npos) << prompt;
}

TEST_F(Api, ACompletionEndsAtTheEndTokenUnlessToldOtherwise) {
  script("XYZ<|im_end|>");
  const Json reply =
      client_.post(kCompletions, {{"prompt", {1, 2}}, {"model", "any"}, {"user", "me"}, {"n", nullptr}}).json();
  EXPECT_EQ(reply["object"], "text_completion");
  EXPECT_EQ(reply["choices"][0],
            Json({{"index", 0}, {"text", "XYZ"}, {"logprobs", nullptr}, {"finish_reason", "stop"}}));
  EXPECT_EQ(reply["usage"]["prompt_tokens"], 2);
  EXPECT_EQ(reply["usage"]["completion_tokens"], 4);
  EXPECT_EQ(reply["usage"]["total_tokens"], 6);
  EXPECT_EQ(reply["timings"]["predicted_n"], 4);
  EXPECT_EQ(reply["timings"]["draft_n"], 0);
  EXPECT_EQ(reply["timings"]["draft_n_accepted"], 0);

  script("X<|im_end|>YZ");
  const Json longer =
      client_.post(kCompletions, {{"prompt", "Q"}, {"ignore_eos", true}, {"max_tokens", 3}, {"echo", true}}).json();
  EXPECT_EQ(longer["choices"][0]["text"], "QXY");
  EXPECT_EQ(longer["choices"][0]["finish_reason"], "length");
}

TEST_F(Api, AStopStringIsCutEvenAcrossTokens) {
  script("AéXYBXYZ");
  const auto chunks =
      chunks_of(client_.post(kCompletions, {{"prompt", "a"}, {"stop", {"never", "XYZ"}}, {"stream", true}}));
  EXPECT_EQ(joined(chunks, "/choices/0/text"), "AéXYB");
  EXPECT_EQ(chunks.back()["choices"][0]["finish_reason"], "stop");
  EXPECT_FALSE(chunks.back().contains("usage"));
}

TEST_F(Api, ChatSeparatesReasoningStreamedOrNot) {
  const std::string said = "Let me see.\n</think>\n\nIt is 4.<|im_end|>";
  Json request = {{"messages", user_says("2+2?")}, {"enable_thinking", true}};
  script(said);
  const Json whole = client_.post(kChat, request).json();
  EXPECT_EQ(whole["object"], "chat.completion");
  EXPECT_EQ(whole["choices"][0]["message"],
            Json({{"role", "assistant"}, {"content", "It is 4."}, {"reasoning_content", "Let me see."}}));

  request.update({{"stream", true}, {"stream_options", {{"include_usage", true}}}});
  script(said);
  std::vector<Json> chunks = chunks_of(client_.post(kChat, request));
  const Json last = chunks.back();
  chunks.pop_back();
  EXPECT_EQ(chunks.front()["choices"][0]["delta"]["role"], "assistant");
  EXPECT_EQ(joined(chunks, "/choices/0/delta/reasoning_content"), "Let me see.");
  EXPECT_EQ(joined(chunks, "/choices/0/delta/content"), "It is 4.");
  EXPECT_EQ(chunks.back()["choices"][0]["finish_reason"], "stop");
  EXPECT_EQ(last["choices"], Json::array());
  EXPECT_EQ(last["usage"]["completion_tokens"], whole["usage"]["completion_tokens"]);
  EXPECT_TRUE(last.contains("timings"));
}

TEST_F(Api, TheNextTurnIsCachedAlthoughItsThinkingWasDropped) {
  Json request = {{"messages", user_says("first question")}, {"enable_thinking", true}};
  script("Hm.\n</think>\n\nYes.<|im_end|>");
  client_.post(kChat, request);

  request["messages"].push_back({{"role", "assistant"}, {"content", "Yes."}});
  request["messages"].push_back(user_says("second question")[0]);
  script("<|im_end|>");
  const Json usage = client_.post(kChat, request).json()["usage"];
  EXPECT_EQ(usage["prompt_tokens_details"]["cached_tokens"],
            tokenizer_.encode("<|im_start|>user\nfirst question<|im_end|>\n<|im_start|>assistant\n").size());
}

TEST_F(Api, ChatGivesLogprobsWithBytes) {
  script("é");
  const Json request = {
      {"messages", user_says("a")}, {"max_completion_tokens", 2}, {"logprobs", true}, {"top_logprobs", 3}};
  const Json content = client_.post(kChat, request).json()["choices"][0]["logprobs"]["content"];
  ASSERT_EQ(content.size(), 2);
  EXPECT_EQ(content[0]["token"], "bytes:\\xc3");
  EXPECT_EQ(content[1]["bytes"], Json::array({0xa9}));
  ASSERT_EQ(content[0]["top_logprobs"].size(), 3);
  EXPECT_NEAR(content[0]["top_logprobs"][1]["logprob"].get<double>(), -50, 1e-4);
}

TEST_F(Api, AClientThatLeavesFreesItsPlace) {
  for (const bool stream : {true, false}) {
    client_.post_and_leave(kCompletions, {{"prompt", "a"}, {"max_tokens", 4000}, {"stream", stream}});
    EXPECT_EQ(client_.post(kCompletions, {{"prompt", "b"}, {"max_tokens", 1}}).status, 200);
    EXPECT_LT(unscripted_tokens_, 4000);
  }
}

TEST_F(Api, AFaultIsReportedAndTheServerCarriesOn) {
  script(Tokens{1, FakeExecutor::kNoToken});
  const Answer whole = client_.post(kCompletions, {{"prompt", "a"}});
  EXPECT_EQ(whole.status, 500);
  EXPECT_EQ(whole.json()["error"]["type"], "server_error");

  script(Tokens{1, FakeExecutor::kNoToken});
  EXPECT_TRUE(
      Json::parse(client_.post(kCompletions, {{"prompt", "a"}, {"stream", true}}).events().back()).contains("error"));
  EXPECT_EQ(client_.post(kCompletions, {{"prompt", "a"}, {"max_tokens", 1}}).status, 200);
}

TEST_F(Api, StoppingTellsTheClientsThatAreWaiting) {
  std::optional<Server> server(std::in_place, ServerOptions{.port = 0});
  server->serve(model());
  std::future<Answer> answer = std::async(std::launch::async, [port = server->port()] {
    return Client(port).post(kCompletions, {{"prompt", "a"}, {"max_tokens", 4000}});
  });
  while (unscripted_tokens_ == 0) std::this_thread::yield();
  server.reset();
  EXPECT_EQ(answer.get().json()["error"]["message"], "the server is shutting down");
}

}  // namespace
}  // namespace varve::testing
