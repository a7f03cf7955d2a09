#include "app/config/strata.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <numeric>
#include <sstream>
#include <utility>

#include "app/config/programs.h"
#include "app/config/reading.h"
#include "app/config/strata_file.h"
#include "base/error.h"
#include "engine/encoder_source.h"
#include "format/strata_pack.h"
#include "tiers/plan_options.h"

namespace varve::config {
namespace {

namespace fs = std::filesystem;
using enum Fate;
using Names = std::initializer_list<std::string_view>;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Flags are all text, but their numbers read better as numbers.
Json number_or_text(const std::string& text) {
  const Json number = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return number.is_number() ? number : Json(text);
}

class Translator {
 public:
  Translator(const Json& file, const Surroundings& surroundings)
      : surroundings_(surroundings), file_(file, settings_.report), folder_(surroundings.folder) {}

  Settings run() {
    settings_.values["version"] = kVersion;
    paths();
    drafter();
    vision();
    context();
    cards();
    memory();
    network();
    answers();
    lifecycle();
    tools();
    made_images();
    file_.report_the_rest();
    return std::move(settings_);
  }

 private:
  void paths() {
    if (const auto cwd = file_.take({"cwd"})) {
      if (const auto folder = existing_path(*cwd)) folder_ = *folder;
    }
    if (const auto model = file_.take({"--native"})) {
      set("model", path_of(*model), *model);
    } else if (!surroundings_.is_given("model")) {
      fail("its args name no GGUF file with --native, and Varve reads no pack; give the model on the command line");
    }
    if (const auto table = file_.take({"--ple-gguf"})) {
      const fs::path shard = path_of(*table), model = settings_.values.value("model", shard.string());
      const bool beside = is_there(model.parent_path() / shard.filename());
      report(beside ? kNeedless : kUnsupported, *table, beside ? "" : "every shard must be beside the first");
    }
    if (const auto profile = file_.take({"--expert-profile"})) {
      if (const auto path = existing_path(*profile)) set("expert_profile", *path, *profile);
    }
    if (const auto folders = file_.take({"lib_dirs"})) {
      for (const std::string& folder : texts_of(folders->value, folders->name)) {
        if (const auto path = existing_path({folders->name, folder})) lib_dirs_.push_back(*path);
      }
      if (!lib_dirs_.empty()) set("lib_dir", lib_dirs_, *folders);
    }
  }

  void drafter() {
    const auto drafting = file_.take({"drafting"}), flag = file_.take({"--draft"});
    const auto layer = file_.take({"--mtp"}), named = file_.take({"--draft-model", "--dflash"});
    std::optional<Entry> choice = drafting && drafting->text() != "auto" ? drafting : flag;
    if (!choice && named) choice = Entry{named->name, "dflash2"};
    const std::string kind = choice ? choice->text() : "mtp";
    const auto pass_over = [&](const std::optional<Entry>& entry) {
      if (entry) report(kOverridden, *entry, "by " + choice->name);
    };
    if (flag && flag->text() != kind) pass_over(flag);
    if (kind != "dflash2") pass_over(named);
    if (kind == "off" || kind == "none") {
      pass_over(layer);
      return set("draft", "none", *choice);
    }
    if (kind == "dflash2") {
      if (const auto path = named ? existing_path(*named) : installed_pack(*choice, layer)) {
        pass_over(layer);
        return set("draft", *path, named ? *named : *choice);
      }
    } else if (kind != "mtp") {
      report(kUnsupported, *choice, "the MTP layer drafts instead");
    }
    if (const auto path = layer ? existing_path(*layer) : std::nullopt) set("draft", *path, *layer);
  }

  /// Strata's data folder has the model in models/NAME, the layer in mtp/rt, and packs in dflash2.
  std::optional<std::string> installed_pack(const Entry& request, const std::optional<Entry>& layer) {
    std::vector<fs::path> folders{fs::path(settings_.values.value("model", "")).parent_path()};
    if (layer) folders.emplace_back(path_of(*layer));
    for (const fs::path& folder : folders) {
      const auto pack = folder.empty() ? std::nullopt : strata_pack_in((folder / "../../dflash2").lexically_normal());
      if (pack) return pack->string();
    }
    report(kMissing, request, "no pack is in the data folder's dflash2");
    return std::nullopt;
  }

  void vision() {
    const auto section = file_.take({"vision"});
    if (!section) return;
    if (section->value.is_boolean()) return set("mmproj", section->value == true ? "auto" : "none", *section);
    if (!section->value.is_object()) fail("vision must be an object, not {}", section->value.type_name());
    for (const auto& [key, value] : section->value.items()) {
      if (!value.is_null()) vision_setting(key, {"vision." + key, value});
    }
  }

