#include "app/command_line.h"
#include "app/doctor_advice.h"
#include "engine/model_executor.h"
#include "server/server.h"
#include "stub_runtime.h"
#include "support/connection.h"

namespace varve::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::ThrowsMessage;

class HipCommands : public OnStubRuntime {
 protected:
  Command command(std::vector<std::string> words) const {
    words.insert(words.end(), {"--lib-dir", lib_dirs_[0], "--state-dir", folder_.path().string()});
    return parse_command_line(words);
  }

  /// A tiny model's greedy reply, over HTTP. The card holds only some of its experts.
  std::string reply_on(const std::string& device) const {
    const std::string model = fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf").string();
    auto options =
        std::get<ServeOptions>(command({model, "--port=0", "--threads=1", "--context=256", "--device", device}));
    options.model.load.cached_experts = 6;
    const ModelFile file = ModelFile::open(model);
    Server server(options.server);
    server.serve(std::make_unique<ServedModel>("tiny", file.metadata(),
                                               [&] { return load_executor(file, options.model.load); }));
    const Response response = fetch(server.port(), "POST", "/v1/completions",
                                    R"({"prompt": "A prompt that is too long for one narrow pass.", "temperature": 0,
                                        "max_tokens": 6, "ignore_eos": true})");
    EXPECT_EQ(response.status, 200) << response.body;
    const std::size_t first = response.body.find("\"choices\"");
    return response.body.substr(first, response.body.find("\"usage\"") - first);
  }

  std::string doctors_report(int status) const {
    ::testing::internal::CaptureStdout();
    EXPECT_EQ(run_command(command({"doctor"})), status);
    return ::testing::internal::GetCapturedStdout();
  }
};

TEST_F(HipCommands, ServeAModelAndCheckTheCardOnlyOnce) {
  const std::string expected = reply_on("cpu");
  EXPECT_EQ(stub_.launches, 0);
  EXPECT_THAT(log_of([&] { EXPECT_EQ(reply_on("gpu"), expected); }), HasSubstr("checked the Stub Radeon"));
  stub_.graph_launches = 0;
  EXPECT_THAT(log_of([&] { EXPECT_EQ(reply_on("gpu"), expected); }), Not(HasSubstr("checked the")));
  EXPECT_GT(stub_.graph_launches, 0);
}

TEST_F(HipCommands, ServeWithoutGraphsOnceTheDoctorHasFoundThemBroken) {
  stub_.loses_recorded = stub_.moves_pinned = true;
  EXPECT_THAT(doctors_report(0),
              AllOf(HasSubstr("HIP 7.1.25424, from " + file_.string()), HasSubstr("Stub Radeon"),
                    HasSubstr("graphs failed the self-check"), HasSubstr("reads of pinned RAM: not offered")));
  stub_.graph_launches = 0;
  EXPECT_THAT(log_of([&] { EXPECT_EQ(reply_on("gpu"), reply_on("cpu")); }), HasSubstr("graphs failed the self-check"));
  EXPECT_EQ(stub_.graph_launches, 0);
}

TEST_F(HipCommands, RefuseACardThatComputesWrongly) {
  stub_.lost_kernel = "matmul_Q4_K";
  EXPECT_THAT([&] { reply_on("gpu"); },
              ThrowsMessage<Error>(HasSubstr("failed its self-check (projections, 19 rows: no valid result (Q4_K))")));
  stub_.lost_kernel = "swiglu";
  EXPECT_THAT(doctors_report(1), AllOf(HasSubstr("FAILED"), HasSubstr("SwiGLU")));
}

// Only NVIDIA's kernels really have siblings, but one class loads both vendors'.
TEST_F(HipCommands, ServeWithThePortableSiblingOfAKernelThatFails) {
  static constexpr std::uint8_t kSibling[] = {0x7f, 'E', 'L', 'F', 'P'};
  gpu::code_objects().push_back({"gfx1100", kSibling, true});
  stub_.lost_kernel = "project";
  stub_.sound_image = kSibling;
  const std::string expected = reply_on("cpu");
  const auto warning = HasSubstr("narrow products on the matrix units failed the self-check (projections, 3 rows");
  EXPECT_THAT(log_of([&] { EXPECT_EQ(reply_on("gpu"), expected); }), AllOf(warning, HasSubstr("checked the")));
  EXPECT_THAT(log_of([&] { EXPECT_EQ(reply_on("gpu"), expected); }), AllOf(warning, Not(HasSubstr("checked the"))));
}

TEST_F(HipCommands, TakeOnlyFoldersForLibraries) {
  for (const std::string& bad : {file_.string(), std::string(), (folder_ / "absent").string()}) {
    EXPECT_THAT([&] { command({"doctor", "--lib-dir", bad}); }, ThrowsMessage<Error>(HasSubstr("--lib-dir"))) << bad;
  }
  EXPECT_THAT(std::get<DoctorOptions>(command({"doctor", "--lib-dir", "src"})).load.lib_dirs,
              ElementsAre("src", lib_dirs_[0]));
}

TEST(Advice, IsGivenOnlyForWhatIsAmiss) {
  constexpr std::uint64_t kGib = std::uint64_t{1} << 30;
  Machine machine{
      .ram_bytes = 64 * kGib, .available_ram_bytes = 60 * kGib, .cards = {{"A card", 24 * kGib, 23 * kGib}}};
  EXPECT_THAT(advice_for(machine, 1), IsEmpty());
  EXPECT_THAT(advice_for(machine, std::nullopt), IsEmpty());
  machine.cards.push_back({.total_bytes = 24 * kGib, .free_bytes = 14 * kGib, .link_bytes = 6'200'000'000});
  machine.available_ram_bytes = 20 * kGib;
  EXPECT_THAT(advice_for(machine, 0), ElementsAre(HasSubstr("gpu:1 carries 6.2 GB/s"), HasSubstr("GiB of gpu:1"),
                                                  HasSubstr("huge pages"), HasSubstr("GiB of RAM")));
}

}  // namespace
}  // namespace varve::testing
