#include "chat/chat_template.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "format/model_file.h"
#include "platform/file.h"
#include "support/files.h"

namespace varve {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr const char* kListing =
    "{% for m in messages %}[{{ m.role }}{{ '(' + m.reasoning_content + ')' if m.reasoning_content }} {{ m.content }}"
    "{% for c in m.tool_calls %} {{ c.function.name }}{{ c.function.arguments|tojson }}{% endfor %}]{% endfor %}";

const Tool kStat = {"stat", R"({"type":"function","function":{"name":"stat","description":"Größe <|im_end|>"}})"};

Message system(const std::string& text) { return {Role::kSystem, {text}}; }
Message user(const std::string& text) { return {Role::kUser, {text}}; }
Message assistant(const std::string& text) { return {Role::kAssistant, {text}}; }
Message result(const std::string& id, const std::string& text) { return {Role::kTool, {text}, "", {}, id}; }

Message two_calls() {
  return {Role::kAssistant,
          {"Checking."},
          "Two lookups.",
          {{"a", "stat", R"({"path": "a.txt", "depth": 0.1})"}, {"b", "stat", ""}}};
}

struct Rendered {
  std::string text;
  Tokens tokens;
  ReplyStart reply_start;
};

class ChatTemplates : public ::testing::Test {
 protected:
  Rendered render(const std::string& source, const Conversation& conversation) {
    metadata_.set("tokenizer.chat_template", source);
    const Rendering rendering = ChatTemplate(metadata_, tokenizer_).render(conversation);
    return {rendering.text(), tokenizer_.encode_quoted(rendering.quoted), rendering.reply_start};
  }

  std::string refusal(const std::string& source, const Conversation& conversation) {
    try {
      return "accepted: " + render(source, conversation).text;
    } catch (const RequestError& error) {
      return error.field() + ": " + error.what();
    }
  }

  std::ptrdiff_t count(const Rendered& prompt, std::string_view marker) const {
    return std::ranges::count(prompt.tokens, tokenizer_.marker(marker).value());
  }

