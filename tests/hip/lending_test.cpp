// POST /v1/vram, as another program on the same card sees it.

#include <nlohmann/json.hpp>
#include <regex>

#include "engine/model_executor.h"
#include "server/server.h"
#include "stub_runtime.h"
#include "support/connection.h"

namespace varve::testing {
namespace {

using ::testing::HasSubstr;

class Lending : public OnStubRuntime {
 protected:
  void TearDown() override {
    server_.reset();
    other_.reset();
    OnStubRuntime::TearDown();
  }

  void start(DeviceChoice::Kind device) {
    const LoadOptions options{
        .device = {device}, .threads = 1, .context = 256, .state_dir = folder_.path().string(), .lib_dirs = lib_dirs_};
    other_ = gpu::open_driver(0, lib_dirs_);
    server_.emplace(ServerOptions{.port = 0});
    server_->serve(std::make_unique<ServedModel>("tiny", model_.metadata(), [this, options] {
      ++loads_;
      return make_executor(server_->load(model_, options));
    }));
  }

  Response post(const char* path, const std::string& body) { return fetch(server_->port(), "POST", path, body); }
  Response reserve(int mib) { return post("/v1/vram", message(R"({{"reserve_mib": {}}})", mib)); }
  int free_mib() const { return static_cast<int>(other_->free_bytes() >> 20); }
  std::string reply() {
    const Response response = post("/v1/completions", R"({"prompt": "Hello", "temperature": 0, "max_tokens": 3})");
    return nlohmann::json::parse(response.body).at("choices").dump();
  }

  const ModelFile model_ = ModelFile::open(fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf"));
  std::unique_ptr<gpu::Driver> other_;
  std::optional<Server> server_;
  std::atomic<int> loads_ = 0;
};

TEST_F(Lending, GivesMemoryBackToTheDriverAndTakesItAgain) {
  start(DeviceChoice::Kind::kAuto);
  const std::string expected = reply();
  const int usual = free_mib();
  ASSERT_LT(usual, 800);
  EXPECT_TRUE(server_->lender().is_in_the_way(0, std::uint64_t{900} << 20));
  EXPECT_FALSE(server_->lender().is_in_the_way(1, std::uint64_t{900} << 20));
  EXPECT_EQ(reserve(100).status, 200);
  EXPECT_EQ(loads_, 1) << "so much was free already";

  EXPECT_THAT(reserve(900).body, HasSubstr(R"("status":"loaded","devices":[{"device":0,"reserve_mib":900,)"));
  EXPECT_GE(free_mib(), 900);
  EXPECT_FALSE(server_->lender().is_in_the_way(0, std::uint64_t{900} << 20));
  std::uint8_t* theirs = other_->allocate(std::size_t{900} << 20);
  EXPECT_EQ(post("/unload", "{}").status, 200);
  EXPECT_EQ(reply(), expected) << "a later load does not lend the same again";
  other_->release(theirs);

  EXPECT_EQ(post("/v1/vram", R"({"reserve_mib": null, "device": "gpu:0"})").status, 200);
  EXPECT_EQ(reply(), expected);
  EXPECT_EQ(free_mib(), usual);
  EXPECT_EQ(loads_, 4);
}

TEST_F(Lending, RefusesMoreThanCanBeSparedWithTheMostThatCan) {
  start(DeviceChoice::Kind::kAuto);
  const std::string expected = reply();
  const Response refusal = reserve(5000);
  EXPECT_EQ(refusal.status, 409);
  std::smatch figure;
  ASSERT_TRUE(std::regex_search(refusal.body, figure, std::regex("at most ([0-9]+) MiB"))) << refusal.body;
  const int most = std::stoi(figure[1]);
  EXPECT_EQ(reserve(most + 1).status, 409);
  for (const char* body :
       {"{}", R"({"reserve_mib": -1})", R"({"reserve_mib": "1"})", R"({"reserve_mib": 1, "device": 1})"}) {
    EXPECT_EQ(post("/v1/vram", body).status, 400) << body;
  }
  EXPECT_EQ(loads_, 1);
  EXPECT_EQ(reserve(most).status, 200);
  EXPECT_EQ(reply(), expected);
}

TEST_F(Lending, TelemetryGivesTheSizeOfTheCard) {
  start(DeviceChoice::Kind::kAuto);
  const auto telemetry = nlohmann::json::parse(fetch(server_->port(), "GET", "/v1/telemetry").body);
  EXPECT_EQ(telemetry.at("devices").at(0).at("mem_total"), other_->info().total_bytes);
}

TEST_F(Lending, SaysThatAModelOnTheCpuHasNone) {
  start(DeviceChoice::Kind::kCpu);
  EXPECT_THAT(reserve(1).body, HasSubstr("runs on the CPU"));
  EXPECT_EQ(post("/v1/vram", R"({"reserve_mib": null})").status, 200);
  EXPECT_EQ(loads_, 1);
}

}  // namespace
}  // namespace varve::testing
