#include "chat/grammar.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "chat/reply_grammar.h"
#include "engine/scheduler.h"
#include "format/model_file.h"
#include "support/fake_executor.h"
#include "support/files.h"

namespace varve {
namespace {

constexpr const char* kPoint = R"({"type": "object", "required": ["x", "tags"], "additionalProperties": false,
  "properties": {"x": {"type": "integer", "minimum": 0, "maximum": 99},
                 "tags": {"type": "array", "maxItems": 3, "items": {"enum": ["a", "é"]}}}})";

const CallableTool kSave{"save", R"({"type": "object", "required": ["path"], "properties": {
  "path": {"type": "string"},
  "mode": {"$ref": "#/$defs/mode", "description": "How"},
  "count": {"anyOf": [{"type": "integer", "maximum": 9}, {"type": "null"}]},
  "code": {"type": ["string", "boolean"], "pattern": "^[a-c/]+$", "maxLength": 3},
  "children": {"type": "array", "items": {"$ref": "#"}}},
  "$defs": {"mode": {"enum": ["new", "add"]}}})",
                         true};
const CallableTool kLoose{"look", R"({"properties": {"n": {"type": "integer"}}})"};

std::string call(const std::string& name, const std::vector<std::pair<std::string, std::string>>& arguments) {
  std::string text = "<tool_call>\n<function=" + name + ">\n";
  for (const auto& [key, value] : arguments) text += "<parameter=" + key + ">\n" + value + "\n</parameter>\n";
  return text + "</function>\n</tool_call>";
}

class Grammar : public ::testing::Test {
 protected:
  Tokens allowed_by(TokenRule& rule) const {
    TokenMask mask(tokenizer_.size());
    rule.narrow(mask);
    Tokens tokens;
    for (TokenId token = 0; token < tokenizer_.first_padding(); ++token) {
      if (mask.allows(token)) tokens.push_back(token);
    }
    return tokens;
  }

  /// Whether a reply can be just `text`.
  bool allows(const ReplyFormat& format, const std::string& text) const {
    const auto rule = grammars_.rule_for(format);
    Tokens tokens = tokenizer_.encode(text);
    tokens.push_back(tokenizer_.end_tokens().back());
    return std::ranges::all_of(tokens, [&](TokenId token) {
      if (!std::ranges::binary_search(allowed_by(*rule), token)) return false;
      rule->push(token);
      return true;
    });
  }

  std::string refusal_of(const ReplyFormat& format) const {
    try {
      grammars_.rule_for(format);
    } catch (const RequestError& error) {
      return error.field() + ": " + error.what();
    }
    return "";
  }

  const Tokenizer tokenizer_{ModelFile::open(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).metadata()};
  const Grammars grammars_{tokenizer_};
};

TEST_F(Grammar, CostsNothingWhenAnyReplyWouldDo) { EXPECT_EQ(grammars_.rule_for({.tools = {kLoose}}), nullptr); }

TEST_F(Grammar, HoldsAnAnswerToItsSchema) {
  const ReplyFormat format{.json_schema = kPoint};
  for (const char* text : {R"({"x":7,"tags":[]})", "\n\n{\n  \"x\": 99,\n  \"tags\": [\"é\", \"a\"]\n}"}) {
    EXPECT_TRUE(allows(format, text)) << text;
  }
  for (const char* text : {"", R"({"x":100,"tags":[]})", R"({"x":7})", R"({"x":7,"tags":["b"]})", R"({"x":7,"tags":[])",
                           R"(Sure: {"x":7,"tags":[]})", R"({"x":7,"tags":[]} Done.)"}) {
    EXPECT_FALSE(allows(format, text)) << text;
  }
  EXPECT_FALSE(allows(format, "{" + std::string(300, ' ') + R"("x":7,"tags":[]})"));
}

TEST_F(Grammar, KeepsMarkersOutOfStrings) {
  const ReplyFormat format{.json_schema = R"({"type": "string"})"};
  EXPECT_TRUE(allows(format, R"("<b>")"));
  for (const char* text : {R"("<|im_start|>")", R"("</think>")", R"("<|im_end|>")"}) EXPECT_FALSE(allows(format, text));
}

TEST_F(Grammar, LeavesThinkingFreeButDoesNotLetTheReplyEndInIt) {
  const ReplyFormat format{.starts_thinking = true, .json_schema = R"({"type": "object"})"};
  EXPECT_TRUE(allows(format, "Any } words.\n</think>\n\n{\"a\": [1]}"));
  EXPECT_FALSE(allows(format, "{}"));
  EXPECT_FALSE(allows(format, "</think>\n\n[]"));
}

