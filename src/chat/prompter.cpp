#include "chat/prompter.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "chat/template_variables.h"
#include "engine/prompt_image.h"
#include "text/utf8.h"

namespace varve {
namespace {

using Part = Outline::Part;

constexpr std::string_view kTurnStart = "<|im_start|>", kTurnEnd = "<|im_end|>";
constexpr std::string_view kSystemTurn = "<|im_start|>system\n", kAssistantTurn = "<|im_start|>assistant\n";
constexpr std::string_view kResultsTurn = "<|im_start|>user\n<tool_response>";

/// Each starts at a marker, so they can be tokenized one by one. A model with other markers has one long turn.
std::vector<std::string_view> turns_of(std::string_view quoted, const Tokenizer& tokenizer) {
  if (!tokenizer.marker(kTurnStart) || !tokenizer.marker(kTurnEnd)) return {quoted};
  std::vector<std::string_view> turns;
  while (!quoted.empty()) {
    turns.push_back(quoted.substr(0, quoted.find(kTurnStart, 1)));
    quoted.remove_prefix(turns.back().size());
  }
  return turns;
}

bool is_reply(std::string_view turn) { return turn.starts_with(kAssistantTurn); }

}  // namespace

/// Adds a rendering's turns to a prompt.
class Prompter::Builder {
 public:
  Builder(Prompter& prompter, const Conversation& conversation, const Rendering& rendering)
      : prompter_(prompter), tokenizer_(prompter.tokenizer_), conversation_(conversation) {
    prompt_.reply_start = rendering.reply_start;
    const std::vector<std::string_view> turns = turns_of(rendering.quoted, tokenizer_);
    const bool open = conversation.options.add_generation_prompt && !turns.empty() && is_reply(turns.back());
    const auto closed = std::span(turns).first(turns.size() - (open ? 1 : 0));
    pair_replies(closed);

    for (const std::string_view turn : closed) add_closed(turn);
    if (first_reply_ && !asked_) mark(*first_reply_, "the first reply to the last query");
    // The next prompt may have another think block, or none; failing that, the last token may merge with what follows.
    const int reply = open ? add_open(turns.back()) : length();
    mark(std::min(reply, length() - 1), "the start of the reply");
    if (prompt_.images.size() < images_.size()) {
      const std::string& field = images_[prompt_.images.size()]->field;
      throw RequestError(field, field + " is an image, which the model's chat template or tokenizer has no place for");
    }
  }

  Prompt take() { return std::move(prompt_); }

 private:
  int length() const { return static_cast<int>(prompt_.tokens.size()); }
  Tokens encode(std::string_view quoted) { return prompter_.encodings_.encode(quoted); }
  void mark(int at, std::string name) { prompt_.landmarks.push_back({at, std::move(name)}); }
  void begin(Part part, int at) { prompt_.outline.sections.push_back({at, part, turn_}); }

  /// A template that merges or drops replies leaves no telling which turn shows which.
  void pair_replies(std::span<const std::string_view> turns) {
    for (const Message& each : conversation_.messages) {
      if (each.role == Role::kAssistant) replies_.push_back(&each);
    }
    if (std::ranges::count_if(turns, is_reply) != std::ssize(replies_)) replies_.clear();
    std::ranges::reverse(replies_);
  }

  void append(std::span<const TokenId> tokens) {
    prompt_.tokens.insert(prompt_.tokens.end(), tokens.begin(), tokens.end());
    place_.add(tokens);
  }

  /// With the next image at each padding token. Only the template can have written one here.
  void append_rendered(std::string_view turn) {
    const std::optional<TokenId> pad = tokenizer_.marker(kImagePad);
    Tokens tokens;
    for (const TokenId token : encode(turn)) {
      int count = 1;
      if (token == pad && prompt_.images.size() < images_.size()) {
        PromptImage image = *images_[prompt_.images.size()]->opened;
        image.first = length() + static_cast<int>(tokens.size());
        count = image.tokens();
        prompt_.images.push_back(std::make_shared<const PromptImage>(std::move(image)));
      }
      tokens.insert(tokens.end(), count, token);
    }
    append(tokens);
  }

  /// How far the tokens of the turn that starts at `start` agree with those of `beginning`, a prefix of its text.
  int end_of(std::string_view beginning, int start) {
    const Tokens own = encode(beginning);
    const auto turn = std::span(prompt_.tokens).subspan(start);
    return start + static_cast<int>(std::ranges::mismatch(own, turn).in1 - own.begin());
  }

