#include "app/bench/remote/remote_server.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "app/hub/http.h"
#include "app/server_address.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "text/utf8.h"

namespace varve::bench {
namespace {

using nlohmann::json;

constexpr std::size_t kMostBytes = 256 << 20;  // of an answer

/// Servers differ in what they leave out, and in what they make null.
const json& field(const json& value, const char* path) {
  static const json absent;
  const json::json_pointer pointer(path);
  return value.contains(pointer) ? value.at(pointer) : absent;
}

std::string text_at(const json& value, const char* path) {
  const json& found = field(value, path);
  return found.is_string() ? found.get<std::string>() : "";
}

double number_at(const json& value, const char* path) {
  const json& found = field(value, path);
  return found.is_number() ? found.get<double>() : 0;
}

std::optional<int> count_at(const json& value, std::initializer_list<const char*> paths) {
  for (const char* path : paths) {
    const json& found = field(value, path);
    if (found.is_number_unsigned() && found <= INT32_MAX) return found.get<int>();
  }
  return std::nullopt;
}

std::string reason_in(std::string_view body) {
  constexpr std::size_t kMostQuoted = 300;
  const std::string reason = text_at(json::parse(body, nullptr, false), "/error/message");
  return valid_utf8(trim(reason.empty() ? body : reason).substr(0, kMostQuoted));
}

[[noreturn]] void refused(const std::string& path, int status, std::string_view body) {
  if (status == 401) fail("the server wants another key; give it with --api-key");
  fail("{} answered {}: {}", path, status, reason_in(body));
}

struct Page {
  int status = 0;
  std::string body;

  json parsed() const { return status == 200 ? json::parse(body, nullptr, false) : json(); }
};

Page get(const Wire& wire, const std::string& path) {
  Page page;
  page.status = wire.call(path, "", [&](std::string_view bytes) {
    if (page.body.append(bytes).size() > kMostBytes) fail("{} is longer than {}", path, byte_count(kMostBytes));
  });
  return page;
}

/// From Varve's and Strata's /v1/status.
std::string hardware_in(const json& status) {
  constexpr double kLeastBytes = 1 << 28;  // a smaller figure is in some other unit
  std::string text = text_at(status, "/machine/gpu/name");
  const auto add = [&](const char* path, std::string_view what) {
    const double bytes = number_at(status, path);
    if (bytes < kLeastBytes) return;
    text += message("{}{} {}", text.empty() ? "" : ", ", byte_count(static_cast<std::uint64_t>(bytes)), what);
  };
  add("/machine/gpu/planned", "of it in use");
  add("/machine/ram/total", "of RAM");
  return text;
}

/// Reads server-sent events as they arrive.
class Stream {
 public:
  explicit Stream(const Wire& wire) : wire_(wire), began_(wire.now()) {}

  void receive(std::string_view bytes) {
    const std::size_t searched = body_.size();
    if (body_.append(bytes).size() > kMostBytes) fail("the answer is longer than {}", byte_count(kMostBytes));
    for (std::size_t end = body_.find('\n', searched); end != body_.npos; end = body_.find('\n', end + 1)) {
      const std::string_view line = std::string_view(body_).substr(read_, end - read_);
      if (line.starts_with("data:")) take(line.substr(line.find(':') + 1));
      read_ = end + 1;
    }
  }

  const std::string& body() const { return body_; }

  Answer finish() {
    if (!finished_) fail("the answer was not a stream of events, or it broke off");
    if (answer_.prompt_tokens == 0)
      fail("the server does not count tokens; it must honour stream_options.include_usage");
    if (!begun_) answer_.first_token = answer_.last_token = wire_.now() - began_;
    return answer_;
  }