  void vision_setting(const std::string& key, const Entry& entry) {
    if (key == "mmproj") {
      if (const auto path = existing_path(entry)) set("mmproj", *path, entry);
    } else if (key == "min_tokens") {
      if (entry.number() > 0) set("min_image_tokens", entry.value, entry);
    } else if (key == "max_tokens") {
      if (entry.number() > kUsualMostImageTokens) return set("max_image_tokens", entry.value, entry);
      report(kNeedless, entry, message("an image may have {} tokens", kUsualMostImageTokens));
    } else if (key == "exe" || key == "model" || key.starts_with("elastic")) {
      report(kNeedless, entry);
    } else {
      report(key == "gpu" || key == "cuda_device" || key == "threads" ? kPlanned : kUnknown, entry);
    }
  }

  void context() {
    copy_number("context", {"--max-context"});
    copy_number("parallel", {"parallel", "--batch", "--slots"});
    if (const auto kv = file_.take({"--kv"})) {
      const bool coarser = kv->text() == "q4_0" || kv->text() == "k8v4";
      if (coarser) report(kUnsupported, *kv, "int8 is used, as nothing coarser is");
      set("kv", coarser ? "int8" : kv->text() == "fp16" ? "f16" : kv->text(), *kv);
    }
    const auto scaling = file_.take({"--rope-scaling"});
    if (!scaling || scaling->text() == "none") return;
    const auto factor = scaling->text() == "yarn" ? file_.take({"--rope-scale", "--rope-freq-scale"}) : std::nullopt;
    if (!factor) return report(kUnsupported, *scaling, "only yarn with a --rope-scale is");
    if (factor->number() <= 0) fail("{} must be above 0", factor->name);
    set("yarn", factor->name == "--rope-scale" ? factor->number() : 1 / factor->number(), *factor);
  }

  void cards() {
    const auto backend = file_.take({"backend"}), cards = file_.take({"gpu"});
    auto split = file_.take({"layer_split", "--layer-split"});
    if (split && split->value == "auto") split.reset();
    vendor_ = backend ? backend->text() : "cuda";
    if (backend && (!cards || (vendor_ != "cuda" && vendor_ != "hip"))) report(kPlanned, *backend);

    const bool overridden = surroundings_.is_given("device");
    const bool named = cards && cards->value != "auto" && !overridden;
    std::vector<std::string> devices;
    if (named) {
      for (const int card : cards_numbered(cards->integers(), vendor_)) devices.push_back(message("gpu:{}", card));
    }
    if (!devices.empty()) {
      set("device", joined(devices, ","), *cards);
      if (split) divide(*split, devices.size());
      return;
    }
    if (cards) report(overridden ? kOverridden : kPlanned, *cards, named ? "no such card was found" : "");
    if (split) report(overridden ? kOverridden : kPlanned, *split);
  }

  /// Strata counts one vendor's cards, and NVIDIA's in the order of the bus. Empty unless all are there.
  std::vector<int> cards_numbered(const std::vector<int>& numbers, const std::string& vendor) const {
    const std::vector<gpu::CardInfo> all = surroundings_.cards(lib_dirs_);
    std::vector<int> theirs(all.size());
    std::iota(theirs.begin(), theirs.end(), 0);
    std::erase_if(theirs,
                  [&](int card) { return vendor != (all[card].architecture.starts_with("gfx") ? "hip" : "cuda"); });
    if (vendor == "cuda") std::ranges::sort(theirs, {}, [&](int card) { return all[card].pci_address; });
    std::vector<int> ours;
    for (const int number : numbers) {
      if (number < 0 || number >= std::ssize(theirs)) return {};
      ours.push_back(theirs[number]);
    }
    return ours;
  }

  /// Strata names the first layer of each later card, and Varve how many each takes.
  void divide(const Entry& split, std::size_t cards) {
    if (surroundings_.is_given("model")) return report(kOverridden, split);
    std::vector<int> ends = split.integers();
    ends.push_back(surroundings_.layers(settings_.values["model"]));
    if (ends.size() != cards || ends.front() < 1 ||
        std::ranges::adjacent_find(ends, std::greater_equal()) != ends.end()) {
      return report(kPlanned, split, message("it does not divide {} layers among {} cards", ends.back(), cards));
    }
    std::adjacent_difference(ends.begin(), ends.end(), ends.begin());
    set("split", ends, split);
  }

  void memory() {
    const auto first = file_.take({"--vram-reserve-mib"}), later = file_.take({"--vram-reserve-later-mib"});
    const Json on_first = first ? number_or_text(first->text()) : Json(0);
    if (later) {
      set("vram_reserve_mib", {on_first, number_or_text(later->text())}, first ? *first : *later);
    } else if (first) {
      set("vram_reserve_mib", on_first, *first);
    }
    copy_number("ram_reserve_gib", {"--ram-keep-gib", "env.STRATA_RAM_KEEP_GIB"});
    cap_ram({"--memory-limit-mib", "env.STRATA_MEMORY_LIMIT_MIB"}, 1.0 / 1024);
    cap_ram({"--resident-budget-gib"}, 1);
  }