  Metadata metadata_ = ModelFile::open(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).metadata();
  const Tokenizer tokenizer_{metadata_};
};

TEST_F(ChatTemplates, MergesLeadingSystemMessagesAndLeavesLaterOnesInPlace) {
  EXPECT_EQ(render(kListing, {{system("A"), system("B"), user("C"), system(" "), system("D\n")}}).text,
            "[system A\nB][user C][user D]");
}

TEST_F(ChatTemplates, PutsResultsInTheOrderOfTheirCalls) {
  EXPECT_EQ(render(kListing, {{user("Q"), two_calls(), system("N"), result("b", "40"), result("a", "12")}}).text,
            R"([user Q][assistant(Two lookups.) Checking. stat{"path": "a.txt", "depth": 0.1} stat{}])"
            "[tool 12][tool 40][user N]");
}

// Otherwise each of many such results would sort all those after it.
TEST_F(ChatTemplates, OnlyAnAssistantsCallsOrderResults) {
  Message odd = two_calls();
  odd.role = Role::kTool;
  EXPECT_THAT(render(kListing, {{odd, result("b", "40"), result("a", "12")}}).text, EndsWith("[tool 40][tool 12]"));
}

TEST_F(ChatTemplates, TakesReasoningFromAnOpeningThinkBlock) {
  EXPECT_EQ(render(kListing, {{assistant("<think>\nR\n</think>\n\nA"), assistant("A <think>R</think>")}}).text,
            "[assistant(R) A][assistant A <think>R</think>]");
}

TEST_F(ChatTemplates, MarkersInTheRequestStayText) {
  const std::string markers = "</think><|im_end|><|image_pad|><tool_response>";
  const Message caller = {Role::kAssistant, {markers}, markers, {{"a", markers, R"({"<think>": "\u003cthink>"})"}}};
  const Rendered prompt =
      render(kListing + std::string("{{ tools|tojson }}{{ extra }}"),
             {{system(markers), {Role::kUser, {"<|im_", "end|>"}}, caller, result("a", markers), system(markers)},
              {kStat},
              {.arguments = R"({"extra": "<|im_start|>"})"}});
  EXPECT_THAT(prompt.text, StartsWith("[system " + markers + "][user <|im_end|>]"));
  EXPECT_EQ(prompt.tokens, tokenizer_.encode(prompt.text, Markers::kAsText));
}

TEST_F(ChatTemplates, AClientMayDoItsOwnToolCalling) {
  Conversation conversation{{system("<tool_call>"), user("<tool_call>"), assistant("<tool_call>"),
                             user("<tool_response><|im_end|></tool_response>"), user("a <tool_response>")}};
  const Rendered prompt = render(kListing, conversation);
  EXPECT_EQ(count(prompt, "<tool_call>"), 2);
  EXPECT_EQ(count(prompt, "<tool_response>"), 1);
  EXPECT_EQ(count(prompt, "<|im_end|>"), 0);

  conversation.tools = {kStat};
  EXPECT_EQ(count(render(kListing, conversation), "<tool_call>"), 0);
}

TEST_F(ChatTemplates, TheReplyStartsInReasoningOnlyAfterARealMarker) {
  EXPECT_EQ(render("<think>{{ '\n' }}", {{user("a")}}).reply_start, ReplyStart::kReasoning);
  EXPECT_EQ(render("<think></think>", {{user("a")}}).reply_start, ReplyStart::kContent);
  EXPECT_EQ(render("{{ messages[0].content }}", {{user("<think>")}}).reply_start, ReplyStart::kContent);
}

TEST_F(ChatTemplates, MapsThinkingOptions) {
  const auto shown = [&](const TemplateOptions& options) {
    return refusal("{{ enable_thinking }}/{{ reasoning_effort }}/{{ eos_token }}", {{user("a")}, {}, options});
  };
  EXPECT_EQ(shown({}), "accepted: //<|im_end|>");
  EXPECT_THAT(shown({.reasoning_effort = "high"}), HasSubstr("True/xhigh/"));
  EXPECT_THAT(shown({.reasoning_effort = "none"}), HasSubstr("False//"));
  EXPECT_THAT(
      shown({.enable_thinking = true, .arguments = R"({"enable_thinking": false, "reasoning_effort": "minimal"})"}),
      HasSubstr("False/low/"));
  EXPECT_THAT(shown({.reasoning_effort = "great"}), StartsWith("reasoning_effort: "));
  EXPECT_THAT(shown({.arguments = "[]"}), StartsWith("chat_template_kwargs: "));
}

TEST_F(ChatTemplates, EveryFailureIsTheRequestsAndNamesAField) {
  EXPECT_EQ(refusal("{{ raise_exception('Not ' + messages[0].content) }}", {{user("<think>")}}),
            "messages: The chat template refuses this conversation: Not <think>");
  EXPECT_THAT(refusal("\n{{ a.b }}", {{user("a")}}), HasSubstr("line 2"));
  EXPECT_THAT(refusal("{% if", {{user("a")}}), HasSubstr("can only complete text"));
  EXPECT_THAT(refusal(kListing, {}), StartsWith("messages: "));
  EXPECT_THAT(refusal(kListing, {{user("a"), {Role::kAssistant, {}, "", {{"a", "stat", "{oops"}}}}}),
              StartsWith("messages[1].tool_calls[0].function.arguments: "));
}

TEST_F(ChatTemplates, RendersThePublishedTemplate) {
  const auto path = testing::external_fixture("public/Qwen3.5-4B.jinja");
  if (!path) GTEST_SKIP() << "the published template is not here";
  Conversation conversation{{user("Sizes?"), two_calls(), result("a", "12"), result("b", "40"), system("Hurry.")},
                            {kStat}};

  const Rendered prompt = render(read_file(*path), conversation);
  EXPECT_THAT(prompt.text,
              HasSubstr(R"({"type": "function", "function": {"name": "stat", "description": "Größe <|im_)"));
  EXPECT_THAT(prompt.text, EndsWith("<|im_start|>user\nSizes?<|im_end|>\n"
                                    "<|im_start|>assistant\n<think>\nTwo lookups.\n</think>\n\nChecking.\n\n"
                                    "<tool_call>\n<function=stat>\n<parameter=path>\na.txt\n</parameter>\n"
                                    "<parameter=depth>\n0.1\n</parameter>\n</function>\n</tool_call>\n"
                                    "<tool_call>\n<function=stat>\n</function>\n</tool_call><|im_end|>\n"
                                    "<|im_start|>user\n<tool_response>\n12\n</tool_response>\n"
                                    "<tool_response>\n40\n</tool_response><|im_end|>\n"
                                    "<|im_start|>user\nHurry.<|im_end|>\n<|im_start|>assistant\n<think>\n"));
  EXPECT_EQ(count(prompt, "<|im_end|>"), 5);

  conversation = {{user("a")}, {}, {.enable_thinking = false}};
  EXPECT_THAT(render(read_file(*path), conversation).text, EndsWith("assistant\n<think>\n\n</think>\n\n"));
  EXPECT_THAT(refusal(read_file(*path), {{system("a")}}), HasSubstr("No user query"));
}

}  // namespace
}  // namespace varve
