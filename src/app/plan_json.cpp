#include "app/plan_json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "platform/file.h"

namespace varve {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr std::uint64_t kMostFileBytes = 1 << 20;
constexpr std::uint64_t kMostCores = 1 << 16;
constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 56;

Json describe(const Machine& machine) {
  Json cards = Json::array();
  for (const Card& card : machine.cards) {
    cards.push_back({{"name", card.name},
                     {"total_bytes", card.total_bytes},
                     {"free_bytes", card.free_bytes},
                     {"link_bytes_per_second", card.link_bytes},
                     {"matrix_operations_per_second", card.matrix_operations},
                     {"fault", card.fault}});
  }
  return {{"cpu", machine.cpu},
          {"cores", machine.cores},
          {"performance_cores", machine.performance_cores},
          {"avx2", machine.avx2},
          {"ram_bytes", machine.ram_bytes},
          {"available_ram_bytes", machine.available_ram_bytes},
          {"cards", cards},
          {"no_card_reason", machine.no_card_reason}};
}

Json describe(const Plan& plan) {
  Json choices = Json::array();
  for (const Choice& choice : plan.choices) {
    choices.push_back({{"subject", choice.subject}, {"value", choice.value}, {"reason", choice.reason}});
  }
  return {{"device", plan.devices()},
          {"threads", plan.threads},
          {"device_bytes", plan.total(&StagePlan::device_bytes)},
          {"context", plan.context},
          {"kv", plan.int8_kv ? "int8" : "f16"},
          {"parallel", plan.parallel},
          {"chunk_rows", plan.chunk_rows},
          {"checkpoints", plan.checkpoints},
          {"prompt_cache_ram_bytes", plan.prefix_cache.ram_bytes},
          {"choices", choices},
          {"warnings", plan.warnings}};
}

std::uint64_t number(const Json& object, const char* key, std::uint64_t least, std::uint64_t most) {
  const Json& value = object.at(key);
  if (!value.is_number_unsigned() || value < least || value > most) {
    fail("\"{}\" must be a whole number from {} to {}", key, least, most);
  }
  return value;
}

Machine parse_machine(const Json& document) {
  if (document.at("version") != kVersion) fail("only \"version\": {} is understood", kVersion);
  const Json& from = document.at("machine");
  Machine machine{.cpu = from.value("cpu", "a processor"),
                  .cores = static_cast<int>(number(from, "cores", 1, kMostCores)),
                  .avx2 = from.value("avx2", true),
                  .ram_bytes = number(from, "ram_bytes", 1, kMostBytes),
                  .no_card_reason = from.value("no_card_reason", "the machine file lists none")};
  machine.performance_cores = from.contains("performance_cores")
                                  ? static_cast<int>(number(from, "performance_cores", 0, machine.cores))
                                  : machine.cores;
  machine.available_ram_bytes = number(from, "available_ram_bytes", 0, machine.ram_bytes);
  if (!from.contains("cards")) return machine;
  for (const Json& card : from.at("cards").get_ref<const Json::array_t&>()) {
    const std::uint64_t total_bytes = number(card, "total_bytes", 0, kMostBytes);
    machine.cards.push_back({.name = card.value("name", "a card"),
                             .total_bytes = total_bytes,
                             .free_bytes = number(card, "free_bytes", 0, total_bytes),
                             .fault = card.value("fault", "")});
    const auto read_rate = [&](const char* key, std::uint64_t& rate) {
      if (card.contains(key)) rate = number(card, key, 1, kMostBytes);
    };
    read_rate("link_bytes_per_second", machine.cards.back().link_bytes);
    read_rate("matrix_operations_per_second", machine.cards.back().matrix_operations);
  }
  return machine;
}

}  // namespace

std::string plan_json(const Machine& machine, const Plan& plan) {
  const Json document{{"version", kVersion}, {"machine", describe(machine)}, {"plan", describe(plan)}};
  return document.dump(2, ' ', false, Json::error_handler_t::replace);
}

Machine read_machine_file(const std::filesystem::path& path) {
  if (File(path).size() > kMostFileBytes) fail("{} is too large to be a machine file", path.string());
  const std::string text = read_file(path);
  try {
    return parse_machine(Json::parse(text));
  } catch (const std::exception& error) {
    fail("{} is not a machine file: {}. `varve plan --json` writes one", path.string(), error.what());
  }
}

}  // namespace varve