  void cap_ram(Names names, double gib_each) {
    const auto cap = file_.take(names);
    if (!cap || cap->number() == 0) return;
    const double gib = cap->number() * gib_each;
    if (gib <= settings_.values.value("ram_gib", gib)) set("ram_gib", gib, *cap);
  }

  void network() {
    copy("host", {"host"});
    if (const auto port = file_.take({"port"})) set("port", port->value, *port);
    if (const auto keys = file_.take({"api_key"})) set("api_key", keys->value, *keys);
    copy("allowed_hosts", {"allowed_hosts"});
    copy("cors_origins", {"cors_origins"});
    copy("trusted_origins", {"trusted_origins"});
    copy_variable("api_key", "STRATA_API_KEY");
    copy_variable("allowed_hosts", "STRATA_ALLOWED_HOSTS");

    const auto named = file_.take({"api_keys"});
    if (!named || named->is_blank()) return;
    if (settings_.values.value("api_key", Json()).empty() && !surroundings_.is_given("api_key")) {
      fail("api_keys is not supported, and without it the server would be open; give the keys with --api-key");
    }
    report(kUnsupported, *named, "only api_key's are let in");
  }

  void answers() {
    copy("name", {"model_name"});
    copy("alias", {"aliases"});
    copy("reasoning_effort", {"reasoning_effort", "--reasoning-effort"});
    copy_number("reasoning_budget", {"reasoning_budget_tokens"});
    copy_number("skip_misses_after", {"env.STRATA_ROUTE_TAIL_SKIP"});
    copy_sampling("temperature", {"sampling.temperature", "sampling.temp"});
    copy_sampling("top_p", {"sampling.top_p", "sampling.top-p"});
    copy_sampling("top_k", {"sampling.top_k", "sampling.top-k"});
    copy_sampling("min_p", {"sampling.min_p", "sampling.min-p"});
    copy_sampling("presence_penalty", {"sampling.presence_penalty", "sampling.presence-penalty"});
    copy_sampling("frequency_penalty", {"sampling.frequency_penalty", "sampling.frequency-penalty"});
    copy_sampling("repetition_penalty",
                  {"sampling.repetition_penalty", "sampling.repeat_penalty", "sampling.repeat-penalty"});
  }

  void lifecycle() {
    copy("lazy_load", {"lazy_load"});
    copy_number("idle_unload", {"idle_unload_s"});
    copy_number("min_free_vram_mib", {"min_free_vram_mib"});
    copy_path("slot_save_path", {"slot_save_path"});
    copy_path("log", {"log"});
    if (const auto hook = file_.take({"before_load"}); hook && !hook->is_blank()) before_load(*hook);
  }

  void before_load(const Entry& hook) {
    std::vector<std::string> words = texts_of(hook.value, hook.name);
    if (hook.value.is_string()) {
      if (words[0].find_first_of("\"'`$%&|;<>()*?~\n") != std::string::npos) {
        return report(kUnsupported, hook, "it needs a shell; write it as a list");
      }
      std::istringstream line(words[0]);
      words.assign(std::istream_iterator<std::string>(line), {});
    }
    Json own = {
        {"command", words[0]}, {"args", std::vector(words.begin() + 1, words.end())}, {"cwd", folder_.string()}};
    if (const auto timeout = file_.take({"before_load_timeout_s"})) own["timeout_s"] = timeout->number();
    if (const auto strict = file_.take({"before_load_strict"})) own["strict"] = strict->value;
    if (const auto ignore = file_.take({"before_load_ignore_failure"})) {
      own["strict"] = !Field(&ignore->value, ignore->name).flag_or(true) && own.value("strict", Json()) != false;
    }
    set("before_load", own, hook);
  }

  void tools() {
    if (const auto limits = file_.take({"mcp"})) set("mcp", known_part(*limits, kMcpKeys), *limits);
    for (const char* key : {"mcp_servers", "mcpServers"}) {
      const auto servers = file_.take({key});
      if (!servers) continue;
      if (!servers->value.is_object()) fail("{} must be an object, not {}", key, servers->value.type_name());
      for (const auto& [name, value] : servers->value.items()) {
        const Entry entry{message("{}.{}", key, name), value};
        Json server = known_part(entry, kServerKeys);
        if (server.contains("command")) {
          const std::string cwd = Field(&server, entry.name)["cwd"].text_or("");
          server["cwd"] = cwd.empty() ? folder_.string() : path_from(folder_, cwd, entry.name + ".cwd");
        }
        settings_.values[key][name] = std::move(server);
      }
    }
  }