  void add_closed(std::string_view turn) {
    const int start = length();
    ++turn_;
    if (!is_reply(turn) || !append_as_written(turn)) append_rendered(turn);

    if (is_reply(turn)) {
      const int body = outline_reply(start);
      if (std::exchange(asked_, false)) first_reply_ = body;
    } else if (turn.starts_with(kSystemTurn)) {
      outline_system(turn, start);
    } else if (turn.starts_with(kTurnStart)) {
      begin(turn.starts_with(kResultsTurn) ? Part::kResults : Part::kUser, start);
      // A note that follows results is no query.
      asked_ = asked_ || (!turn.starts_with(kResultsTurn) && !after_results_);
    }
    after_results_ = turn.starts_with(kResultsTurn);
  }

  /// False unless this turn shows the whole of a reply that the model wrote at this place.
  bool append_as_written(std::string_view turn) {
    if (replies_.empty()) return false;
    const Message& reply = *replies_.back();
    replies_.pop_back();
    const std::shared_ptr<const WrittenTurn> written = prompter_.replies_.find(place_, reply);
    const std::size_t end = turn.rfind(kTurnEnd);
    if (!written || end == turn.npos) return false;
    const bool opens_alike = turn.starts_with(tokenizer_.decode(std::span(written->tokens).first(written->opening)));
    const bool thinking_shown = turn.find("</think>") != turn.npos || Utterance(reply).reasoning.empty();
    if (!opens_alike || !thinking_shown) return false;
    append(written->tokens);
    append(encode(turn.substr(end)));
    return true;
  }

  /// Returns where its thinking begins, or would.
  int outline_reply(int start) {
    constexpr int kOpeningTokens = 3;  // the marker and its newlines
    const int body = end_of(kAssistantTurn, start);
    begin(Part::kThinking, start);
    begin(Part::kReply, std::min(body + kOpeningTokens, length()));
    return body;
  }

  void outline_system(std::string_view turn, int start) {
    const bool lists_tools = turn_ == 1 && !conversation_.tools.empty();
    if (turn_ == 1) begin(Part::kPreamble, start);
    int text = end_of(kSystemTurn, start) + 1;
    if (lists_tools) {
      begin(Part::kTools, text);
      text = std::max(text, end_of(turn.substr(0, system_text_in(turn)), start));
      mark(text, "the tools");
    }
    begin(Part::kSystem, text);
    mark(length(), "the system turn");
  }

  /// The end of the turn, if it holds no text of the client's.
  std::size_t system_text_in(std::string_view turn) const {
    constexpr std::size_t kTellingBytes = 200;
    const Message& first = conversation_.messages.front();
    if (first.role != Role::kSystem) return turn.size();
    const std::string text = tokenizer_.quote(first.text());
    const std::string_view wanted = trim(text);
    const std::size_t end = trim_end(turn.substr(0, turn.rfind(kTurnEnd))).size();
    if (turn.substr(0, end).ends_with(wanted)) return end - wanted.size();
    return turn.rfind(wanted.substr(0, kTellingBytes));  // more system messages follow it
  }

  /// Returns where the thinking begins.
  int add_open(std::string_view turn) {
    const int start = length();
    ++turn_;
    prompt_.reply_place = place_;
    const Tokens tokens = encode(turn);
    if (conversation_.prefill.empty()) prompt_.opening = tokens;
    append(tokens);
    begin(Part::kReply, start);
    return end_of(kAssistantTurn, start);
  }

  Prompter& prompter_;
  const Tokenizer& tokenizer_;
  const Conversation& conversation_;
  std::vector<const Message*> replies_;  // still to come, last first
  std::vector<const ShownImage*> images_ = images_in(conversation_);
  Prompt prompt_;
  PromptPlace place_;
  int turn_ = 0;
  bool asked_ = false;  // a query has had no reply yet
  bool after_results_ = false;
  std::optional<int> first_reply_;  // some templates rewrite all from here on at the next query
};

Prompt Prompter::prompt(Conversation conversation, int context) {
  tools_.restore_order(conversation.tools);
  const Rendering rendering = template_.render(conversation);
  encodings_.refuse_far_too_long(rendering.quoted, context);
  return Builder(*this, conversation, rendering).take();
}

void Prompter::remember(const Prompt& prompt, const Message& reply, std::span<const TokenId> tokens) {
  if (prompt.opening.empty()) return;
  WrittenTurn turn{prompt.opening, static_cast<int>(prompt.opening.size())};
  turn.tokens.insert(turn.tokens.end(), tokens.begin(), tokens.end());
  replies_.keep(prompt.reply_place, reply, std::move(turn));
}

Tokens Prompter::plain_prompt(std::string_view text, int context) {
  encodings_.refuse_far_too_long(text, context);
  return encodings_.encode(valid_utf8(text));
}

}  // namespace varve
