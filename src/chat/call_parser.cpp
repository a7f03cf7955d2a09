#include "chat/call_parser.h"

#include <algorithm>
#include <utility>

#include "text/jinja/json.h"
#include "text/utf8.h"

namespace varve {
namespace {

using jinja::Value;

constexpr std::string_view kCall = "<tool_call>", kCallEnd = "</tool_call>";
constexpr std::string_view kFunction = "<function=", kFunctionEnd = "</function>";
constexpr std::string_view kParameter = "<parameter=", kParameterEnd = "</parameter>";

std::string quoted(std::string_view text) { return jinja::to_json(Value(text)); }

/// The bytes before the next of `stops`, and at least one.
std::size_t run_before(std::string_view text, std::string_view stops) {
  return std::min(text.find_first_of(stops, 1), text.size());
}

/// A value may quote any tag, so `</parameter>` closes it only if the call goes on from there as a call would. At the
/// very end of the turn, `</function>` will do.
Lookahead value_end(const Lookahead& at) {
  const Lookahead line = at.optional("\n");
  const Lookahead closed = line.word(kParameterEnd), next = closed.space(), outside = next.word(kCallEnd).space();
  const Lookahead abrupt = line.word(kFunctionEnd).space();
  if (closed.matched() || closed.undecided()) {
    return closed.followed_by(
        {next.word(kParameter), next.word(kFunctionEnd), next.end(), outside.end(), outside.word(kCall)});
  }
  return line.followed_by({abrupt.end(), abrupt.word(kCallEnd).space().end()});
}

/// An object, or a string that holds one.
std::optional<Value> as_arguments(const Value& value) {
  if (!value.is_given()) return jinja::Mapping();
  const std::optional<Value> object = value.is(Value::Kind::kString) ? jinja::try_from_json(value.string()) : value;
  return object && object->is(Value::Kind::kMapping) ? object : std::nullopt;
}

}  // namespace

std::optional<std::size_t> CallParser::ObjectScan::end_in(std::string_view text) {
  while (at < text.size()) {
    const char byte = text[at++];
    if (byte == '"') in_string = !in_string;
    if (in_string && byte == '\\') ++at;
    if (!in_string && byte == '{') ++depth;
    if (!in_string && byte == '}' && --depth == 0) return at;
  }
  return std::nullopt;
}

Reply CallParser::push(std::string_view text) {
  if (tools_.empty()) {
    out_.add({text_kind_, std::string(text)});
  } else {
    unread_ += text;
    read_all();
  }
  return std::exchange(out_, {});
}

Reply CallParser::finish(TextEnd ending) {
  complete_ = ending == TextEnd::kByTheModel;
  read_all();
  if (complete_ && state_ == State::kBetweenArguments) end_call();

  if (thinking() && (in_call() || !complete_)) held_calls_ = {};
  // In the answer, what is left of a call that never got its name is dropped.
  const bool is_text = thinking() ? held_calls_.empty() : state_ == State::kText && !unread_.starts_with(kCall);
  if (is_text) out_.add({text_kind_, held_ + unread_});
  out_.add(held_calls_);
  return std::exchange(out_, {});
}

const Tool* CallParser::declared(std::string_view name) const {
  const auto tool = std::ranges::find(tools_, name, &Tool::name);
  return tool != tools_.end() ? &*tool : nullptr;
}

void CallParser::read_all() {
  while (!rest().empty() && step()) {
  }
  unread_.erase(0, std::exchange(read_, 0));
}

bool CallParser::step() {
  switch (state_) {
    case State::kText:
      return read_text();
    case State::kAfterCall:
      return read_after_call();
    case State::kBetweenArguments:
      return read_between_arguments();
    case State::kValueStart:
      take_markup(ahead().optional("\n").size());
      state_ = State::kValue;
      return true;
    case State::kValue:
      return read_value();
    case State::kJsonCall:
      return read_json_call();
    case State::kJsonArguments:
      return read_json_arguments();
  }
  return false;
}

bool CallParser::read_text() {
  const bool starts_line = fences_.at_line_of_prose();
  if (rest().front() == '<' && thinking() && !starts_line) {
    // The function of a quoted call must not pass for one without a wrapper.
    const Lookahead quotation = ahead().word(kCall).space().word(kFunction);
    if (quotation.undecided()) return false;
    take_text(quotation.matched() ? quotation.size() : 1);
    return true;
  }
  if (rest().front() == '<') {
    const Lookahead wrapper = ahead().word(kCall).space();
    const Lookahead wrapped = wrapper.word(kFunction).name(), json = wrapper.word("{");
    const Lookahead name = ahead().word(kFunction).name(), body = name.space();
    const Lookahead bare = name.followed_by({body.word(kParameter), body.word(kFunctionEnd), body.word("{")});
    if (wrapped.matched() || (starts_line && bare.matched() && declared(bare.captured()) != nullptr)) {
      const Lookahead& opening = wrapped.matched() ? wrapped : bare;
      wrapped_ = wrapped.matched();
      take_markup(opening.size());
      begin_call(opening.captured());
      return true;
    }
    if (json.matched()) {
      scan_ = {.at = wrapper.size()};
      state_ = State::kJsonCall;
      return true;
    }
    if (wrapped.undecided() || (starts_line && bare.undecided()) || wrapper.end().matched()) return false;
  }
  take_text(run_before(rest(), "<"));
  return true;
}

bool CallParser::read_after_call() {
  const Lookahead space = ahead().space(), closing = ahead().word(kCallEnd), stray = ahead().word(kFunctionEnd);
  const Lookahead second = ahead().word(kFunction).name();
  if (space.size() > 0 || closing.matched() || stray.matched()) {
    wrapped_ = wrapped_ && !closing.matched();
    take_markup(std::max({space.size(), closing.size(), stray.size()}));
  } else if (wrapped_ && second.matched()) {
    take_markup(second.size());
    begin_call(second.captured());
  } else if (closing.undecided() || stray.undecided() || second.undecided()) {
    return false;
  } else {
    fences_ = {};
    state_ = State::kText;
  }
  return true;
}

bool CallParser::read_between_arguments() {
  const Lookahead at = ahead(), parameter = at.word(kParameter).name();
  const Lookahead over = at.followed_by({at.word(kFunctionEnd), at.word(kCallEnd), at.word(kFunction), at.word(kCall)});
  if (parameter.matched()) {
    take_markup(parameter.size());
    begin_argument(parameter.captured());
  } else if (over.matched()) {
    end_call();
  } else if (arguments_ == 0 && rest().front() == '{') {
    scan_ = {};
    state_ = State::kJsonArguments;
  } else if (parameter.undecided() || over.undecided()) {
    return false;
  } else if (thinking() && at.space().size() == 0) {
    state_ = State::kText;  // a quotation after all
  } else {
    take_markup(1);
  }
  return true;
}

bool CallParser::read_value() {
  const Lookahead end = value_end(ahead());
  if (end.undecided()) return false;
  if (end.matched()) {
    take_markup(end.size());
    end_value();
  } else {
    add_to_value(take_markup(run_before(rest(), "\n<")));
  }
  return true;
}

bool CallParser::read_json_call() {
  const std::optional<std::size_t> end = scan_.end_in(rest());
  if (!end && !complete_) return false;
  const std::optional<Value> call =
      end ? jinja::try_from_json(rest().substr(0, *end).substr(kCall.size())) : std::nullopt;
  const jinja::Mapping fields = call ? call->mapping() : jinja::Mapping();
  const std::string name = fields.get("name").text();
  const std::optional<Value> arguments =
      as_arguments(fields.get(fields.find("arguments") ? "arguments" : "parameters"));
  if (declared(name) == nullptr || !arguments) {
    state_ = State::kText;
    take_text(end.value_or(rest().size()));
    return true;
  }
  wrapped_ = true;
  take_markup(*end);
  write_call({ReplyPart::Kind::kCall, jinja::to_json(*arguments), name});
  state_ = State::kAfterCall;
  return true;
}

bool CallParser::read_json_arguments() {
  const std::optional<std::size_t> end = scan_.end_in(rest());
  if (!end) return false;
  const Value arguments = jinja::try_from_json(take_markup(*end)).value_or(jinja::Mapping());
  for (const auto& [name, value] : arguments.mapping()) {
    begin_argument(name);
    write_arguments(jinja::to_json(value));
  }
  state_ = State::kBetweenArguments;
  return true;
}

void CallParser::take_text(std::size_t bytes) {
  const std::string_view text = rest().substr(0, bytes), words = trim_end(text);
  read_ += bytes;
  fences_.push(text);
  if (!words.empty()) {
    out_.add({text_kind_, std::exchange(held_, {}).append(words)});
    held_calls_ = {};
  }
  held_ += text.substr(words.size());
}

std::string_view CallParser::take_markup(std::size_t bytes) {
  const std::string_view markup = rest().substr(0, bytes);
  read_ += bytes;
  if (thinking()) {
    held_ += markup;
  } else {
    held_.clear();
  }
  return markup;
}

void CallParser::begin_call(std::string_view name) {
  const Tool* tool = declared(name);
  schema_ = tool != nullptr ? ToolSchema(*tool) : ToolSchema();
  arguments_ = 0;
  write_call({ReplyPart::Kind::kCall, "", std::string(name)});
  state_ = State::kBetweenArguments;
}

void CallParser::begin_argument(std::string_view name) {
  write_arguments((arguments_++ == 0 ? "{" : ", ") + quoted(name) + ": ");
  type_ = schema_.type_of(name);
  streaming_value_ = false;
  state_ = State::kValueStart;
}

void CallParser::add_to_value(std::string_view text) {
  if (streaming_value_) {
    const std::string json = quoted(text);
    return write_arguments(json.substr(1, json.size() - 2));
  }
  const bool untold = value_.size() < ArgumentType::kTellingBytes;
  value_ += text;
  if (untold && type_.is_string(value_)) {
    streaming_value_ = true;
    write_arguments("\"");
    add_to_value(std::exchange(value_, {}));
  }
}

void CallParser::end_value() {
  write_arguments(streaming_value_ ? "\"" : type_.to_json(std::exchange(value_, {})));
  state_ = State::kBetweenArguments;
}

void CallParser::end_call() {
  write_arguments(arguments_ == 0 ? "{}" : "}");
  state_ = State::kAfterCall;
}

void CallParser::write_call(ReplyPart part) { (thinking() ? held_calls_ : out_).add(std::move(part)); }

}  // namespace varve