  void made_images() {
    auto entry = file_.take({"images"});
    if (!entry) return;
    if (entry->value == false) return report(kNeedless, *entry);
    if (!entry->value.is_object()) fail("images must be an object, not {}", entry->value.type_name());
    const Json theirs = entry->value;
    const Field images(&theirs, "images");
    for (const char* key : {"exe", "backend", "gpu"}) entry->value.erase(key);
    Json own = known_part(*entry, kImagesKeys);
    own["command"] = images["exe"].text();
    own["cwd"] = folder_.string();
    for (const char* key : {"diffusion_model", "vae", "llm", "out_dir"}) {
      if (images[key]) own[key] = path_of({message("images.{}", key), theirs[key]});
    }
    if (images["lib_dirs"]) {
      own["lib_dirs"] = texts_of(theirs["lib_dirs"], "images.lib_dirs");
      for (Json& folder : own["lib_dirs"]) folder = path_of({"images.lib_dirs", folder});
    }
    if (images["gpu_policy"].text_or("") == "shrink") {
      settings_.report.add(kUnsupported, "images.gpu_policy", "shrinking would load the model twice, so it is auto");
      own["gpu_policy"] = "auto";
    }
    card_for_images(images, own);
    set("images", own, *entry);
  }

  /// The program is shown only that card, unless its `env` says otherwise.
  void card_for_images(const Field& images, Json& own) {
    const std::string vendor = images["backend"].text_or(vendor_);
    if (vendor == "cpu") own["gpu_policy"] = "keep";
    if (!images["gpu"]) return;
    const int number = static_cast<int>(images["gpu"].integer(0, kMostCards - 1));
    const std::vector<int> cards = cards_numbered({number}, vendor);
    if (cards.empty()) return settings_.report.add(kUnsupported, "images.gpu", "no such card was found");
    own["gpu"] = cards.front();
    images["env"].members();  // refuses anything but an object
    Json& variables = own["env"];
    if (vendor == "cuda") variables.emplace("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    variables.emplace(vendor == "cuda" ? "CUDA_VISIBLE_DEVICES" : "HIP_VISIBLE_DEVICES", std::to_string(number));
  }

  Json known_part(const Entry& entry, const std::vector<std::string>& known) {
    if (!entry.value.is_object()) return entry.value;
    Json part = Json::object();
    for (const auto& [key, value] : entry.value.items()) {
      if (std::ranges::count(known, key) > 0) {
        part[key] = value;
      } else {
        settings_.report.add(kUnknown, entry.name + "." + key);
      }
    }
    return part;
  }

  void set(const std::string& key, Json value, const Entry& origin) {
    settings_.values[key] = std::move(value);
    settings_.origins[key] = origin.name;
  }

  void report(Fate fate, const Entry& entry, const std::string& note = "") {
    settings_.report.add(fate, entry.name, note);
  }

  void copy(const std::string& key, Names names) {
    if (const auto entry = file_.take(names); entry && !entry->is_blank()) set(key, entry->value, *entry);
  }

  /// To Strata, 0 is off.
  void copy_number(const std::string& key, Names names) {
    const auto entry = file_.take(names);
    if (!entry) return;
    if (Json number = number_or_text(entry->text()); number != 0) set(key, std::move(number), *entry);
  }

  void copy_path(const std::string& key, Names names) {
    if (const auto entry = file_.take(names); entry && !entry->is_blank()) set(key, path_of(*entry), *entry);
  }

  void copy_sampling(const std::string& key, Names names) {
    if (const auto entry = file_.take(names)) settings_.values["sampling"][key] = entry->value;
  }

  /// Strata's server reads these from its own environment.
  void copy_variable(const std::string& key, const char* variable) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') return;
    if (settings_.values.contains(key)) settings_.report.add(kOverridden, key, message("by {}", variable));
    set(key, value, {variable, value});
  }

  std::string path_of(const Entry& entry) const {
    if (entry.text().empty()) fail("{} must not be empty", entry.name);
    return path_from(folder_, entry.text(), entry.name);
  }

  /// For what Varve can do without.
  std::optional<std::string> existing_path(const Entry& entry) {
    std::string path = path_of(entry);
    if (is_there(path)) return path;
    report(kMissing, entry);
    return std::nullopt;
  }

  const Surroundings& surroundings_;
  Settings settings_;
  StrataFile file_;
  fs::path folder_;  // where relative paths start
  std::vector<std::string> lib_dirs_;
  std::string vendor_;
};

}  // namespace

bool is_from_strata(const Json& file) { return file.contains("args") || file.contains("exe"); }

Settings translate(const Json& file, const Surroundings& surroundings) { return Translator(file, surroundings).run(); }

}  // namespace varve::config
