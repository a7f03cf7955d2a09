#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/inventory.h"
#include "server/json_field.h"
#include "server/operator_routes.h"
#include "server/readings.h"

namespace varve {
namespace {

char letter_of(MappedExpert::Tier tier) {
  return tier == MappedExpert::Tier::kCard ? 'c' : tier == MappedExpert::Tier::kRam ? 'r' : 'd';
}

/// Scores span many orders of magnitude, so each digit below 9 is four times as cold. 0 is for the unused.
char digit_of(float heat, float hottest) {
  if (heat <= 0) return '0';
  const double steps = std::log2(static_cast<double>(hottest) / heat) / 2;
  return static_cast<char>('9' - static_cast<int>(std::min(steps, 8.0)));
}

}  // namespace

HttpResponse show_plan(const HttpRequest& /*request*/, const Deployment& served) {
  const Plan plan = inventory_of(served.model)->plan.value_or(Plan());
  Json choices = Json::array();
  for (const Choice& choice : plan.choices) {
    choices.push_back({{"subject", choice.subject}, {"value", choice.value}, {"reason", choice.reason}});
  }
  return {.json = to_text({{"choices", choices}, {"warnings", plan.warnings}})};
}

HttpResponse show_expert_map(const HttpRequest& /*request*/, const Deployment& served) {
  const std::shared_ptr<const Inventory> inventory = inventory_of(served.model);
  float hottest = 0;
  for (const auto& layer : inventory->experts) {
    for (const MappedExpert& expert : layer) hottest = std::max(hottest, expert.heat.value_or(0));
  }
  Json layers = Json::array();
  for (const auto& layer : inventory->experts) {
    std::string tiers, heat;
    for (const MappedExpert& expert : layer) {
      tiers += letter_of(expert.tier);
      heat += digit_of(expert.heat.value_or(0), hottest);
    }
    layers.push_back({{"tiers", tiers}, {"heat", heat}});
  }
  return {.json = to_text({{"layers", layers}})};
}

HttpResponse list_conversations(const HttpRequest& /*request*/, const Deployment& served) {
  const std::shared_ptr<const Inventory> inventory = inventory_of(served.model);
  Json list = Json::array();
  for (const CachedConversation& each : inventory->conversations) {
    list.push_back({{"tokens", each.tokens}, {"shared_tokens", each.shared_tokens}, {"checkpoints", each.checkpoints}});
  }
  return {.json = to_text({{"conversations", list}})};
}

}  // namespace varve
