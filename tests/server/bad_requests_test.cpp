#include "scripted_server.h"
#include "server/json_field.h"

namespace varve::testing {
namespace {

class BadRequest : public ScriptedServer {
 protected:
  /// Lays `change` over a good request.
  void expect_refusal(const char* path, const char* change, const std::string& field) {
    Json request = {
        {"prompt", "a"}, {"messages", user_says("a")}, {"content", "a"}, {"tokens", {1}}, {"max_tokens", 1}};
    request.update(Json::parse(change));
    const Answer answer = client_.post(path, request);
    ASSERT_EQ(answer.status, 400) << change;
    const Json error = answer.json()["error"];
    EXPECT_EQ(error["type"], "invalid_request_error");
    EXPECT_EQ(error["param"], field) << change;
    EXPECT_NE(error["message"].get<std::string>().find(field), std::string::npos) << answer.body;
  }

  void TearDown() override { EXPECT_EQ(client_.post(kCompletions, {{"prompt", "a"}, {"max_tokens", 1}}).status, 200); }
};

TEST_F(BadRequest, SharedFields) {
  for (const char* path : {kCompletions, kChat}) {
    expect_refusal(path, R"({"model": 3})", "model");
    expect_refusal(path, R"({"temperature": "hot"})", "temperature");
    expect_refusal(path, R"({"temperature": -0.1})", "temperature");
    expect_refusal(path, R"({"top_p": 1.5})", "top_p");
    expect_refusal(path, R"({"top_k": 2.5})", "top_k");
    expect_refusal(path, R"({"min_p": true})", "min_p");
    expect_refusal(path, R"({"presence_penalty": 3})", "presence_penalty");
    expect_refusal(path, R"({"frequency_penalty": []})", "frequency_penalty");
    expect_refusal(path, R"({"repeat_penalty": 0})", "repeat_penalty");
    expect_refusal(path, R"({"dry_multiplier": -1})", "dry_multiplier");
    expect_refusal(path, R"({"dry_base": 0.5})", "dry_base");
    expect_refusal(path, R"({"dry_allowed_length": 1.5})", "dry_allowed_length");
    expect_refusal(path, R"({"dry_penalty_last_n": -2})", "dry_penalty_last_n");
    expect_refusal(path, R"({"dry_sequence_breakers": ":"})", "dry_sequence_breakers");
    expect_refusal(path, R"({"dry_sequence_breakers": [":", 7]})", "dry_sequence_breakers[1]");
    expect_refusal(path, R"({"dry_sequence_breakers": [""]})", "dry_sequence_breakers[0]");
    expect_refusal(path, R"({"max_tokens": -2})", "max_tokens");
    expect_refusal(path, R"({"max_tokens": 1e300})", "max_tokens");
    expect_refusal(path, R"({"seed": 0.5})", "seed");
    expect_refusal(path, R"({"stop": 7})", "stop");
    expect_refusal(path, R"({"stop": ["a", 7]})", "stop[1]");
    expect_refusal(path, R"({"stream": "yes"})", "stream");
    expect_refusal(path, R"({"stream_options": {"include_usage": 1}})", "stream_options.include_usage");
    expect_refusal(path, R"({"logit_bias": {"384": 1}})", "logit_bias");
    expect_refusal(path, R"({"logit_bias": {"": 1}})", "logit_bias");
    expect_refusal(path, R"({"logit_bias": {"5": 101}})", "logit_bias.5");
    expect_refusal(path, R"({"n": 2})", "n");
    expect_refusal(path, R"({"grammar": "root ::= x"})", "grammar");
  }
}

TEST_F(BadRequest, Prompts) {
  for (const char* prompt : {"null", "\"\"", "[]", "5", R"(["a", "b"])"}) {
    expect_refusal(kCompletions, (std::string(R"({"prompt": )") + prompt + "}").c_str(), "prompt");
  }
  for (const char* token : {"384", "-1", "4294967297", "1.5", "\"a\"", "null"}) {
    expect_refusal(kCompletions, (std::string(R"({"prompt": [1, )") + token + "]}").c_str(), "prompt[1]");
  }
  expect_refusal(kCompletions, R"({"logprobs": 21})", "logprobs");
  expect_refusal(kCompletions, R"({"response_format": {"type": "json_object"}})", "response_format");
  expect_refusal(kCompletions, R"({"logprobs": 1, "echo": true})", "echo");
  expect_refusal("/tokenize", R"({"content": 1})", "content");
  expect_refusal("/detokenize", R"({"tokens": [384]})", "tokens[0]");
}

TEST_F(BadRequest, Conversations) {
  for (const char* path : {kChat, "/apply-template"}) {
    expect_refusal(path, R"({"messages": []})", "messages");
    expect_refusal(path, R"({"messages": "hi"})", "messages");
    expect_refusal(path, R"({"messages": ["hi"]})", "messages[0]");
    expect_refusal(path, R"({"messages": [{"role": "robot", "content": "a"}]})", "messages[0].role");
    expect_refusal(path, R"({"messages": [{"role": "user"}]})", "messages[0].content");
    expect_refusal(path, R"({"messages": [{"role": "user", "content": [{"type": 7}]}]})",
                   "messages[0].content[0].type");
    expect_refusal(path, R"({"chat_template_kwargs": 1})", "chat_template_kwargs");
    expect_refusal(path, R"({"chat_template_kwargs": {"enable_thinking": "false"}})",
                   "chat_template_kwargs.enable_thinking");
  }
  expect_refusal(kChat, R"({"top_logprobs": 2})", "top_logprobs");
  expect_refusal(kChat, R"({"tools": [{"type": "function", "function": {}}]})", "tools[0].function.name");
  expect_refusal(kChat, R"({"tool_choice": "required"})", "tool_choice");
}

TEST_F(BadRequest, AnOverflowIsRecognisableAndALargeLimitIsNotOne) {
  for (const bool stream : {false, true}) {
    const Answer answer = client_.post(kCompletions, {{"prompt", Tokens(5000, 1)}, {"stream", stream}});
    EXPECT_EQ(answer.status, 400);
    EXPECT_EQ(answer.json()["error"]["code"], "context_length_exceeded");
    EXPECT_EQ(answer.json()["error"]["message"],
              "prompt is too long: 5000 tokens > 4096 maximum. This model's maximum context length is 4096 tokens.");
  }
  for (const int limit : {32'000, 0, -1}) {
    const Json request = {{"prompt", Tokens(4070, 1)}, {"max_tokens", limit}, {"ignore_eos", true}};
    EXPECT_EQ(client_.post(kCompletions, request).json()["usage"]["completion_tokens"], 26) << limit;
  }
  expect_refusal(kCompletions, R"({"max_tokens": 0, "echo": true})", "max_tokens");
}

TEST_F(BadRequest, Bodies) {
  for (const char* body : {"", "{", "[]", "null", "{\"prompt\": \"\xff\"}", "{} x", R"({"prompt": 1e999})"}) {
    const Answer answer = client_.post_text(kCompletions, body);
    EXPECT_EQ(answer.status, 400) << body;
    EXPECT_TRUE(answer.json().contains("error"));
  }
  EXPECT_EQ(client_.post_text(kCompletions, "--x--", "multipart/form-data; boundary=x").status, 400);
  EXPECT_EQ(client_.post_text(kCompletions, std::string(kMaxBodyBytes + 1, ' ')).status, 413);

  const auto nested = [](std::size_t depth) {
    return R"({"content": "a", "x": )" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_EQ(client_.post_text("/tokenize", nested(kMaxJsonDepth)).status, 200);
  EXPECT_EQ(client_.post_text("/tokenize", nested(kMaxJsonDepth + 1)).status, 400);
  EXPECT_EQ(client_.post_text("/tokenize", nested(1'000'000)).status, 400);
}

TEST_F(BadRequest, BrokenJsonIsTracedToItsField) {
  const Json error =
      client_.post_text(kChat, R"({"messages": [{}, {"role": "user", "content": "private \q"}]})").json();
  EXPECT_EQ(error["error"]["param"], "messages[1].content");
  EXPECT_NE(error.dump().find("backslash"), std::string::npos) << error;
  EXPECT_EQ(error.dump().find("private"), std::string::npos) << error;
}

TEST_F(BadRequest, SmallBodiesThatWouldTakeMuchMemory) {
  expect_refusal(kChat, Json{{"stop", std::string(4097, 'a')}}.dump().c_str(), "stop");
  const Json digits = {{"content", std::string((1 << 20) + 1, '7')}, {"with_pieces", true}};
  EXPECT_EQ(client_.post("/tokenize", digits).json()["error"]["param"], "with_pieces");

  std::string body = R"({"content": "a", "x": [)";
  for (std::size_t i = 0; i < kMaxJsonValues; ++i) body += "0,";
  EXPECT_NE(client_.post_text("/tokenize", body + "0]}").body.find("holds more than"), std::string::npos);
}

TEST_F(BadRequest, ABodyFromAFileSentByPlainCurlIsFine) {
  const std::string body = "\xef\xbb\xbf{\r\n\"content\": \"" + std::string(20'000, 'Q') + "\"\r\n}\r\n";
  EXPECT_EQ(client_.post_text("/tokenize", body, "application/x-www-form-urlencoded").json()["tokens"].size(), 20'000);
}

TEST_F(BadRequest, UnknownRoutes) {
  for (const Answer& answer :
       {client_.get("/api/tags"), client_.post("/v1/nothing", Json::object()),
        client_.post_text("/chat/completions", std::string(20'000, 'a'), "application/x-www-form-urlencoded")}) {
    EXPECT_EQ(answer.status, 404);
    EXPECT_NE(answer.json()["error"].dump().find("POST /v1/chat/completions"), std::string::npos) << answer.body;
  }
}

}  // namespace
}  // namespace varve::testing
