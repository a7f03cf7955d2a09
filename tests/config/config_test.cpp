#include <gmock/gmock.h>

#include "app/command_line.h"
#include "app/config/strata.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Words = std::vector<std::string>;

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

class ConfigFile : public ::testing::Test {
 protected:
  ServeOptions serve(const std::string& text, Words words = {}) const {
    words.insert(words.begin(), {"serve", "--config", write_bytes(folder_ / "config.json", text).string()});
    return std::get<ServeOptions>(parse_command_line(words));
  }
  std::string as_own(const std::string& text) const {
    const Words words = {"config", write_bytes(folder_ / "config.json", text).string()};
    return std::get<PrintText>(parse_command_line(words)).text;
  }
  std::string complaint(const std::string& text) const {
    try {
      serve(text);
    } catch (const Error& error) {
      return error.what();
    }
    return "it was accepted";
  }
  static std::string own(const std::string& members) { return R"({"version": 1, )" + members + "}"; }

  const TemporaryFolder folder_;
};

TEST_F(ConfigFile, GivesOptionsOfEveryKind) {
  const ServeOptions options = serve(own(R"(
      "model": "models/a.gguf", "draft": "none", "context": "128k", "port": 9000.0, "ram_gib": 7.5, "kv": null,
      "device": ["gpu:1", "gpu:0"], "split": [20, 28], "api_key": ["a", "b,c"], "alias": "x", "lazy_load": true,
      "int8_dense": false, "state_dir": "kept", "sampling": {"temperature": 0.5, "top_k": 40})"));
  const LoadOptions& load = options.model.load;
  EXPECT_EQ(options.model.name, folder_ / "models/a.gguf");
  EXPECT_EQ(options.model.state_dir, folder_ / "kept");
  EXPECT_EQ(load.draft.kind, FileChoice::Kind::kNone);
  EXPECT_EQ(load.context, 131'072);
  EXPECT_EQ(load.ram_gib, 7.5);
  EXPECT_EQ(load.kv, std::nullopt);
  EXPECT_THAT(load.device.cards, ElementsAre(1, 0));
  EXPECT_THAT(load.split, ElementsAre(20, 28));
  EXPECT_FALSE(load.shortcuts.int8_dense);
  EXPECT_TRUE(options.lazy_load);
  EXPECT_EQ(options.server.port, 9000);
  EXPECT_THAT(options.server.api_keys, ElementsAre("a", "b", "c"));
  EXPECT_THAT(options.server.aliases, ElementsAre("x"));
  EXPECT_EQ(options.preferences.sampling.temperature, 0.5F);
  EXPECT_EQ(options.preferences.sampling.top_k, 40);
  EXPECT_EQ(serve(own(R"("model": "owner/name:Q4_0")")).model.name, "owner/name:Q4_0");
}

TEST_F(ConfigFile, LosesToTheCommandLineAndSaysSo) {
  const ServeOptions options =
      serve(own(R"("model": "a.gguf", "port": 1, "threads": 3, "api_key": "old", "lazy_load": true,
                   "device": "gpu:0,gpu:1", "split": [1, 2])"),
            {"b.gguf", "--port=2", "--api-key=new", "--device=cpu", "--lazy-load=false"});
  EXPECT_EQ(options.model.name, "b.gguf");
  EXPECT_EQ(options.server.port, 2);
  EXPECT_EQ(options.model.load.threads, 3);
  EXPECT_FALSE(options.lazy_load);
  EXPECT_THAT(options.server.api_keys, ElementsAre("new"));
  EXPECT_TRUE(options.model.load.split.empty());
  EXPECT_EQ(options.config_report.back(), "  overridden: model, port, api_key, lazy_load, device, split");
}

TEST_F(ConfigFile, SuggestsTheKeyThatWasMeant) {
  const std::pair<const char*, const char*> slips[] = {
      {R"("contxt": 1)", "context"},
      {R"("prot": 1)", "port"},
      {R"("api-key": 1)", "api_key"},
      {R"("apiKey": 1)", "api_key"},
      {R"("max_context": 1)", "context"},
      {R"("aliases": 1)", "alias"},
      {R"("sampling": {"temprature": 1})", "temperature"},
      {R"("mcp": {"timeout": 1})", "timeout_s"},
      {R"("mcp_servers": {"a": {"comand": "x"}})", "command"},
      {R"("before_load": {"command": "x", "stritc": true})", "strict"}};
  for (const auto& [members, meant] : slips) {
    EXPECT_THAT(complaint(own(members)), HasSubstr(message("did you mean {}?", meant)));
  }
  EXPECT_THAT(complaint(own(R"("zebra": 1)")), HasSubstr("the keys are version,"));
}

TEST_F(ConfigFile, MayBeSavedByAnyEditor) {
  const std::string clean = as_own(own(R"("port": 9000, "name": "模型")"));
  EXPECT_EQ(as_own("\xEF\xBB\xBF{\r\n\t\"version\": 1, // mine\r\n\"port\": 9000, /* and */ \"name\": \"模型\"}\r\n"),
            clean);
  EXPECT_EQ(as_own("{\r\"version\": 1, // mine\r\"port\": 9000, \"name\": \"模型\"}"), clean);
  EXPECT_EQ(as_own(clean), clean);
}

TEST_F(ConfigFile, NamesTheCauseAndNeverTheKey) {
  const std::pair<std::string, const char*> faults[] = {
      {own("\n\"api_key\": \"secret\",\n"), "line 3 is not JSON: a comma must not"},
      {own(R"("alias": ["secret",])"), "a comma must not"},
      {own("\"api_key\": \"secret\"\n\"port\": 1"), "line 2 is not JSON: a comma is missing"},
      {own(R"("api_key": "secret\Models")"), "backslash must be written twice"},
      {own(R"("model": "C:\users")"), "backslash must be written twice"},
      {own(R"("log": "C:\temp")"), "backslash must be written twice"},
      {own("# secret\n\"port\": 1"), "a comment starts with //"},
      {own("\"api_key\": “secret”"), "quotes must be straight"},
      {own("\"api_key\": secret"), "text needs double quotes"},
      {own("\"context\": 128k"), "text needs double quotes"},
      {own("\n\"name\": \"caf\xE9\""), "line 2 is not UTF-8"},
      {std::string("\xFF\xFE{\0}\0", 6), "UTF-16"},
      {own(R"("port": 1, "port": 2)"), "port is there twice"},
      {own(R"("port": [1, 2])"), "port takes one value"},
      {own(R"("port": 70000)"), "config.json: port must be a whole number from 0 to 65535"},
      {own(R"("port": 1e999)"), "too large"},
      {own(R"("context": "1.5k")"), "context, before its k, must be a whole number"},
      {own(R"("ram_gib": "1,5")"), "ram_gib must be a number"},
      {own(R"("host": true)"), "host must be a string or a number"},
      {own(R"("lazy_load": "no")"), "lazy_load must be true or false"},
      {own(R"("api_key": "")"), "api_key must not be empty"},
      {own(R"("reasoning_effort": "great")"), "config.json: reasoning_effort"},
      {own(R"("mcp_servers": {"a": {}})"), "mcp_servers.a must have either a command or a url"},
      {own(R"("mcp_servers": {"a": {"url": "file:///secret"}})"), "must start with http"},
      {own(R"("mcp_servers": {"a": {"url": "http://a", "headers": {"k": "secret\r\nb: c"}}})"), "one line for each"},
      {R"({"version": 2, "new": 1})", "its version is 2"},
      {R"({"port": 1})", "neither Varve's config"},
      {"[]", "one JSON object"},
      {"", "the file is empty"},
      {R"({"version": 1)", "ends before its last bracket"},
      {"```json\n{}\n```", "take out the lines of backticks"},
      {std::string(100'000, '['), "far too many"},
      {std::string((1 << 20) + 1, ' '), "the limit is 1 MiB"}};
  for (const auto& [text, cause] : faults) {
    EXPECT_THAT(complaint(text), AllOf(HasSubstr("config.json"), HasSubstr(cause), Not(HasSubstr("secret"))));
  }
}

class StrataConfig : public ConfigFile {
 protected:
  static std::string strata(const std::string& args, const std::string& members = "") {
    return message(R"({{"args": ["--native", "m.gguf"{}{}]{}{}}})", args.empty() ? "" : ", ", args,
                   members.empty() ? "" : ", ", members);
  }
  LoadOptions load(const std::string& args, const std::string& members = "") const {
    return serve(strata(args, members)).model.load;
  }
  /// On one line.
  static std::string text_of(const Words& report) {
    std::string text;
    for (const std::string& line : report) text += line.starts_with("    ") ? line.substr(3) : "|" + line;
    return text + "|";
  }
  std::string report(const std::string& args, const std::string& members = "") const {
    return text_of(serve(strata(args, members)).config_report);
  }

  /// On a computer whose driver counts the second NVIDIA card of the bus first, with a model of 48 layers.
  config::Settings on_three_cards(const std::string& members) const {
    return config::translate(Json::parse(strata("", members)),
                             {.folder = folder_.path(),
                              .is_given = [](const std::string& /*key*/) { return false; },
                              .cards =
                                  [](const Words& /*lib_dirs*/) {
                                    return std::vector<gpu::CardInfo>{
                                        {.architecture = "sm_120", .pci_address = "0000:0a:00.0"},
                                        {.architecture = "sm_86", .pci_address = "0000:01:00.0"},
                                        {.architecture = "gfx1100", .pci_address = "0000:03:00.0"}};
                                  },
                              .layers = [](const std::string& /*model*/) { return 48; }});
  }
};

TEST_F(StrataConfig, PathsStartFromItsWorkingFolder) {
  for (const char* folder : {"install/rt", "install/rocm"}) fs::create_directories(folder_ / folder);
  write_bytes(folder_ / "install/profile.bin", "");
  const ServeOptions options =
      serve(strata(R"("--mtp", "rt", "--expert-profile=profile.bin")",
                   R"("cwd": "install", "lib_dirs": ["rocm", "gone"], "log": "a.log", "slot_save_path": "slots")"));
  const fs::path install = folder_ / "install";
  EXPECT_EQ(options.model.name, install / "m.gguf");
  EXPECT_EQ(options.model.load.draft.file, install / "rt");
  EXPECT_EQ(options.model.load.expert_profile, install / "profile.bin");
  EXPECT_THAT(options.model.load.lib_dirs, ElementsAre((install / "rocm").string()));
  EXPECT_EQ(options.log_file, install / "a.log");
  EXPECT_EQ(options.server.slot_folder, install / "slots");
  EXPECT_THAT(text_of(options.config_report), HasSubstr("no such path: lib_dirs|"));
}

TEST_F(StrataConfig, NeedsAModelAndNoPack) {
  const std::string only_a_pack = R"({"args": ["--pack", "p"]})";
  EXPECT_THAT(complaint(only_a_pack), HasSubstr("give the model on the command line"));
  EXPECT_EQ(serve(only_a_pack, {"a.gguf"}).model.name, "a.gguf");
  EXPECT_THAT(report(R"("--ple-gguf", "other/2.gguf")"), HasSubstr("--ple-gguf (every shard must be beside"));
}

TEST_F(StrataConfig, ChoosesTheDrafter) {
  EXPECT_EQ(load(R"("--mtp", ".")", R"("drafting": "off")").draft.kind, FileChoice::Kind::kNone);
  EXPECT_EQ(load(R"("--mtp", ".")", R"("drafting": "dflash2")").draft.kind, FileChoice::Kind::kFile);
  EXPECT_EQ(load(R"("--mtp", "gone")").draft.kind, FileChoice::Kind::kAuto);
  EXPECT_THAT(report("", R"("drafting": "dflash2")"), HasSubstr("no such path: drafting (no pack is in"));
  EXPECT_THAT(report(R"("--draft", "eagle")"), HasSubstr("not supported: --draft"));
}

TEST_F(StrataConfig, FindsDFlash2) {
  for (const char* folder : {"data/dflash2", "data/mtp/rt"}) fs::create_directories(folder_ / folder);
  const fs::path layer = folder_ / "data/mtp/rt", gguf = write_bytes(folder_ / "d.gguf", "GGUF");
  const fs::path large = write_bytes(folder_ / "data/dflash2/a.q4_0.pack", "DF2P large");
  const fs::path small = write_bytes(folder_ / "data/dflash2/b.q4_0-selq4.pack", "DF2P");
  const auto chosen = [&](const std::string& args, const std::string& members = "") {
    return fs::path(load(R"("--mtp", "data/mtp/rt")" + args, members).draft.file);
  };
  EXPECT_EQ(chosen("", R"("drafting": "dflash2")"), small);
  EXPECT_EQ(chosen(R"(, "--draft", "dflash2")", R"("drafting": "auto")"), small);
  EXPECT_EQ(chosen(R"(, "--draft", "dflash2", "--draft-model", "data/dflash2/a.q4_0.pack")"), large);
  EXPECT_EQ(chosen(R"(, "--dflash", "d.gguf", "--dflash-block", "7")"), gguf);
  EXPECT_EQ(chosen(R"(, "--dflash", "gone.gguf")"), layer);
  EXPECT_EQ(chosen(R"(, "--draft", "dflash2")", R"("drafting": "mtp")"), layer);
  EXPECT_EQ(chosen(""), layer);
  EXPECT_THAT(report(R"("--dflash", "d.gguf", "--dflash-block", "7", "--draft-conf", "0.5")"),
              Not(HasSubstr("not supported")));

  const fs::path tuned = write_bytes(folder_ / "data/dflash2/c.strata1.q4_0-selq4.pack", "DF2P tuned");
  EXPECT_EQ(serve(R"({"args": ["--native", "data/models/IQ3_S/m.gguf"], "drafting": "dflash2"})").model.load.draft.file,
            tuned);
}

TEST_F(StrataConfig, SetsTheContextAndItsCache) {
  EXPECT_EQ(load(R"("--max-context", "32768")").context, 32'768);
  EXPECT_EQ(load(R"("--max-context 256K")").context, 262'144);
  EXPECT_EQ(load(R"("--kv", "fp16")").kv, KvType::kF16);
  EXPECT_EQ(load(R"("--kv", "int8")").kv, KvType::kInt8);
  EXPECT_EQ(load(R"("--kv", "k8v4")").kv, KvType::kInt8);
  EXPECT_THAT(report(R"("--kv", "q4_0")"), HasSubstr("not supported: --kv (int8 is used"));
  EXPECT_EQ(load(R"("--rope-scaling", "yarn", "--rope-scale", "2")").yarn, 2);
  EXPECT_EQ(load(R"("--rope-scaling", "yarn", "--rope-freq-scale", "0.25")").yarn, 4);
  EXPECT_EQ(load(R"("--rope-scaling", "linear", "--rope-scale", "2")").yarn, std::nullopt);
  EXPECT_THAT(complaint(strata(R"("--max-context", "lots")")), HasSubstr(": --max-context must be a whole number"));
  EXPECT_THAT(complaint(strata(R"("--max-context")")), HasSubstr("--max-context needs a value"));
}

TEST_F(StrataConfig, SetsConcurrency) {
  EXPECT_EQ(load(R"("--slots", "3")").parallel, 3);
  EXPECT_EQ(load(R"("--batch", "3")", R"("parallel": 2)").parallel, 2);
  EXPECT_THAT(report(R"("--batch", "3")", R"("parallel": 2)"), HasSubstr("overridden: --batch (by parallel)"));
}

TEST_F(StrataConfig, CountsCardsAsStrataDoes) {
  EXPECT_EQ(on_three_cards(R"("gpu": 0)").values["device"], "gpu:1");
  EXPECT_EQ(on_three_cards(R"("gpu": 0, "backend": "hip")").values["device"], "gpu:2");
  for (const char* split : {R"("20")", "20", "[20]"}) {
    const LoadOptions two =
        serve(on_three_cards(message(R"("gpu": [0, 1], "layer_split": {})", split)).values.dump()).model.load;
    EXPECT_THAT(two.device.cards, ElementsAre(1, 0));
    EXPECT_THAT(two.split, ElementsAre(20, 28));
  }
  EXPECT_EQ(on_three_cards(R"("gpu": "0,1,0", "layer_split": "10,32")").values["split"], Json({10, 22, 16}));
}

TEST_F(StrataConfig, LeavesToThePlannerTheCardsAndSplitsThatCannotBe) {
  const config::Settings missing = on_three_cards(R"("gpu": [0, 2], "layer_split": "24")");
  EXPECT_FALSE(missing.values.contains("device") || missing.values.contains("split"));
  EXPECT_THAT(text_of(missing.report.lines("")), HasSubstr("planner: gpu (no such card was found), layer_split|"));
  for (const char* split : {"48", "0", "16,32", ""}) {
    const config::Settings odd = on_three_cards(message(R"("gpu": [0, 1], "layer_split": "{}")", split));
    EXPECT_FALSE(odd.values.contains("split")) << split;
    EXPECT_THAT(text_of(odd.report.lines("")), HasSubstr("does not divide 48 layers among 2 cards"));
  }
}

TEST_F(StrataConfig, SkipsExpertsOnlyIfItSaysSo) {
  EXPECT_EQ(load("", R"("env": {"STRATA_ROUTE_TAIL_SKIP": "7"})").shortcuts.skip_misses_after, 7);
  EXPECT_EQ(load("", R"("env": {"STRATA_ROUTE_TAIL_SKIP": "0"})").shortcuts.skip_misses_after, std::nullopt);
  EXPECT_EQ(load("").shortcuts.skip_misses_after, std::nullopt);
}

TEST_F(StrataConfig, SeesWithItsEncoderAndWithoutItsCap) {
  write_bytes(folder_ / "e.gguf", "");
  const std::string section = R"("vision": {"exe": "v", "mmproj": "e.gguf", "max_tokens": 300, "min_tokens": 16})";
  const ServeOptions options = serve(strata("", section));
  EXPECT_EQ(options.model.load.mmproj.file, folder_ / "e.gguf");
  EXPECT_EQ(options.model.load.most_image_tokens, std::nullopt);
  EXPECT_EQ(options.least_image_tokens, 16);
  EXPECT_THAT(report("", section), HasSubstr("not needed: vision.exe, vision.max_tokens (an image may have 4096"));
  EXPECT_EQ(load("", R"("vision": {"max_tokens": 8192})").most_image_tokens, 8192);
  EXPECT_EQ(load("", R"("vision": false)").mmproj.kind, FileChoice::Kind::kNone);
  EXPECT_THAT(report("", R"("vision": {"mmproj": "gone.gguf"})"), HasSubstr("no such path: vision.mmproj"));
}

TEST_F(ConfigFile, SaysWhereImagesMayComeFrom) {
  EXPECT_FALSE(serve(own(R"("mmproj": "none")")).image_places.web);
  const ServeOptions options = serve(own(R"("mmproj": "e.gguf", "image_urls": true, "image_dir": ".")"));
  EXPECT_EQ(options.model.load.mmproj.file, folder_ / "e.gguf");
  EXPECT_TRUE(options.image_places.web);
  EXPECT_TRUE(std::filesystem::equivalent(options.image_places.folder, folder_.path()));
  EXPECT_THAT(complaint(own(R"("image_dir": "gone")")), HasSubstr("image_dir"));
}

TEST_F(StrataConfig, TakesABlankForNoSetting) {
  const ServeOptions options = serve(strata("", R"("host": "", "log": " ", "before_load": [], "api_keys": {})"));
  EXPECT_EQ(options.server.host, "127.0.0.1");
  EXPECT_EQ(options.log_file, "");
  EXPECT_FALSE(options.before_load);
}

TEST_F(StrataConfig, NeverDropsTheOnlyKeys) {
  EXPECT_THAT(complaint(strata("", R"("api_keys": {"me": "k"})")), HasSubstr("the server would be open"));
  EXPECT_THAT(complaint(strata("", R"("api_key": "")")), HasSubstr("api_key must not be empty"));
  EXPECT_THAT(report("", R"("api_keys": {"me": "k"}, "api_key": "j")"), HasSubstr("not supported: api_keys"));
}

TEST_F(StrataConfig, NamesAllThatHasNoEffectAndNoValue) {
  const std::string text = report(
      R"("--pack", "p", "--spec", "3", "--spec", "4", "--resident-experts", "--vision", "--max-contxt", "secret")",
      R"("exe": "e", "vision": {"gpu": false}, "fit_max_tokens": true, "answer_room": true, "hots": "secret",
         "sampling": {"typical_p": 1}, "mcp": {"retries": 1}, "port": 1,
         "env": {"STRATA_PF_FUSED": "1", "STRATA_ROUTE_PRIOR": "1.5", "TOKEN": "secret"})");
  EXPECT_THAT(text,
              ::testing::EndsWith("config.json, which is Strata's|  not needed: --pack, --vision, exe, fit_max_tokens"
                                  "|  left to the planner: vision.gpu, --spec, --resident-experts, env.STRATA_PF_FUSED"
                                  "|  only the last counts: --spec"
                                  "|  not known: mcp.retries, --max-contxt (--max-context?), hots (host?)"
                                  "|  not supported: answer_room, sampling.typical_p, env.STRATA_ROUTE_PRIOR, "
                                  "env.TOKEN (set it before starting Varve)|"));
}

TEST_F(StrataConfig, SetsUpTheImageProgram) {
  const std::string files = R"("exe": "sd/sd-cli", "diffusion_model": "d.gguf", "vae": "v", "llm": "l")";
  fs::create_directories(folder_ / "install");
  const ServeOptions options = serve(strata("", R"("cwd": "install", "vram_elastic": true, "images": {)" + files + R"(,
      "args": ["--vae-tiling"], "gpu_policy": "shrink", "reload": "eager", "need_mib": 3, "max_n": 2, "out_dir": "out",
      "tiles": 1})"));
  const painting::Options& images = options.server.images.value();
  EXPECT_EQ(images.program.command, folder_ / "install/sd/sd-cli");
  EXPECT_THAT(images.program.arguments, ElementsAre("--vae-tiling"));
  EXPECT_EQ(images.diffusion_model, folder_ / "install/d.gguf");
  EXPECT_EQ(images.folder, folder_ / "install/out");
  EXPECT_EQ(images.policy, painting::GpuPolicy::kAuto);
  EXPECT_TRUE(images.reloads_at_once);
  EXPECT_EQ(images.need_bytes, 3U << 20);
  EXPECT_EQ(images.most_images, 2);
  EXPECT_THAT(text_of(options.config_report),
              AllOf(HasSubstr("not needed: vram_elastic|"), HasSubstr("not known: images.tiles|"),
                    HasSubstr("not supported: images.gpu_policy (")));

  const Json on_a_card = on_three_cards(R"("images": {"gpu": 0, )" + files + "}").values["images"];
  EXPECT_EQ(on_a_card["gpu"], 1);
  EXPECT_EQ(on_a_card["env"].dump(), R"({"CUDA_DEVICE_ORDER":"PCI_BUS_ID","CUDA_VISIBLE_DEVICES":"0"})");
  EXPECT_EQ(on_three_cards(R"("images": {"backend": "cpu", )" + files + "}").values["images"]["gpu_policy"], "keep");
  EXPECT_FALSE(serve(strata("", R"("images": false)")).server.images);
  EXPECT_THAT(complaint(strata("", R"("images": {"exe": "sd-cli"})")), HasSubstr("images.diffusion_model"));
  EXPECT_THAT(complaint(own(R"("images": {"comand": "sd-cli"})")), HasSubstr("did you mean command?"));
}

TEST_F(StrataConfig, IsPrintedAsOurOwn) {
  const std::string printed = as_own(strata(R"("--max-context", "4096", "--spec", "4")", R"("aliases": ["a"])"));
  EXPECT_THAT(printed, ::testing::StartsWith("// left to the planner: --spec\n{"));
  const ServeOptions options = serve(printed);
  EXPECT_EQ(options.model.load.context, 4096);
  EXPECT_THAT(options.server.aliases, ElementsAre("a"));
}

/// What a file's limits do to the plan for two cards of 24 GiB and 64 GiB of RAM.
class StrataMemory : public StrataConfig {
 protected:
  LoadOptions limits(const std::string& args, const std::string& members, const std::string& device) const {
    const ServeOptions options = serve(strata(args, members), {"--device", device});
    return leaving(options.headroom, options.model.load, machine_, model_);
  }

  const ModelFile model_ = ModelFile::open(fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf"));
  Machine machine_{.cores = 8,
                   .performance_cores = 8,
                   .ram_bytes = 64 * kGiB,
                   .available_ram_bytes = 60 * kGiB,
                   .cards = {{"first", 24 * kGiB, 23 * kGiB}, {"second", 24 * kGiB, 20 * kGiB}}};
};

TEST_F(StrataMemory, VramIsLeftFree) {
  const std::string both = R"("--vram-reserve-mib", "2048", "--vram-reserve-later-mib", "512")";
  EXPECT_THAT(limits(both, "", "gpu:1,gpu:0").vram_gib, ElementsAre(18, 22.5));
  EXPECT_THAT(limits(R"("--vram-reserve-mib", "1024")", "", "gpu:0,gpu:1").vram_gib, ElementsAre(22, 19));

  const LoadOptions chosen = limits(R"("--vram-reserve-mib", "23296")", "", "auto");
  const Plan plan = plan_model(model_, machine_, chosen);
  EXPECT_EQ(plan.devices(), "gpu:0");
  EXPECT_LE(plan.stages[0].device_bytes, kGiB / 4);
  EXPECT_GT(plan_model(model_, machine_, limits("", "", "auto")).stages[0].device_bytes, kGiB / 4);
  EXPECT_THAT([&] { limits(R"("--vram-reserve-mib", "30000")", "", "gpu:0"); },
              ThrowsMessage<Error>(HasSubstr("gpu:0 has 23.0 GiB free")));
}

TEST_F(StrataMemory, ABusyCardIsNotLoaded) {
  EXPECT_NO_THROW(limits("", R"("min_free_vram_mib": 22000)", "gpu:0"));
  EXPECT_THAT([&] { limits("", R"("min_free_vram_mib": 22000)", "gpu:1"); },
              ThrowsMessage<Error>(HasSubstr("less than --min-free-vram-mib 22000")));
}

TEST_F(StrataMemory, TheTightestCapOnRamHolds) {
  EXPECT_EQ(limits(R"("--memory-limit-mib", "49152")", "", "cpu").ram_gib, 48);
  EXPECT_EQ(limits(R"("--memory-limit-mib", "49152", "--resident-budget-gib", "30")", "", "cpu").ram_gib, 30);
  EXPECT_EQ(limits(R"("--resident-budget-gib", "50")", R"("env": {"STRATA_MEMORY_LIMIT_MIB": "40960"})", "cpu").ram_gib,
            40);
  EXPECT_EQ(limits(R"("--memory-limit-mib", "49152", "--ram-keep-gib", "16")", "", "cpu").ram_gib, 44);
  EXPECT_EQ(limits("", R"("env": {"STRATA_RAM_KEEP_GIB": "6"})", "cpu").ram_gib, 54);
  EXPECT_EQ(limits(R"("--memory-limit-mib", "0", "--ram-keep-gib", "0")", "", "cpu").ram_gib, std::nullopt);
}

}  // namespace
}  // namespace varve::testing
