#include "chat/call_parser.h"

#include <gmock/gmock.h>

#include <random>

#include "text/jinja/json.h"
#include "text/utf8.h"

namespace varve {
namespace {

using enum ReplyPart::Kind;
using ::testing::ElementsAre;

const std::vector<Tool> kTools = {
    {.name = "stat", .schema = R"({"properties": {"old": {"type": "string"}, "n": {"type": "integer"}}})"}};

std::string call(const std::string& inside) {
  return "<tool_call>\n<function=stat>\n" + inside + "</function>\n</tool_call>";
}

std::string argument(const std::string& name, const std::string& value) {
  return "<parameter=" + name + ">\n" + value + "\n</parameter>\n";
}

ReplyPart called(const std::string& arguments, const char* name = "stat") { return {kCall, arguments, name}; }

std::vector<ReplyPart> in_pieces(std::string_view text, ReplyPart::Kind kind, std::size_t characters) {
  CallParser parser(kTools, kind);
  Reply reply;
  while (!text.empty()) {
    std::size_t size = 0;
    for (std::size_t i = 0; i < characters && size < text.size(); ++i) size += first_character_size(text.substr(size));
    reply.add(parser.push(text.substr(0, size)));
    text.remove_prefix(size);
  }
  reply.add(parser.finish(TextEnd::kByTheModel));
  return reply.parts();
}

/// However it arrives.
std::vector<ReplyPart> parse(const std::string& text, ReplyPart::Kind kind = kContent) {
  std::vector<ReplyPart> whole = in_pieces(text, kind, text.size());
  for (const std::size_t characters : {1, 2, 7}) EXPECT_EQ(in_pieces(text, kind, characters), whole) << text;
  return whole;
}

TEST(CallParser, NoTagOrNewlineAroundOneLeaks) {
  EXPECT_THAT(parse("A < b.\n\n" + call(argument("n", "1") + argument("old", "2")) + "\n" + call("") + "\n"),
              ElementsAre(ReplyPart{kContent, "A < b."}, called(R"({"n": 1, "old": "2"})"), called("{}")));
}

TEST(CallParser, AValueLosesOneNewlineAtEachEndAndNothingElse) {
  for (const std::string value : {"\t  x = 1  \n", "", "close with </parameter> then </tool_call> here",
                                  R"(a &lt; b && "c\d")", "</function>\nx"}) {
    EXPECT_THAT(parse(call(argument("old", value))),
                ElementsAre(called(jinja::to_json(jinja::Mapping{{"old", value}}))));
  }
  EXPECT_THAT(parse(call("<parameter=old>\nab</parameter>" + argument("n", "2"))),
              ElementsAre(called(R"({"old": "ab", "n": 2})")));
}

TEST(CallParser, WhatDoesNotFitItsTypeIsPassedOnAsText) {
  EXPECT_THAT(parse(call(argument("n", "many") + argument("untyped", "[None]") + argument("word", "007"))),
              ElementsAre(called(R"({"n": "many", "untyped": [null], "word": "007"})")));
}

TEST(CallParser, RecoversNearMisses) {
  const std::string n = argument("n", "1");
  for (const std::string& text :
       {"<function=stat>\n" + n + "</function>", "<tool_call>\n<function=stat>\n" + n + "</tool_call>",
        "<tool_call>\n<function=stat>\n" + n, call(R"({"n": 1})"),
        std::string(R"(<tool_call>{"name": "stat", "arguments": {"n": 1}}</tool_call>)")}) {
    EXPECT_THAT(parse(text), ElementsAre(called(R"({"n": 1})"))) << text;
  }
  EXPECT_THAT(parse(call("</function>\n<function=stat>\n" + n)), ElementsAre(called("{}"), called(R"({"n": 1})")));
}

TEST(CallParser, AnUndeclaredNameCountsOnlyInAWellFormedCall) {
  EXPECT_THAT(parse("<tool_call>\n<function=other>\n</function>\n</tool_call>"), ElementsAre(called("{}", "other")));
  for (const char* text :
       {"<function=other>\n</function>", "Write <function=stat>\n</function>", "Use <tool_call> tags."}) {
    EXPECT_THAT(parse(text), ElementsAre(ReplyPart{kContent, text}));
  }
}

TEST(CallParser, InTheThinkingACallCountsOnlyAtItsEnd) {
  EXPECT_THAT(parse("I need the size.\n" + call("") + "\n" + call(""), kReasoning),
              ElementsAre(ReplyPart{kReasoning, "I need the size."}, called("{}"), called("{}")));
  for (const std::string& text :
       {"```\n" + call("") + "\n```\nNo.", "```xml\n" + call(""), call("") + "\nOr not.", "Like " + call(""),
        std::string("<tool_call>\n<function=stat>\n<parameter=old>\na")}) {
    EXPECT_THAT(parse(text, kReasoning), ElementsAre(ReplyPart{kReasoning, text}));
  }
}

TEST(CallParser, ReadsBackAnyValueThatIsNotItselfTheEndOfAnArgument) {
  const std::vector<std::string> pieces = {
      "\n", " ", "é", "\"", "\\", "<", "{", "1 ", "<tool_call>", "</tool_call>", "</parameter>.", "<parameter=n>"};
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string value;
    for (unsigned left = random() % 10; left > 0; --left) value += pieces[random() % pieces.size()];
    ASSERT_THAT(parse(call(argument("old", value))),
                ElementsAre(called(jinja::to_json(jinja::Mapping{{"old", value}}))));
  }
}

// In quadratic time this would not end.
TEST(CallParser, ReadsLongRunsOfWhatItMustLookPast) {
  for (const char* piece : {"\n", "<", "</parameter> ", "<tool_call>{"}) {
    std::string value;
    while (value.size() < 300'000) value += piece;
    value += '.';
    const std::string text = call(argument("old", value));
    EXPECT_TRUE(in_pieces(text, kReasoning, 1).at(0) == called(jinja::to_json(jinja::Mapping{{"old", value}})))
        << piece;
    EXPECT_TRUE(in_pieces(value, kContent, 1).at(0) == (ReplyPart{kContent, value})) << piece;
  }
}

TEST(ToolSchema, SurvivesReferencesThatGoRoundOrNowhere) {
  for (const char* schema :
       {R"({"properties": {"a": {"$ref": "#/properties/a"}}})", R"({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]})",
        R"({"properties": {"a": {"$ref": "#/no/~"}}})", R"({"properties": 1})"}) {
    EXPECT_EQ(ToolSchema({.schema = schema}).type_of("a").to_json("1"), "1") << schema;
  }
}

}  // namespace
}  // namespace varve
