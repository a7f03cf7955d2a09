// Any text as the model's thinking and as its answer: it is read the same however it arrives, and its calls are JSON.

#include "base/error.h"
#include "chat/call_parser.h"
#include "fuzz/fuzz_target.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace varve::testing {
namespace {

using enum ReplyPart::Kind;

const std::vector<Tool> kTools = {{.name = "f", .schema = R"({"properties": {
  "s": {"type": "string"}, "n": {"type": "integer"}, "o": {"type": ["string", "null", "array"]}}})"}};

void check(const std::string& text, ReplyPart::Kind kind) {
  CallParser at_once(kTools, kind), by_character(kTools, kind);
  Reply whole = at_once.push(text), streamed;
  whole.add(at_once.finish(TextEnd::kByTheModel));
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(first_character_size(rest))) {
    streamed.add(by_character.push(rest.substr(0, first_character_size(rest))));
  }
  streamed.add(by_character.finish(TextEnd::kByTheModel));
  // How much of a broken-off value has been passed on does depend on the pieces.
  const auto complete = [](const Reply& reply, const CallParser& parser) {
    return std::span(reply.parts()).first(reply.parts().size() - (parser.left_a_call_open() ? 1 : 0));
  };
  require(std::ranges::equal(complete(whole, at_once), complete(streamed, by_character)), "the pieces do not matter");

  for (const ReplyPart& part : complete(whole, at_once)) {
    require(part.kind != kCall || (!part.name.empty() && part.text.starts_with('{')),
            "a call has a name and arguments");
    require(part.kind != kCall || jinja::try_from_json(part.text), "a call's arguments are JSON");
  }
  for (const ToolCall& call : streamed.as_message().tool_calls) {
    require(jinja::try_from_json(call.whole_arguments()).has_value(), "a broken-off call can be sent back");
  }
  if (text.find('<') == text.npos) require(whole.reasoning() + whole.content() == text, "plain text is kept");
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  const std::string two_calls =
      "Go.\n\n<tool_call>\n<function=f>\n<parameter=s>\né \"\\\n</parameter>\n<parameter=n>\n12\n</parameter>\n"
      "</function>\n</tool_call>\n<tool_call>\n<function=g>\n</function>\n</tool_call>";
  return {
      "Plain text.\n", two_calls,
      "<function=f>\n<parameter=o>\n[True, {\"a\": None}]</parameter><parameter=o>\nnull  \n</parameter>\n</function>",
      R"(<tool_call>{"name": "f", "arguments": {"s": "}\""}}</tool_call> and <function=f>{"n": 1}</function>)",
      "```\n<tool_call>\n<function=f>\n</function>\n```\n<tool_call>\n<function=f>\n{\"n\": 1}\n</tool_call>"};
}

void fuzz_one(std::string_view input) {
  for (const ReplyPart::Kind kind : {kReasoning, kContent}) check(valid_utf8(input), kind);
}

}  // namespace varve::testing
