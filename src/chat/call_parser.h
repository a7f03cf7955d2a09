#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "chat/argument_types.h"
#include "chat/code_fences.h"
#include "chat/lookahead.h"
#include "chat/reply.h"

namespace varve {

/// Why a text stops.
enum class TextEnd { kByTheModel, kCutShort };

/// Splits the thinking or the answer into text and tool calls as it arrives, in linear time:
///
///     <tool_call>
///     <function=NAME>
///     <parameter=KEY>
///     VALUE
///     </parameter>
///     </function>
///     </tool_call>
///
/// Closing tags may be missing. A call to a declared tool may also lack its wrapper, or be written as JSON. In the
/// answer, names and strings are passed on as they come. In the thinking, calls count only if they start a line outside
/// code fences and no text follows them, so they are held until its end.
class CallParser {
 public:
  /// `tools` must outlive this; with none, all is text. `text` is kReasoning or kContent.
  CallParser(std::span<const Tool> tools, ReplyPart::Kind text) : tools_(tools), text_kind_(text) {}

  Reply push(std::string_view text);
  Reply finish(TextEnd ending);

  /// After finish(): whether the last call's arguments break off.
  bool left_a_call_open() const { return !thinking() && in_call(); }

 private:
  enum class State { kText, kAfterCall, kBetweenArguments, kValueStart, kValue, kJsonCall, kJsonArguments };

  /// Finds the end of a JSON object, and remembers how far it has looked.
  struct ObjectScan {
    std::optional<std::size_t> end_in(std::string_view text);

    std::size_t at = 0;
    int depth = 0;
    bool in_string = false;
  };

  bool thinking() const { return text_kind_ == ReplyPart::Kind::kReasoning; }
  bool in_call() const { return state_ != State::kText && state_ != State::kAfterCall && state_ != State::kJsonCall; }
  std::string_view rest() const { return std::string_view(unread_).substr(read_); }
  Lookahead ahead() const { return {rest(), complete_}; }
  const Tool* declared(std::string_view name) const;

  void read_all();
  // Each of these reads something or changes the state, or else returns false to wait for more text.
  bool step();
  bool read_text();
  bool read_after_call();
  bool read_between_arguments();
  bool read_value();
  bool read_json_call();
  bool read_json_arguments();

  void take_text(std::size_t bytes);
  std::string_view take_markup(std::size_t bytes);
  void begin_call(std::string_view name);
  void begin_argument(std::string_view name);
  void add_to_value(std::string_view text);
  void end_value();
  void end_call();
  void write_call(ReplyPart part);
  void write_arguments(std::string json) { write_call({ReplyPart::Kind::kCall, std::move(json)}); }

  std::span<const Tool> tools_;
  ReplyPart::Kind text_kind_;
  State state_ = State::kText;
  std::string unread_;
  std::size_t read_ = 0;  // of `unread_`, during one push
  bool complete_ = false;
  Reply out_;

  CodeFences fences_;
  std::string held_;  // whitespace that may come before a call; in the thinking, also the text of `held_calls_`
  Reply held_calls_;

  bool wrapped_ = false;  // within <tool_call>
  ToolSchema schema_;
  int arguments_ = 0;
  ArgumentType type_;
  std::string value_;  // until it is known to be a string
  bool streaming_value_ = false;
  ObjectScan scan_;
};

}  // namespace varve
