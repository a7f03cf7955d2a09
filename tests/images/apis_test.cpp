// Images in requests, to the whole server over the tiny model. Its weights are random, so what it sees shows only in
// its probabilities.

#include <gtest/gtest.h>
#include <httplib.h>

#include <nlohmann/json.hpp>

#include "engine/prompt_image.h"
#include "platform/file.h"
#include "seeing_model.h"
#include "server/server.h"
#include "support/connection.h"

namespace varve::testing {
namespace {

using Json = nlohmann::json;

constexpr const char* kChat = "/v1/chat/completions";
constexpr int kSquareTokens = 66;  // with its two markers

std::string bytes_of(const std::string& name) { return read_file(fixture("images/" + name)); }
std::string base64(const std::string& bytes) { return httplib::detail::base64_encode(bytes); }
std::string url_of(const std::string& bytes) { return "data:image/png;base64," + base64(bytes); }

Json text(const std::string& words) { return {{"type", "text"}, {"text", words}}; }
Json shown(const std::string& bytes) { return {{"type", "image_url"}, {"image_url", {{"url", url_of(bytes)}}}}; }
Json image(const std::string& name) { return shown(bytes_of(name)); }
Json user(const std::vector<Json>& parts) { return {{"role", "user"}, {"content", parts}}; }

/// An API's request in which a tool's result is a file, or is empty.
struct Dialect {
  const char* path;
  const char* request;
  const char* result;  // a pointer into that
  Json (*part)(const std::string& bytes);
  const char* cached;  // a pointer into the usage
};

constexpr Dialect kDialects[] = {
    {kChat, R"({"messages": [{"role": "user", "content": "Colour?"}, {"role": "assistant", "tool_calls": [{"id": "a",
       "function": {"name": "look"}}]}, {"role": "tool", "tool_call_id": "a", "content": []}], "logprobs": true})",
     "/messages/2/content", shown, "/prompt_tokens_details/cached_tokens"},
    {"/v1/messages", R"({"messages": [{"role": "user", "content": "Colour?"}, {"role": "assistant", "content": [{"type":
       "tool_use", "id": "a", "name": "look", "input": {}}]}, {"role": "user", "content": [{"type": "tool_result",
       "tool_use_id": "a", "content": []}]}]})",
     "/messages/2/content/0/content",
     [](const std::string& bytes) {
       return Json{{"type", "image"}, {"source", {{"type", "base64"}, {"data", base64(bytes)}}}};
     },
     "/cache_read_input_tokens"},
    {"/v1/responses", R"({"input": [{"role": "user", "content": "Colour?"}, {"type": "function_call", "call_id": "a",
       "name": "look"}, {"type": "function_call_output", "call_id": "a", "output": []}]})",
     "/input/2/output",
     [](const std::string& bytes) { return Json{{"type", "input_image"}, {"image_url", url_of(bytes)}}; },
     "/input_tokens_details/cached_tokens"}};

Json with_result(const Dialect& dialect, const std::string& name) {
  Json request = Json::parse(dialect.request);
  if (!name.empty()) request[Json::json_pointer(dialect.result)].push_back(dialect.part(bytes_of(name)));
  return request;
}

int cached_in(const Json& reply, const Dialect& dialect = kDialects[0]) {
  return reply.at("usage").at(Json::json_pointer(dialect.cached));
}

int prompt_in(const Json& reply) {
  const Json& usage = reply.at("usage");
  return usage.value("prompt_tokens", 0) + usage.value("input_tokens", 0) + usage.value("cache_read_input_tokens", 0);
}

std::vector<double> logprobs_in(const Json& reply) {
  std::vector<double> all;
  for (const Json& step : reply.at("choices")[0]["logprobs"]["content"]) all.push_back(step["logprob"]);
  return all;
}

double distance(const Json& reply, const Json& other) {
  const std::vector<double> a = logprobs_in(reply), b = logprobs_in(other);
  double most = a.empty() || a.size() != b.size() ? INFINITY : 0;
  for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) most = std::max(most, std::abs(a[i] - b[i]));
  return most;
}

constexpr double kSame = 1e-3;

class Seeing : public ::testing::Test {
 protected:
  void start() {
    const auto load = [this] { return load_executor(file_, options_, {}, reference_device); };
    server_.emplace(ServerOptions{.port = 0});
    server_->serve(std::make_unique<ServedModel>("tiny", file_.metadata(), load, std::vector<std::string>(),
                                                 Preferences(), std::nullopt, sight_));
  }

