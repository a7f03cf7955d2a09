#include "server/generation_fields.h"

#include <algorithm>
#include <limits>

#include "server/sampling_ranges.h"
#include "text/numbers.h"

namespace varve {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();
constexpr std::int64_t kMaxExactInteger = std::int64_t{1} << 53;
constexpr std::size_t kMaxStopStrings = 64;
constexpr std::size_t kMaxStopBytes = 4096;
constexpr std::size_t kMaxBreakers = 64;
constexpr std::size_t kMaxBreakerBytes = 64;

int read_int(const Field& field, int least, int most) { return static_cast<int>(field.integer(least, most)); }

void read_setting(const Field& field, float& setting, double least, double most) {
  if (field) setting = static_cast<float>(field.number(least, most));
}

void read_logit_bias(const Field& field, const Tokenizer& tokenizer, std::vector<TokenBias>& biases) {
  for (const auto& [key, bias] : field.members()) {
    const std::optional<TokenId> token = number_within<TokenId>(key, 0, tokenizer.size() - 1);
    if (!token) {
      field.refuse(
          message("has the key \"{:.40}\", but its keys must be token ids from 0 to {}", key, tokenizer.size() - 1));
    }
    if (bias) biases.push_back({*token, static_cast<float>(bias.number(-kStrongestBias, kStrongestBias))});
  }
}

std::vector<std::string> read_breakers(const Field& field) {
  if (!field) return {"\n", ":", "\"", "*"};
  if (!field.is_list()) field.refuse("must be an array of strings");
  if (field.size() > kMaxBreakers) field.refuse(message("has {} strings; the limit is {}", field.size(), kMaxBreakers));
  std::vector<std::string> breakers;
  for (std::size_t i = 0; i < field.size(); ++i) {
    const std::string& text = breakers.emplace_back(field.at(i).text());
    if (text.empty() || text.size() > kMaxBreakerBytes) {
      field.at(i).refuse(message("has {} bytes, but must have 1 to {}", text.size(), kMaxBreakerBytes));
    }
  }
  return breakers;
}

/// A `dry_penalty_last_n` of -1 searches the whole text.
void read_dry_penalty(const Field& body, const Tokenizer& tokenizer, DryPenalty& dry) {
  read_setting(body["dry_multiplier"], dry.multiplier, 0, 100);
  read_setting(body["dry_base"], dry.base, 1, 100);
  if (const Field length = body["dry_allowed_length"]) dry.allowed_length = read_int(length, 0, kMaxInt);
  if (const Field last = body["dry_penalty_last_n"]; last && read_int(last, -1, kMaxInt) != -1) {
    dry.last_tokens = read_int(last, 0, kMaxInt);
  }
  dry.breakers = read_breakers(body["dry_sequence_breakers"]);
  dry.bytes_of = [&tokenizer](TokenId token) { return tokenizer.bytes(token); };
}

/// As in other local servers, a `top_k` of -1 keeps all tokens and a `seed` of -1 asks for a random one.
void read_sampling(const Field& body, const Tokenizer& tokenizer, Sampling& sampling) {
  for (const SamplingRange& range : kSamplingRanges) {
    read_setting(body[range.name].otherwise(body[range.other_name]), sampling.*range.value, range.least, range.most);
  }
  if (const Field top_k = body["top_k"]) sampling.top_k = std::max(read_int(top_k, -1, kMaxInt), 0);
  if (const Field seed = body["seed"]; seed && seed.bits() != ~std::uint64_t{0}) sampling.seed = seed.bits();
  read_logit_bias(body["logit_bias"], tokenizer, sampling.logit_bias);
  read_dry_penalty(body, tokenizer, sampling.dry);
}

/// Clients of other local servers send 0 or -1 for no limit.
int read_token_limit(const Field& limit) {
  const std::int64_t tokens = limit.integer(-1, kMaxExactInteger);
  return tokens > 0 && tokens < kMaxInt ? static_cast<int>(tokens) : kMaxInt;
}

const std::string& read_stop_string(const Field& stop) {
  const std::string& text = stop.text();
  if (text.size() > kMaxStopBytes) stop.refuse(message("has {} bytes; the limit is {}", text.size(), kMaxStopBytes));
  return text;
}

std::vector<std::string> read_stop_strings(const Field& stop) {
  if (stop.is_text()) return {read_stop_string(stop)};
  if (stop && !stop.is_list()) stop.refuse("must be a string or an array of strings");
  if (stop.size() > kMaxStopStrings)
    stop.refuse(message("has {} strings; the limit is {}", stop.size(), kMaxStopStrings));
  std::vector<std::string> strings;
  for (std::size_t i = 0; i < stop.size(); ++i) strings.push_back(read_stop_string(stop.at(i)));
  return strings;
}

/// Ignoring any of these would give a reply of another kind than was asked for.
void refuse_unsupported(const Field& body) {
  for (const char* name : {"n", "best_of"}) {
    const Field count = body[name];
    if (count && count.integer(1, kMaxInt) > 1) count.refuse("above 1 is not supported; send separate requests");
  }
  for (const char* name : {"grammar", "suffix"}) {
    if (!body[name].text_or("").empty()) body[name].refuse("is not supported");
  }
  for (const char* name : {"json_schema", "audio", "functions"}) {
    if (body[name]) body[name].refuse("is not supported");
  }
}

}  // namespace

void read_generation_fields(const Field& body, const Tokenizer& tokenizer, GenerationRequest& generation) {
  refuse_unsupported(body);
  if (const Field name = body["model"]) name.text();  // any name is served
  Request& request = generation.request;
  read_sampling(body, tokenizer, request.sampling);
  const Field limit = body["max_completion_tokens"].otherwise(body["max_output_tokens"]).otherwise(body["max_tokens"]);
  if (limit) request.max_tokens = read_token_limit(limit);
  if (body["ignore_eos"].flag_or(false)) request.end_tokens.clear();
  generation.decoding.stop_strings = read_stop_strings(body["stop"].otherwise(body["stop_sequences"]));
  generation.stream = body["stream"].flag_or(false);
}

}  // namespace varve
