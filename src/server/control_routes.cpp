#include <algorithm>
#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/stopwatch.h"
#include "server/json_field.h"
#include "server/operator_routes.h"
#include "server/slot_file.h"
#include "text/numbers.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

constexpr int kLongestWait = 3600;  // seconds
constexpr std::size_t kLongestName = 200;

Json timings_since(const char* name, Clock::time_point began) { return {{name, 1000 * seconds_since(began)}}; }

fs::path slot_path(const HttpRequest& request, const ServerOptions& options) {
  if (options.slot_folder.empty()) throw HttpError(501, "slots are not saved; start the server with --slot-save-path");
  const JsonBody body(request.read_body());
  const Field field = body.root()["filename"];
  const std::string& name = field.text();
  const auto is_plain = [](unsigned char letter) {
    return letter >= ' ' && letter != '/' && letter != '\\' && letter != ':';
  };
  if (name.empty() || name.size() > kLongestName || name.starts_with('.') || !std::ranges::all_of(name, is_plain)) {
    field.refuse(message("must be a plain name of up to {} bytes, with no folder and no dot in front", kLongestName));
  }
  return fs::path(options.slot_folder) / name;
}

Json save(const fs::path& path, ServedModel& model) {
  const Clock::time_point began = Clock::now();
  const Tokens tokens = model.last_conversation();
  if (tokens.empty()) throw RequestError("", "there is no conversation to save yet");
  std::uint64_t bytes = 0;
  try {
    bytes = write_slot_file(path, tokens, model.tokenizer());
  } catch (const RequestError&) {
    throw;
  } catch (const std::exception& error) {
    throw HttpError(507, error.what());
  }
  // An engine that was unloaded has saved them already.
  if (const std::shared_ptr<Engine> engine = model.keeper().current()) engine->save_conversations();
  return {{"filename", path.filename().string()},
          {"n_saved", tokens.size()},
          {"n_written", bytes},
          {"timings", timings_since("save_ms", began)}};
}

/// A request for one more token brings the state back from disk, or else computes it again.
Json restore(const fs::path& path, ServedModel& model, const HttpRequest& http) {
  const Clock::time_point began = Clock::now();
  if (!fs::exists(path)) throw HttpError(404, message("no slot was saved as {}", path.filename().string()));
  Tokens tokens = read_slot_file(path, model.tokenizer());
  if (std::ssize(tokens) == model.limits().context) tokens.pop_back();  // the request needs room for one
  Request request = model.completion_request(std::move(tokens));
  request.max_tokens = 1;
  // A reply's last token was never read, so the checkpoint stands before it.
  request.landmarks = {{static_cast<int>(request.prompt.size()) - 1, "the saved conversation"}};

  Submission submission = model.submit(std::move(request));
  for (std::optional<Event> event; !event || !std::holds_alternative<Finished>(*event);) {
    event = submission.next(kConnectionCheckInterval);
    if (!http.connected()) throw Error("the client left");
  }
  submission.end(Ending::kLength);
  return {{"filename", path.filename().string()},
          {"n_restored", submission.work().prompt_tokens},
          {"n_recomputed", submission.work().read_tokens},
          {"n_read", fs::file_size(path)},
          {"timings", timings_since("restore_ms", began)}};
}

Json erase(ServedModel& model) {
  if (const std::shared_ptr<Engine> engine = model.keeper().current()) engine->forget_conversations();
  return {{"n_erased", model.last_conversation().size()}};
}

Json act(const HttpRequest& request, const Deployment& served) {
  const std::string action = request.parameter("action");
  if (action == "save") return save(slot_path(request, served.options), served.model);
  if (action == "restore") return restore(slot_path(request, served.options), served.model, request);
  if (action == "erase") return erase(served.model);
  throw RequestError("action", "action must be save, restore or erase, as in /slots/0?action=save");
}

}  // namespace

HttpResponse load_engine(const HttpRequest& /*request*/, const Deployment& served) {
  EngineKeeper::Lease(served.model.keeper()).engine();
  return {.json = R"({"status":"loaded"})"};
}

HttpResponse unload_engine(const HttpRequest& request, const Deployment& served) {
  const std::string wait = request.parameter("wait");
  const std::optional<double> seconds = wait.empty() ? 0.0 : number_within<double>(wait, 0, kLongestWait);
  if (!seconds) throw RequestError("wait", message("wait must be a number of seconds from 0 to {}", kLongestWait));
  if (!served.model.keeper().unload(
          std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(*seconds)))) {
    throw HttpError(409, "the model is in use; try again later, or allow time with ?wait=SECONDS");
  }
  return {.json = R"({"status":"unloaded"})"};
}

HttpResponse act_on_slot(const HttpRequest& request, const Deployment& served) {
  const int last = served.model.limits().parallel - 1;
  const std::optional<int> id = number_within(request.path.substr(request.path.rfind('/') + 1), 0, last);
  if (!id) throw RequestError("", message("the slots are numbered from 0 to {}", last));
  Json answer = {{"id_slot", *id}};
  answer.update(act(request, served));
  return {.json = to_text(answer)};
}

}  // namespace varve