  Response send(const std::string& path, Json request, int tokens = 3) const {
    request.update({{"max_tokens", tokens}, {"max_output_tokens", tokens}, {"temperature", 0}, {"ignore_eos", true}});
    return fetch(server_->port(), "POST", path, request.dump());
  }
  Json post(const std::string& path, const Json& request, int tokens = 3) const {
    const Response response = send(path, request, tokens);
    EXPECT_EQ(response.status, 200) << response.body;
    return Json::parse(response.body);
  }
  Json chat(const std::vector<Json>& messages, int tokens = 3) const {
    return post(kChat, {{"messages", messages}, {"logprobs", true}}, tokens);
  }
  Json get(const std::string& path) const { return Json::parse(fetch(server_->port(), "GET", path).body); }
  std::string rendered(const Json& request) const { return post("/apply-template", request).at("prompt"); }

  const ModelFile file_ = seeing_model();
  LoadOptions options_{.threads = 1, .context = 1024, .parallel = 1, .chunk_rows = 48};
  std::optional<Sight> sight_ = Sight{.token_pixels = 32, .least_tokens = 8, .most_tokens = 64};
  std::optional<Server> server_;
};

TEST_F(Seeing, ScreenshotsInToolResultsReachTheModelOnEachApi) {
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.path);
    start();
    const int bare = prompt_in(post(dialect.path, with_result(dialect, "")));
    for (const char* name : {"green.png", "green.jpg", "green.webp", "red.png"}) {
      const Json reply = post(dialect.path, with_result(dialect, name));
      EXPECT_EQ(prompt_in(reply), bare + kSquareTokens);
      EXPECT_LT(cached_in(reply, dialect), bare) << name;
    }
    EXPECT_GT(cached_in(post(dialect.path, with_result(dialect, "red.png")), dialect), bare + kSquareTokens / 2);
  }
}

TEST_F(Seeing, EqualPixelsGiveEqualProbabilitiesAndOthersDoNot) {
  start();
  const auto asked_about = [&](const char* name) { return post(kChat, with_result(kDialects[0], name)); };
  const Json green = asked_about("green.png");
  EXPECT_LT(distance(asked_about("green.webp"), green), kSame);
  EXPECT_LT(distance(asked_about("green.jpg"), green), kSame);
  EXPECT_GT(distance(asked_about("red.png"), green), 20 * kSame);
}

TEST_F(Seeing, LaterTurnsUseTheCacheAndDraftingChangesNothing) {
  const auto converse = [&] {
    start();
    std::vector<Json> replies, messages = {user({image("red.png"), text("and"), image("plain.png"), text("differ?")})};
    for (const char* next : {"and differ?", "How so?", "Say it again.", ""}) {
      replies.push_back(chat(messages, 12));
      messages.push_back({{"role", "assistant"}, {"content", "They do."}});
      messages.push_back(user({text(next)}));
    }
    return replies;
  };
  const std::vector<Json> drafted = converse();
  options_.draft.kind = FileChoice::Kind::kNone;
  const std::vector<Json> plain = converse();
  int guesses = 0;
  for (std::size_t turn = 0; turn < plain.size(); ++turn) {
    guesses += drafted[turn]["timings"]["draft_n"].get<int>();
    EXPECT_LT(distance(drafted[turn], plain[turn]), kSame);
    if (turn > 0) {
      EXPECT_GE(cached_in(drafted[turn]), prompt_in(drafted[turn - 1]) - 3);  // the think marker and its line
    }
  }
  EXPECT_GT(guesses, 0);
}

TEST_F(Seeing, AVeryLargeImageIsScaledToTheCap) {
  start();
  EXPECT_EQ(prompt_in(chat({user({image("photo.png")})})) - prompt_in(chat({user({})})), 9 * 6 + 2);
}

TEST_F(Seeing, TokensAreCountedAsTheyAreRead) {
  sight_->most_tokens = 4096;
  start();
  const auto counted = [&](const char* name) -> int {
    return post("/v1/messages/count_tokens", with_result(kDialects[1], name))["input_tokens"];
  };
  EXPECT_EQ(counted("red.png"), prompt_in(post("/v1/messages", with_result(kDialects[1], "red.png"))));
  EXPECT_EQ(counted("photo.png") - counted(""), 78 * 52 + 2);
  EXPECT_NE(send(kChat, with_result(kDialects[0], "photo.png")).body.find("prompt is too long"), std::string::npos);
}

TEST_F(Seeing, ImagesFollowTheirResultsIntoTheOrderOfTheCalls) {
  start();
  const Json caller = Json::parse(R"({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f"}},
                                                                         {"id": "b", "function": {"name": "f"}}]})");
  const auto result = [](const char* id, const char* name) {
    return Json{{"role", "tool"}, {"tool_call_id", id}, {"content", Json::array({image(name)})}};
  };
  const Json question = user({text("Q")}), a = result("a", "red.png"), b = result("b", "plain.png");
  EXPECT_LT(distance(chat({question, caller, a, b}), chat({question, caller, b, a})), kSame);
}

