// The whole server over the tiny models, judged as their golden.json prescribes.

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <future>

#include "client.h"
#include "engine/model_executor.h"
#include "server/server.h"
#include "support/files.h"

namespace varve::testing {
namespace {

struct TinyModel {
  const char* name;
  const char* file;
  const char* tolerance;
};

class Golden : public ::testing::TestWithParam<TinyModel> {
 protected:
  Golden() {
    const std::filesystem::path path = fixture(GetParam().file);
    golden_ = Json::parse(std::ifstream(path.parent_path() / "golden.json"));
    const ModelFile file = ModelFile::open(path);
    const LoadOptions options{.device = {DeviceChoice::Kind::kCpu},
                              .threads = 1,
                              .context = 512,
                              .parallel = 3,
                              .kv = KvType::kF16,
                              .chunk_rows = 96};
    server_.serve(std::make_unique<ServedModel>("tiny", file.metadata(), [&] { return load_executor(file, options); }));
  }

  Answer post(Json request, const Json& more = Json::object()) const {
    request.update(more);
    return client_.post("/v1/completions", request);
  }

  Json greedy(const Json& prompt, std::size_t count) const {
    return post({{"prompt", prompt}, {"max_tokens", count}, {"temperature", 0}, {"logprobs", 5}, {"ignore_eos", true}})
        .json();
  }

  Json golden_;
  Server server_{{.port = 0}};
  Client client_{server_.port()};
};

/// The largest difference among the five highest log-probabilities, rank by rank.
double step_error(const Json& top_logprobs, const Json& step) {
  std::vector<double> found;
  for (const Json& logprob : top_logprobs) found.push_back(logprob);
  std::ranges::sort(found, std::greater{});
  double error = 0;
  for (std::size_t rank = 0; rank < 5; ++rank) {
    error = std::max(error, std::abs(found.at(rank) - step["top5"][rank]["logprob"].get<double>()));
  }
  return error;
}

TEST_P(Golden, GreedyLogprobsAreWithinTolerance) {
  const Json& steps = golden_["steps"];
  const Json& tolerance = golden_[GetParam().tolerance];
  Json prompt = golden_["prompt_ids"];
  std::vector<double> errors;
  int mismatches = 0;
  while (errors.size() < steps.size()) {
    const Json logprobs = greedy(prompt, steps.size() - errors.size())["choices"][0]["logprobs"];
    ASSERT_EQ(logprobs["tokens"].size(), steps.size() - errors.size());
    for (std::size_t i = 0; i < logprobs["tokens"].size(); ++i) {
      const Json& step = steps[errors.size()];
      errors.push_back(step_error(logprobs["top_logprobs"][i], step));
      prompt.push_back(step["id"]);
      if (logprobs["tokens"][i] == step["text"]) continue;
      EXPECT_GT(errors.size(), tolerance["exact_steps"]);
      ++mismatches;
      break;
    }
  }

  std::ranges::sort(errors);
  EXPECT_LE(errors[errors.size() / 2], tolerance["median_error"]);
  EXPECT_LE(mismatches, tolerance["max_mismatches"]);
  EXPECT_LE(std::ranges::count_if(errors, [&](double error) { return error > tolerance["outlier_error"]; }),
            tolerance["max_outliers"]);
}

TEST_P(Golden, TextIsThePromptItsIdsAre) {
  const Json from_text = greedy(golden_["prompt_text"], 4);
  EXPECT_EQ(from_text["usage"]["prompt_tokens"], golden_["prompt_ids"].size());
  EXPECT_EQ(from_text["choices"], greedy(golden_["prompt_ids"], 4)["choices"]);
}

TEST_P(Golden, AStreamSaysWhatAWholeReplySays) {
  const Json request = {{"prompt", "the weather"}, {"max_tokens", 40},  {"seed", 5}, {"top_p", 0.9},
                        {"logprobs", 2},           {"ignore_eos", true}};
  const Json whole = post(request).json()["choices"][0];

  std::string text;
  Json logprobs;
  for (const std::string& event : post(request, {{"stream", true}}).events()) {
    if (event == "[DONE]") continue;
    const Json choice = Json::parse(event)["choices"][0];
    text += choice["text"].get<std::string>();
    for (const auto& [name, column] : choice["logprobs"].items()) {
      for (const Json& value : column) logprobs[name].push_back(value);
    }
  }
  EXPECT_EQ(whole["text"], text);
  EXPECT_EQ(logprobs, whole["logprobs"]);
  EXPECT_NE(post(request, {{"seed", 6}}).json()["choices"][0]["text"], text);
}

TEST_P(Golden, CachedAndSimultaneousRequestsAgreeWithTheReference) {
  const Json& tolerance = golden_[GetParam().tolerance];
  const auto ask = [&](std::size_t step) {
    Json prompt = golden_["prompt_ids"];
    prompt.insert(prompt.end(), golden_["greedy_ids"].begin(), golden_["greedy_ids"].begin() + static_cast<int>(step));
    const Json reply = greedy(prompt, 1);
    return std::pair(reply["usage"]["prompt_tokens_details"]["cached_tokens"].get<std::size_t>(),
                     step_error(reply["choices"][0]["logprobs"]["top_logprobs"][0], golden_["steps"][step]));
  };

  std::vector<std::future<std::pair<std::size_t, double>>> together;
  for (int i = 0; i < 4; ++i) together.push_back(std::async(std::launch::async, ask, 0));
  for (auto& reply : together) EXPECT_LE(reply.get().second, tolerance["outlier_error"]);

  for (std::size_t step = 3; step < 12; step += 3) {
    const auto [cached, error] = ask(step);
    EXPECT_EQ(cached, golden_["prompt_ids"].size() + step - 3);
    EXPECT_LE(error, tolerance["outlier_error"]);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Tiny, Golden,
    ::testing::Values(TinyModel{"qwen35", "tiny-qwen35/tiny-qwen35-F16.gguf", "tolerance"},
                      TinyModel{"qwen35moe", "tiny-qwen35moe/tiny-qwen35moe-F16.gguf", "tolerance"},
                      TinyModel{"qwen4exp", "tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf", "coarse_tolerance"}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace varve::testing
