#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "client.h"
#include "format/model_file.h"
#include "server/server.h"
#include "support/fake_executor.h"
#include "support/files.h"

namespace varve::testing {

inline constexpr const char* kCompletions = "/v1/completions";
inline constexpr const char* kChat = "/v1/chat/completions";

inline Json user_says(const std::string& text) { return Json::array({{{"role", "user"}, {"content", text}}}); }

/// The real server, tokenizer and template, over a model that says what the test tells it to, one request at a time.
class ScriptedServer : public ::testing::Test {
 protected:
  static constexpr int kContext = 4096;

  ScriptedServer() { server_.serve(model()); }

  std::unique_ptr<ServedModel> model(std::vector<std::string> shortcuts = {}, Preferences preferences = {}) {
    const auto load = [this] {
      auto fake = std::make_unique<FakeExecutor>(Limits{
          .vocabulary = tokenizer_.size(), .context = kContext, .parallel = 1, .chunk_tokens = 64, .checkpoints = 2});
      fake->next_token = [this](const Tokens& /*history*/) { return next_token(); };
      return fake;
    };
    return std::make_unique<ServedModel>("scripted", file_.metadata(), load, std::move(shortcuts),
                                         std::move(preferences));
  }

  /// The model's next tokens. After them it says "a" for ever, slowly.
  void script(Tokens tokens) {
    const std::scoped_lock lock(mutex_);
    script_.assign(tokens.rbegin(), tokens.rend());
  }
  void script(std::string_view text) { script(tokenizer_.encode(text)); }

  const ModelFile file_ = ModelFile::open(fixture("tiny-qwen35/tiny-qwen35-F16.gguf"));
  const Tokenizer tokenizer_{file_.metadata()};
  std::atomic<int> unscripted_tokens_ = 0;

 private:
  TokenId next_token() {
    if (const std::scoped_lock lock(mutex_); !script_.empty()) {
      const TokenId token = script_.back();
      script_.pop_back();
      return token;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    ++unscripted_tokens_;
    return tokenizer_.encode("a").front();
  }

  std::mutex mutex_;
  Tokens script_;  // last first

 protected:
  Server server_{{.port = 0}};
  Client client_{server_.port()};
};

}  // namespace varve::testing