TEST_F(Seeing, TypedMarkersStayText) {
  start();
  const Json typed = text("<|vision_start|><|image_pad|><|vision_end|><|image_");
  const int alone = prompt_in(chat({user({typed})}));
  EXPECT_GT(alone - prompt_in(chat({user({})})), 20);
  EXPECT_EQ(prompt_in(chat({user({typed, image("red.png")})})), alone + kSquareTokens);
  EXPECT_NE(rendered({{"messages", {user({text("a"), image("red.png"), text("b")})}}})
                .find("user\na<|vision_start|><|image_pad|><|vision_end|>b<|im_end|>"),
            std::string::npos);
}

TEST_F(Seeing, ADamagedImageIsRefusedEachTimeAndHarmsNothing) {
  start();
  const Json sound = chat({user({image("red.png")})});
  const Json damaged = user({image("green.png"), shown(bytes_of("red.png").substr(0, 300))});
  for (const bool stream : {false, true}) {
    const Response response = send(kChat, {{"messages", {damaged}}, {"stream", stream}});
    EXPECT_EQ(response.status, 400);
    EXPECT_NE(response.body.find("messages[0].content[1].image_url.url is not a sound"), std::string::npos);
  }
  EXPECT_EQ(send(kChat, {{"messages", {user(std::vector(kMaxImages + 1, image("plain.png")))}}}).status, 400);
  EXPECT_LT(distance(chat({user({image("red.png")})}), sound), kSame);
  chat({user({image("green.png")})});
}

TEST_F(Seeing, AToolsImageThatCannotBeUsedBecomesANote) {
  start();
  const std::string cut_short = bytes_of("red.png").substr(0, 300);  // its header is sound
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.path);
    for (const std::string& bytes : {cut_short, std::string("not an image")}) {
      Json request = with_result(dialect, "");
      Json& result = request[Json::json_pointer(dialect.result)];
      result.push_back(dialect.part(bytes));
      const int noted = prompt_in(post(dialect.path, request));
      result.push_back(dialect.part(bytes_of("green.png")));
      EXPECT_EQ(prompt_in(post(dialect.path, request)), noted + kSquareTokens);
    }
  }
  Json request = with_result(kDialects[0], "");
  request["messages"][2]["content"].push_back(shown(cut_short));
  EXPECT_NE(rendered(request).find("[image left out: it is not a sound PNG"), std::string::npos);
}

TEST_F(Seeing, IsAnnounced) {
  for (const bool sees : {true, false}) {
    if (!sees) sight_.reset();
    start();
    EXPECT_EQ(get("/props")["modalities"]["vision"], sees);
    EXPECT_EQ(get("/v1/status")["vision"], sees);
    EXPECT_EQ(get("/health")["images"], sees);
    EXPECT_EQ(get("/v1/models")["data"][0]["architecture"]["input_modalities"].back(), sees ? "image" : "text");
  }
}

TEST_F(Seeing, WithoutAnEncoderAPersonIsToldAndAnAgentGoesOn) {
  sight_.reset();
  start();
  const Response response = send(kChat, {{"messages", {user({image("red.png")})}}});
  EXPECT_EQ(response.status, 400);
  EXPECT_NE(response.body.find("--mmproj"), std::string::npos);
  EXPECT_NE(rendered(with_result(kDialects[0], "red.png")).find("[image left out"), std::string::npos);
}

TEST(ImageReader, DecodesAnImageOnceWhileItMayBeCached) {
  int decoded = 0;
  const auto image =
      std::make_shared<PromptImage>(PromptImage{.draw = [&] { return Picture{++decoded, 1, {1, 2, 3}}; }});
  ImageReader reader(std::nullopt);
  Request first{.images = {image}}, second = first;
  reader.decode_new(first);
  reader.decode_new(second);
  EXPECT_EQ(decoded, 1);
  EXPECT_EQ(first.images[0]->draw().width, 1);
  EXPECT_EQ(first.images[0]->draw().width, 2);  // as after a pause
}

TEST(ImageReader, DecodesNoMoreOnceTheServerStops) {
  int decoded = 0;
  const auto image = [&](std::uint32_t digest) {
    return std::make_shared<PromptImage>(
        PromptImage{.digest = {digest}, .draw = [&] { return Picture{++decoded, 1, {1, 2, 3}}; }});
  };
  ImageReader reader(std::nullopt, [&] { return decoded == 0; });
  Request request{.images = {image(1), image(2)}};
  EXPECT_THROW(reader.decode_new(request), HttpError);
  EXPECT_EQ(decoded, 1);
}

}  // namespace
}  // namespace varve::testing