 private:
  void take(std::string_view event) {
    const json chunk = json::parse(event, nullptr, false);
    if (!field(chunk, "/error").is_null()) fail("the server gave up: {}", reason_in(event));
    const json& delta = field(chunk, "/choices/0/delta");
    const std::string text = text_at(delta, "/content");
    // Roles and keep-alives come before any token.
    if (!(text + text_at(delta, "/reasoning_content") + text_at(delta, "/reasoning")).empty()) {
      answer_.last_token = wire_.now() - began_;
      if (!std::exchange(begun_, true)) answer_.first_token = answer_.last_token;
    }
    answer_.text += text;
    if (const std::string reason = text_at(chunk, "/choices/0/finish_reason"); !reason.empty()) {
      finished_ = true;
      answer_.cut_short = reason == "length";
    }
    answer_.prompt_tokens = count_at(chunk, {"/usage/prompt_tokens"}).value_or(answer_.prompt_tokens);
    answer_.reply_tokens = count_at(chunk, {"/usage/completion_tokens"}).value_or(answer_.reply_tokens);
    if (const auto cached = count_at(chunk, {"/usage/prompt_tokens_details/cached_tokens", "/timings/cache_n"})) {
      answer_.cached_tokens = cached;
    }
    if (chunk.contains("timings")) {
      answer_.own_rates = {number_at(chunk, "/timings/prompt_per_second"),
                           number_at(chunk, "/timings/predicted_per_second")};
    }
  }

  const Wire& wire_;
  const double began_;
  std::string body_;
  std::size_t read_ = 0;
  bool begun_ = false;
  bool finished_ = false;
  Answer answer_;
};

}  // namespace

Wire http_wire(const std::string& root, const std::string& key) {
  check_key(key);
  const hub::Settings hasty{.token = key, .certificates = hub::trusted_certificates()};
  hub::Settings patient = hasty;
  patient.longest_silence = std::chrono::hours(2);  // not every server speaks while it reads a long prompt
  const auto call = [=](const std::string& path, const std::string& body, const hub::Receiver& receive) {
    try {
      return hub::http_call(body.empty() ? hasty : patient, root + path, body, receive);
    } catch (const hub::Interruption& cause) {
      fail("{}; check that a server is running there, or name its address with --url", cause.what());
    }
  };
  return {call, [began = std::chrono::steady_clock::now()] { return seconds_since(began); }};
}

Rates Answer::rates() const {
  return {.prompt = first_token > 0 ? (prompt_tokens - cached_tokens.value_or(0)) / first_token : 0,
          .decode = last_token > first_token ? (reply_tokens - 1) / (last_token - first_token) : 0};
}

RemoteServer::RemoteServer(Wire wire, const std::string& model) : wire_(std::move(wire)), facts_{.model = model} {
  const Page listing = get(wire_, "/v1/models");
  if (listing.status != 200 && (listing.status != 404 || model.empty())) {
    refused("/v1/models", listing.status, listing.body);
  }
  const json models = listing.parsed();
  if (model.empty()) facts_.model = text_at(models, "/data/0/id");
  if (facts_.model.empty()) fail("the server lists no model; check --url, or give the model's name");
  for (const json& entry : field(models, "/data")) {
    if (text_at(entry, "/id") != facts_.model && field(models, "/data").size() > 1) continue;
    facts_.context = count_at(entry, {"/max_model_len", "/context_length", "/max_context_length", "/meta/n_ctx"});
    facts_.software = text_at(entry, "/owned_by");
  }
  if (!facts_.context) facts_.context = count_at(get(wire_, "/props").parsed(), {"/default_generation_settings/n_ctx"});
  facts_.hardware = hardware_in(get(wire_, "/v1/status").parsed());
}

Answer RemoteServer::ask(const std::vector<Message>& messages, int most_tokens, Ending ending) {
  json request = {{"model", facts_.model}, {"max_tokens", most_tokens},
                  {"temperature", 0},      {"presence_penalty", 0},
                  {"stream", true},        {"stream_options", {{"include_usage", true}}}};
  for (const auto& [role, content] : messages) request["messages"].push_back({{"role", role}, {"content", content}});
  if (takes_extensions_.value_or(true)) {
    request["chat_template_kwargs"] = {{"enable_thinking", false}};
    request["ignore_eos"] = ending == Ending::kAtLimit;
  }
  const std::string path = "/v1/chat/completions";
  const std::string body = request.dump(-1, ' ', false, json::error_handler_t::replace);

  Stream stream(wire_);
  const int status = wire_.call(path, body, [&](std::string_view bytes) { stream.receive(bytes); });
  if ((status == 400 || status == 422) && !takes_extensions_) {
    takes_extensions_ = false;
    Answer answer = ask(messages, most_tokens, ending);
    log_warning("the server takes only OpenAI's fields, so its model may think, and may end a reply early");
    return answer;
  }
  if (status != 200) refused(path, status, stream.body());
  takes_extensions_ = takes_extensions_.value_or(true);
  return stream.finish();
}

}  // namespace varve::bench
