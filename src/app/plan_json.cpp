#include "app/plan_json.h"

#include <cmath>

#include "app/config/reading.h"
#include "base/error.h"

namespace varve {
namespace {

constexpr int kVersion = 1;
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
                     {"memory_bytes_per_second", card.memory_bytes},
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
  Json stages = Json::array();
  for (const StagePlan& stage : plan.stages) {
    stages.push_back({{"device", stage.card ? message("gpu:{}", *stage.card) : "cpu"},
                      {"layers", stage.end_layer - stage.first_layer},
                      {"device_bytes", stage.device_bytes},
                      {"expert_ram_bytes", stage.expert_ram_bytes}});
  }
  return {{"device", plan.devices()},
          {"stages", stages},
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

const Json& member(const Json& object, const char* key) {
  if (!object.contains(key)) fail("\"{}\" is missing", key);
  return object[key];
}

std::uint64_t number(const Json& object, const char* key, std::uint64_t least, std::uint64_t most) {
  const Json& value = member(object, key);
  const bool whole = value.is_number() && std::floor(value.get<double>()) == value.get<double>();  // 24e9 is
  if (!whole || value.get<double>() < static_cast<double>(least) || value.get<double>() > static_cast<double>(most)) {
    fail("\"{}\" must be a whole number from {} to {}", key, least, most);
  }
  return value;
}

/// For a key that may be left out.
template <class Value>
Value value_or(const Json& object, const char* key, const Value& absent) {
  const Json usual = absent;
  if (object.contains(key) && object[key].type() != usual.type()) fail("\"{}\" must be a {}", key, usual.type_name());
  return object.value(key, absent);
}

/// A misspelt key would otherwise leave its default in force.
void check_keys(const Json& object, const Json& known) {
  if (!object.is_object()) fail("the machine and each card must be an object, between {{ and }}");
  for (const auto& [key, value] : object.items()) {
    if (!known.contains(key)) fail("there is no such key as \"{}\"", key);
  }
}

Machine parse_machine(const Json& document) {
  if (member(document, "version") != kVersion) fail("only \"version\": {} is understood", kVersion);
  const Json& from = member(document, "machine");
  const Json known = describe(Machine{.cards = {Card{}}});
  check_keys(from, known);
  Machine machine{.cpu = value_or<std::string>(from, "cpu", "a processor"),
                  .cores = static_cast<int>(number(from, "cores", 1, kMostCores)),
                  .avx2 = value_or(from, "avx2", true),
                  .ram_bytes = number(from, "ram_bytes", 1, kMostBytes),
                  .no_card_reason = value_or<std::string>(from, "no_card_reason", "the machine file lists none")};
  machine.performance_cores = from.contains("performance_cores")
                                  ? static_cast<int>(number(from, "performance_cores", 0, machine.cores))
                                  : machine.cores;
  machine.available_ram_bytes = number(from, "available_ram_bytes", 0, machine.ram_bytes);
  if (!from.contains("cards")) return machine;
  const Json& cards = from["cards"];
  if (!cards.is_array() || cards.size() > kMostCards) fail("\"cards\" must be a list of at most {}", kMostCards);
  for (const Json& card : cards) {
    check_keys(card, known["cards"][0]);
    const std::uint64_t total_bytes = number(card, "total_bytes", 0, kMostBytes);
    machine.cards.push_back({.name = value_or<std::string>(card, "name", "a card"),
                             .total_bytes = total_bytes,
                             .free_bytes = number(card, "free_bytes", 0, total_bytes),
                             .fault = value_or<std::string>(card, "fault", "")});
    const auto read_rate = [&](const char* key, std::uint64_t& rate) {
      if (card.contains(key)) rate = number(card, key, 1, kMostBytes);
    };
    read_rate("link_bytes_per_second", machine.cards.back().link_bytes);
    read_rate("matrix_operations_per_second", machine.cards.back().matrix_operations);
    read_rate("memory_bytes_per_second", machine.cards.back().memory_bytes);
  }
  return machine;
}

}  // namespace

std::string plan_json(const Machine& machine, const Plan& plan) {
  const Json document{{"version", kVersion}, {"machine", describe(machine)}, {"plan", describe(plan)}};
  return document.dump(2, ' ', false, Json::error_handler_t::replace);
}

Machine read_machine_file(const std::filesystem::path& path) {
  const std::string text = config::read_text(path);
  try {
    return parse_machine(config::parse(text).json);
  } catch (const Error& error) {
    fail("{} is not a machine file: {}. `varve plan --json` writes one", path.string(), error.what());
  }
}

}  // namespace varve
