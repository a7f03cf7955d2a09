#include "app/chat_command.h"

#include <chrono>
#include <iostream>
#include <memory>

#include "app/first_run.h"
#include "app/last_model.h"
#include "app/load_progress.h"
#include "engine/model_executor.h"
#include "format/saved_text.h"
#include "platform/signals.h"
#include "platform/terminal.h"
#include "server/served_model.h"
#include "text/utf8.h"

namespace varve {
namespace {

constexpr std::chrono::milliseconds kInterruptCheckInterval(50);

/// Without the control characters by which a model could command the terminal.
std::string printable(std::string_view text) {
  std::string shown;
  for (; !text.empty(); text.remove_prefix(first_character_size(text))) {
    const char32_t c = first_character(text);
    if (c == '\n' || c == '\t' || (c >= ' ' && (c < 0x7F || c > 0x9F))) append_character(shown, c);
  }
  return shown;
}

/// Shows a reply as it is written, and keeps it for the next turn.
class ReplyPrinter {
 public:
  explicit ReplyPrinter(const Console& console) : console_(console) {}

  void show(const Reply& delta) {
    const std::string reasoning = delta.reasoning(), content = delta.content();
    if (!reasoning.empty()) {
      const std::string text = printable(reasoning);
      console_.asides << (console_.styled ? "\x1b[2m" + text + "\x1b[0m" : text) << std::flush;
      thinking_ = true;
    }
    if (!content.empty()) end_thinking();
    console_.answers << printable(content) << std::flush;
    reply_.add(delta);
  }

  Message finish() {
    end_thinking();
    console_.answers << '\n' << std::flush;
    return reply_.as_message();
  }

 private:
  void end_thinking() {
    if (std::exchange(thinking_, false)) console_.asides << "\n\n" << std::flush;
  }

  const Console& console_;
  Reply reply_;
  bool thinking_ = false;
};

Message reply_to(const Conversation& conversation, ServedModel& model, const ChatOptions& options,
                 const Console& console) {
  const Prompt prompt = model.prompt(conversation);
  Request request = model.chat_request(prompt);
  request.sampling.temperature = options.temperature.value_or(request.sampling.temperature);
  request.max_tokens = options.max_tokens.value_or(request.max_tokens);

  std::optional<StopSignals> ctrl_c;
  if (console.interactive) ctrl_c.emplace(nullptr, StopSignals::Catch::kCtrlCOnly);
  EventStream events = model.keeper().current()->submit(std::move(request));
  ReplyDecoder decoder(model.tokenizer(), {prompt.reply_start});
  ReplyPrinter printer(console);
  std::optional<Finished::Reason> ending;
  while (!ending && !(ctrl_c && ctrl_c->received())) {
    const std::optional<Event> event = events.next(kInterruptCheckInterval);
    if (!event) continue;
    if (const auto* failed = std::get_if<Failed>(&*event)) throw Error(failed->message);
    if (const auto* sampled = std::get_if<Sampled>(&*event)) printer.show(decoder.push(sampled->token));
    if (const auto* finished = std::get_if<Finished>(&*event)) ending = finished->reason;
  }
  printer.show(decoder.finish(TextEnd::kCutShort));
  Message reply = printer.finish();
  if (!ending) console.asides << "[stopped]\n";
  if (ending == Finished::Reason::kLength) console.asides << "[cut short by --max-tokens or --context]\n";
  return reply;
}

/// The next line that is not blank.
std::optional<std::string> read_message(const Console& console) {
  for (std::string line;;) {
    if (console.interactive) console.asides << "\n> " << std::flush;
    if (!std::getline(console.in, line)) return std::nullopt;
    line = plain_text(line);
    if (!trim(line).empty()) return std::string(trim_end(line));
  }
}

std::unique_ptr<ServedModel> load(const ModelOptions& options) {
  const ModelFile file = ModelFile::open(locate_or_propose_model(options));
  LoadProgress bar;
  const Progress progress = [&](std::uint64_t done, std::uint64_t total) { bar.show(done, total); };
  return std::make_unique<ServedModel>(file.path().string(), file.metadata(),
                                       [&] { return load_executor(file, with_kept_state(options), progress); });
}

}  // namespace

void converse(ServedModel& model, const ChatOptions& options, const Console& console) {
  Conversation fresh{.options = {.enable_thinking = options.thinking}};
  if (!options.system.empty()) fresh.messages.push_back({.role = Role::kSystem, .parts = {options.system}});
  if (console.interactive)
    console.asides << "Type a message. Ctrl-C stops a reply, /clear starts afresh, and Ctrl-D leaves.\n";

  Conversation conversation = fresh;
  while (const std::optional<std::string> text = read_message(console)) {
    if (*text == "/clear") {
      conversation = fresh;
      continue;
    }
    conversation.messages.push_back({.role = Role::kUser, .parts = {*text}});
    try {
      conversation.messages.push_back(reply_to(conversation, model, options, console));
    } catch (const RequestError& error) {
      if (!console.interactive) throw;
      conversation.messages.pop_back();
      console.asides << error.what() << " Try a shorter message, or /clear.\n";
    }
  }
  if (console.interactive) console.asides << '\n';
}

int run_chat(const ChatOptions& options) {
  converse(*load(options.model), options,
           {std::cin, std::cout, std::cerr, is_terminal(StandardStream::kInput), is_terminal(StandardStream::kError)});
  return 0;
}

}  // namespace varve