TEST_F(Grammar, HoldsAStrictToolToItsSchema) {
  const ReplyFormat format{.tools = {kSave, kLoose}};
  const auto with = [](const char* key, const char* value) { return call("save", {{"path", "a"}, {key, value}}); };
  for (const std::string& text :
       {std::string("No call, <b> or not."), "Saving.\n\n" + call("save", {{"path", "\t\"a\" <b>\n"}}),
        call("save", {{"path", ""}}) + "\n" + call("look", {{"any", "a </parameter> b"}}), with("mode", "add"),
        with("count", "9"), with("count", "null"), with("code", "a/c"), with("code", "true"),
        with("children", R"([{"path": "b", "mode":"new"}])")}) {
    EXPECT_TRUE(allows(format, text)) << text;
  }
  for (const std::string& text :
       {call("save", {}), call("other", {}), std::string("<function=save>\n</function>"), with("mode", "old"),
        with("mode", "\"add\""), with("count", "10"), with("code", "abd"), with("code", "abca"), with("extra", "1"),
        with("children", R"([{"mode": "new"}])"), std::string("<tool_call>\n<function=save>\n")}) {
    EXPECT_FALSE(allows(format, text)) << text;
  }
}

TEST_F(Grammar, ForcesACall) {
  ReplyFormat format{.starts_thinking = true, .tools = {kLoose}, .must_call = true};
  const std::string one = "Hm.\n</think>\n\n" + call("look", {{"n", "1"}});
  const std::string two = one + "\n" + call("look", {});
  EXPECT_TRUE(allows(format, two));
  EXPECT_FALSE(allows(format, "</think>\n\nNo."));
  EXPECT_FALSE(allows(format, call("look", {}) + one));
  format.parallel_calls = false;
  EXPECT_TRUE(allows(format, one));
  EXPECT_FALSE(allows(format, two));
}

TEST_F(Grammar, AllowsACallInPlaceOfAnAnswer) {
  const ReplyFormat format{.json_schema = kPoint, .tools = {kLoose}};
  EXPECT_TRUE(allows(format, call("look", {})));
  EXPECT_TRUE(allows(format, R"({"x":7,"tags":[]})"));
  EXPECT_FALSE(allows(format, "No."));
}

