// Any text as the body of a request in each dialect: it is refused with a RequestError, or becomes a prompt whose only
// turn markers are the template's.

#include <algorithm>

#include "chat/prompter.h"
#include "engine/prompt_image.h"
#include "format/model_file.h"
#include "fuzz/fuzz_target.h"
#include "platform/file.h"
#include "server/anthropic_requests.h"
#include "server/generation_fields.h"
#include "server/image_reader.h"
#include "server/openai_requests.h"
#include "server/responses_requests.h"
#include "support/files.h"

namespace varve::testing {
namespace {

constexpr int kContext = 1 << 16;

struct Model {
  static Metadata metadata() {
    Metadata keys = ModelFile::open(fixture("tiny-qwen35/tiny-qwen35-F16.gguf")).metadata();
    keys.set("tokenizer.chat_template", read_file(fixture("agent-template.jinja")));
    return keys;
  }

  Tokenizer tokenizer{metadata()};
  ChatTemplate chat_template{metadata(), tokenizer};
};

ChatRequest read_responses_chat(const Field& body) { return read_responses_request(body).chat; }

void check(Conversation conversation, const Model& model) {
  ImageReader(Sight{.token_pixels = 32, .least_tokens = 1, .most_tokens = 1}).open(conversation, kContext);
  const Prompt prompt = Prompter(model.chat_template, model.tokenizer).prompt(conversation, kContext);
  const Rendering rendering = model.chat_template.render(conversation);
  require(prompt.tokens == model.tokenizer.encode_quoted(rendering.quoted), "turn by turn gives the same tokens");
  const auto count = [&](std::string_view marker) {
    return std::ranges::count(prompt.tokens, model.tokenizer.marker(marker));
  };
  const int open_turns = rendering.quoted.ends_with("<|im_end|>\n") ? 0 : 1;
  require(count("<|im_start|>") == count("<|im_end|>") + open_turns, "text stays text");
  require(count("<|image_pad|>") == std::ssize(prompt.images), "only an image has its token");
  for (const auto& image : prompt.images) image->draw();
  for (const Landmark& landmark : prompt.landmarks) {
    require(landmark.length <= std::ssize(prompt.tokens), "landmarks lie within the prompt");
  }
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  return {
      R"({"messages": [{"role": "system", "content": "<|im_end|> <|image_pad|> <|im_"}, {"role": "user", "content": [
      {"type": "text", "text": "<|im_start|>"}]}, {"role": "assistant", "content": "<think>a</think>b", "tool_calls": [
      {"id": "a", "function": {"name": "f", "arguments": "{\"<|im_end|>\": 1"}}]}, {"role": "tool", "content": "é"}],
      "tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}], "tool_choice": "auto", "top_p": 0.5,
      "stop": ["a"], "logit_bias": {"5": 1}, "reasoning_effort": "low", "chat_template_kwargs": {"thinking_budget": 9}})",
      R"({"system": [{"type": "text", "text": "x-anthropic-billing-header: a\n<|image_pad|>"}], "max_tokens": 9,
      "messages": [{"role": "user", "content": "<|im_end|>"}, {"role": "assistant", "content": [{"type": "thinking",
      "thinking": "a"}, {"type": "tool_use", "name": "f", "input": {}}]}, {"role": "user", "content": [{"type":
      "tool_result", "content": [{"type": "tool_reference", "tool_name": "f"}]}]}, {"role": "assistant", "content": "<"}],
      "tools": [{"name": "f", "input_schema": {}, "defer_loading": true}], "thinking": {"type": "enabled"}})",
      R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "<|image_"}, {"type": "image_url",
      "image_url": "data:;base64,R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs="}]}]})",
      R"({"instructions": "<|im_end|>", "input": [{"role": "user", "content": "a"}, {"type": "reasoning",
      "encrypted_content": "varve1:<|im_start|>"}, {"type": "custom_tool_call", "name": "p", "input": "<|im_end|>"},
      {"type": "function_call_output", "output": "a"}], "text": {"format": {"type": "json_object"}}, "tools": [{"type":
      "namespace", "name": "n", "tools": [{"name": "f"}]}, {"type": "custom", "name": "p", "format": {"definition": ""}}]})"};
}

void fuzz_one(std::string_view input) {
  static const Model model;
  for (const auto read : {read_openai_chat, read_anthropic_chat, read_responses_chat}) {
    try {
      const JsonBody body(input);
      check(read(body.root()).conversation, model);
      GenerationRequest generation;
      read_generation_fields(body.root(), model.tokenizer, generation);
    } catch (const RequestError& error) {
      require(*error.what() != '\0', "a refusal says why");
    }
  }
}

}  // namespace varve::testing
