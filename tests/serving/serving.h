#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <thread>

#include "format/model_file.h"
#include "server/server.h"
#include "support/connection.h"
#include "support/fake_executor.h"
#include "support/files.h"

namespace varve::testing {

using Json = nlohmann::json;

inline constexpr const char* kCompletions = "/v1/completions";

inline Json json_of(const Response& response) { return Json::parse(response.body); }
inline std::string complaint_of(const Response& response) { return json_of(response)["error"]["message"]; }

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

/// False if it has not come to hold after a minute.
inline bool eventually(const std::function<bool()>& holds) {
  for (const auto end = Clock::now() + std::chrono::minutes(1); Clock::now() < end;) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

/// `count` tokens. Two topics have none in common.
inline Tokens text_on(int topic, int count) {
  Tokens tokens;
  for (int i = 0; i < count; ++i) tokens.push_back(topic * 10 + i % 10);
  return tokens;
}

inline Tokens operator+(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The real server over a fake model, whose loads and passes the test can hold up.
class Serving : public ::testing::Test {
 protected:
  static constexpr int kContext = 4096;
  static constexpr int kChunk = 64;
  static constexpr int kUnlimited = 1 << 30;

  void TearDown() override { stop(); }

  void start(ServerOptions options = {}) {
    stop();
    options.port = 0;
    server_.emplace(std::move(options));
    server_->serve(std::make_unique<ServedModel>(name_, file_.metadata(), [this] { return load(); }));
  }

  void stop() {
    passes_allowed_ = kUnlimited;
    loads_held_ = false;
    server_.reset();
  }

  int port() const { return server_->port(); }

  Response get(std::string_view path, const Headers& headers = {}) const {
    return fetch(port(), "GET", path, "", headers);
  }
  Response post(std::string_view path, const Json& body = Json::object(), const Headers& headers = {}) const {
    return fetch(port(), "POST", path, body.dump(), headers);
  }

  static Json asking(const Tokens& prompt, int tokens = 1, bool stream = false) {
    return {{"prompt", prompt}, {"max_tokens", tokens}, {"temperature", 0}, {"stream", stream}};
  }
  /// Returns how much of the prompt was cached.
  int complete(const Tokens& prompt, int tokens = 1) const {
    return json_of(post(kCompletions, asking(prompt, tokens))).at("usage")["prompt_tokens_details"]["cached_tokens"];
  }
  /// Sends a request, and leaves its answer to the caller.
  std::unique_ptr<Connection> begin(const Json& body) const {
    auto connection = std::make_unique<Connection>(port());
    const std::string text = body.dump();
    connection->send(request_head("POST", kCompletions, text.size()) + text);
    return connection;
  }
  Json metrics(const std::string& pointer) const { return json_of(get("/metrics")).at(Json::json_pointer(pointer)); }

  const ModelFile file_ = ModelFile::open(fixture("tiny-qwen35/tiny-qwen35-F16.gguf"));
  const TemporaryFolder folder_;
  std::string name_ = "fake";
  Limits limits_{.vocabulary = 384, .context = kContext, .parallel = 1, .chunk_tokens = kChunk, .checkpoints = 8};
  std::function<void(FakeExecutor&)> adjust_ = [](FakeExecutor& /*fake*/) {};
  std::atomic<int> loads_ = 0, passes_ = 0, passes_allowed_ = kUnlimited;
  std::atomic<bool> loads_held_ = false, loads_fail_ = false;
  std::weak_ptr<int> in_memory_;  // expires with the model

 private:
  std::unique_ptr<Executor> load() {
    ++loads_;
    eventually([&] { return !loads_held_; });
    if (loads_fail_) fail("the card is full");
    auto fake = std::make_unique<FakeExecutor>(limits_);
    const auto weights = std::make_shared<int>();
    in_memory_ = weights;
    fake->before_pass = [this, weights] {
      eventually([&] { return passes_ < passes_allowed_; });
      ++passes_;
    };
    adjust_(*fake);
    return fake;
  }

  std::optional<Server> server_;
};

}  // namespace varve::testing