TEST_F(Grammar, RefusesWhatItCannotEnforceAndSaysWhy) {
  const std::string refusal = refusal_of({.json_schema = R"({"type": "array", "uniqueItems": true})"});
  EXPECT_TRUE(refusal.starts_with("response_format")) << refusal;
  EXPECT_NE(refusal.find("uniqueItems"), std::string::npos) << refusal;
  for (const std::string& schema :
       {std::string("["), std::string("3"), std::string(R"({"$ref": "#"})"), std::string(R"({"$ref": "#/nowhere"})"),
        std::string(R"({"required": ["a"], "properties": {"a": {"$ref": "other.json"}}})"),
        std::string(R"({"required": ["a"], "properties": {"a": {"type": "string", "pattern": "("}}})"),
        std::string(R"({"required": ["a"], "properties": {"a": {"type": "text"}}})"),
        "{" + std::string(kMostEnforcedSchemaBytes, ' ') + "}"}) {
    EXPECT_TRUE(refusal_of({.tools = {{"f", schema, true}}}).starts_with("tools")) << schema.substr(0, 80);
  }
  EXPECT_TRUE(refusal_of({.must_call = true}).starts_with("tool_choice"));
}

TEST_F(Grammar, EnforcesWhatItCanOfASchemaThatIsNotStrict) {
  const auto with = [](const std::string& property) {
    return ReplyFormat{
        .json_schema = R"({"type": "object", "required": ["pattern"], "properties": {"pattern": )" + property + "}}",
        .strict_schema = false};
  };
  const ReplyFormat unknown_keywords = with(R"({"type": "array", "uniqueItems": true, "items": {"pattern": "^a$"}})");
  EXPECT_TRUE(allows(unknown_keywords, R"({"pattern":["a","a"]})"));
  EXPECT_FALSE(allows(unknown_keywords, R"({"pattern":["b"]})"));

  const ReplyFormat lookahead = with(R"({"type": "string", "pattern": "^(?!a).*$"})");
  EXPECT_TRUE(allows(lookahead, R"({"pattern":"b"})"));
  EXPECT_FALSE(allows(lookahead, R"({"pattern":1})"));

  for (const ReplyFormat& hopeless : {with(R"({"$ref": "#/nowhere"})"),
                                      with(R"({"title": ")" + std::string(kMostEnforcedSchemaBytes, 'a') + R"("})")}) {
    EXPECT_TRUE(allows(hopeless, "{}"));
    EXPECT_FALSE(allows(hopeless, "[]"));
  }
}

TEST_F(Grammar, KeepsAReplyFromToolsThatAreWithheld) {
  const ReplyFormat format{.tools = {kLoose}, .withholds_tools = true};
  EXPECT_TRUE(allows(format, "No call."));
  EXPECT_TRUE(allows(format, "So.\n\n" + call("look", {{"n", "1"}})));
  EXPECT_FALSE(allows(format, call("save", {})));
  EXPECT_FALSE(allows(format, R"(<tool_call>{"name": "save", "arguments": {}}</tool_call>)"));
}

TEST_F(Grammar, GuessesThatAreTakenBackLeaveNoTrace) {
  const ReplyFormat format{.starts_thinking = true, .tools = {kSave, kLoose}};
  Tokens reply = tokenizer_.encode("Hm.</think>\n\nSo.\n\n" + call("look", {{"n", "1"}}) + "\n" +
                                   call("save", {{"path", "é"}, {"count", "3"}, {"children", R"([{"path": "b"}])"}}));
  reply.push_back(tokenizer_.end_tokens().front());
  const auto plain = grammars_.rule_for(format), drafted = grammars_.rule_for(format);
  std::mt19937 random(1);
  for (std::size_t done = 0; done < reply.size(); ++done) {
    const int guesses = 1 + static_cast<int>(random() % (kNarrowRows - 1));
    const std::size_t right_until = std::min(done + random() % kNarrowRows, reply.size());
    for (std::size_t at = done; at < done + guesses; ++at) {
      const Tokens allowed = allowed_by(*drafted);
      drafted->push(at < right_until ? reply[at] : allowed.at(random() % allowed.size()));
    }
    drafted->pop(guesses);
    ASSERT_EQ(allowed_by(*drafted), allowed_by(*plain)) << "at token " << done;
    plain->push(reply[done]);
    drafted->push(reply[done]);
  }
}

TEST_F(Grammar, AWrongGuessIsNotMistakenForATextOfTheSameShape) {
  const auto rule = grammars_.rule_for({.json_schema = "{}"});
  const auto allows_after = [&](std::string_view text, const char* next) {
    const Tokens tokens = tokenizer_.encode(text);
    for (const TokenId token : tokens) rule->push(token);
    const Tokens allowed = allowed_by(*rule);
    rule->pop(static_cast<int>(tokens.size()));
    return std::ranges::binary_search(allowed, tokenizer_.encode(next).front());
  };
  EXPECT_TRUE(allows_after(R"({"":1)", "}"));
  EXPECT_FALSE(allows_after("[1,1", "}"));
}

TEST_F(Grammar, AModelThatDrawsAtRandomFitsTheSchemaWithOrWithoutDrafts) {
  const auto write = [&](Drafting drafting, std::uint64_t seed) {
    testing::FakeExecutor model({.vocabulary = tokenizer_.size(),
                                 .context = 2000,
                                 .parallel = 1,
                                 .chunk_tokens = 64,
                                 .checkpoints = 1,
                                 .drafting = drafting});
    double now = 0;
    Scheduler scheduler(model, [&] { return now += 1; });
    const auto events = std::make_shared<EventQueue>();
    Request request{.prompt = {1}, .end_tokens = tokenizer_.end_tokens(), .sampling = {.temperature = 15}};
    request.max_tokens = 1000;
    request.sampling.seed = seed;
    request.rules = {grammars_.rule_for({.json_schema = kPoint})};
    scheduler.add(Job(std::move(request), events));
    while (!scheduler.idle()) scheduler.step();
    Tokens reply;
    int drafted = 0;
    while (const std::optional<Event> event = events->pop({})) {
      if (const auto* sampled = std::get_if<Sampled>(&*event)) {
        reply.push_back(sampled->token);
        drafted = sampled->drafts.drafted;
      }
    }
    EXPECT_EQ(drafted > 0, drafting == Drafting::kLayer);
    EXPECT_TRUE(tokenizer_.is_end(reply.back()));
    return tokenizer_.decode(std::span(reply).first(reply.size() - 1));
  };
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const std::string text = write(Drafting::kLayer, seed);
    EXPECT_EQ(text, write(Drafting::kNone, seed));
    const auto point = nlohmann::json::parse(text);
    EXPECT_EQ(point.size(), 2);
    EXPECT_LE(point.at("x").get<unsigned>(), 99);
    for (const auto& tag : point.at("tags")) EXPECT_TRUE(tag == "a" || tag == "é");
  }
}

}  // namespace
}  // namespace varve
