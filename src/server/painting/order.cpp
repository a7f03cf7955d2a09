#include "server/painting/order.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "engine/sampling_defaults.h"
#include "text/numbers.h"
#include "text/utf8.h"

namespace varve::painting {
namespace {

constexpr std::size_t kLongestPrompt = 16'000;  // characters
constexpr int kShortestSide = 256, kSideStep = 32;
constexpr int kMostSteps = 100;
constexpr std::int64_t kLargestSeed = std::numeric_limits<std::uint32_t>::max();

/// A space keeps these from loading a file, setting options or becoming the text encoder's control tokens.
std::string defused(std::string prompt) {
  for (std::size_t at = prompt.find('<'); at != prompt.npos; at = prompt.find('<', at + 1)) {
    const std::string_view rest = std::string_view(prompt).substr(at + 1);
    if (rest.starts_with("lora:") || rest.starts_with("sd_cpp_") || rest.starts_with('|')) prompt.insert(at + 1, " ");
  }
  return prompt.starts_with('-') ? " " + prompt : prompt;
}

std::string read_prompt(const Field& field) {
  const std::string& text = field.text();
  const auto starts_character = [](unsigned char byte) { return byte >> 6 != 2; };
  const auto length = static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
  if (length > kLongestPrompt) field.refuse(message("has {} characters; the limit is {}", length, kLongestPrompt));
  if (trim(text).empty()) field.refuse("must not be empty");
  if (text.find('\0') != text.npos) field.refuse("must not hold a null character");
  return defused(text);
}

void read_size(const Field& field, int longest, Order& order) {
  const std::string text = field.text_or("auto");
  if (text == "auto") {
    order.width = order.height = std::min(order.width, longest / kSideStep * kSideStep);
    return;
  }
  const auto side_in = [&](std::string_view digits) {
    const std::optional<int> side = number_within(digits, kShortestSide, longest);
    if (side && *side % kSideStep == 0) return *side;
    field.refuse(message("must be like 1024x768, with sides that are multiples of {} from {} to {}", kSideStep,
                         kShortestSide, longest));
  };
  const std::size_t cross = text.find('x');
  order.width = side_in(text.substr(0, cross));
  order.height = side_in(cross == text.npos ? "" : text.substr(cross + 1));
}

}  // namespace

Order read_order(const Field& body, const Options& options) {
  Order order{.prompt = read_prompt(body["prompt"])};
  read_size(body["size"], options.longest_side, order);
  if (const Field count = body["n"]) order.count = static_cast<int>(count.integer(1, options.most_images));
  if (const Field steps = body["steps"]) order.steps = static_cast<int>(steps.integer(1, kMostSteps));
  order.seed = body["seed"] ? body["seed"].integer(-1, kLargestSeed) : -1;
  if (order.seed < 0) order.seed = static_cast<std::int64_t>(random_seed() % kLargestSeed);

  const std::string format = body["response_format"].text_or("b64_json");
  if (format != "b64_json" && format != "url") body["response_format"].refuse("must be b64_json or url");
  order.as_links = format == "url";
  if (body["stream"].flag_or(false)) body["stream"].refuse("is not supported for images");
  return order;
}

}  // namespace varve::painting
