#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

// A conversation in no API's dialect. JSON is carried as text, which keeps the order of its keys.

namespace varve {

struct PromptImage;

/// OpenAI's "developer" is kSystem.
enum class Role { kSystem, kUser, kAssistant, kTool };

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< A JSON object. Empty means none.

  /// `arguments`, with an ending if they break off as those of a reply that was cut short do.
  std::string whole_arguments() const;
};

struct ShownImage {
  std::size_t part;                           ///< Of its message: an empty one, which it stands for.
  std::string address;                        ///< A data URL, a web address or a path.
  std::string field;                          ///< Where the request has it.
  std::shared_ptr<const PromptImage> opened;  ///< A prompt needs this. It has no place yet.
};

struct Message {
  Role role = Role::kUser;
  std::vector<std::string> parts;    ///< Joined with nothing between them.
  std::string reasoning;             ///< kAssistant. A `<think>` block that opens the text is understood too.
  std::vector<ToolCall> tool_calls;  ///< kAssistant.
  std::string tool_call_id;          ///< kTool: the call that this answers.
  std::vector<ShownImage> images;    ///< In order. A prompt shows those of kUser and kTool.

  std::string text() const;
};

/// What an assistant thought, and what it then said.
struct Utterance {
  explicit Utterance(const Message& reply);

  std::string reasoning;
  std::string text;
};

struct Tool {
  std::string name;
  std::string definition;  ///< The JSON `{"type": "function", "function": {"name", "description", "parameters"}}`.
  std::string schema;      ///< Those parameters; empty if there are none.
  bool deferred = false;   ///< It can be called, but the prompt's list of tools leaves it out.
  bool strict = false;     ///< Its calls must fit its schema.
};

/// What is left unset is up to the template.
struct TemplateOptions {
  bool add_generation_prompt = true;
  std::optional<bool> enable_thinking;
  std::optional<std::string> reasoning_effort;  ///< none, off, minimal, low, medium, high, xhigh or max.
  std::string arguments;  ///< `chat_template_kwargs`: a JSON object of more variables, which override those above.
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  TemplateOptions options;
  std::string prefill;  ///< The first words of the reply, which the model continues.
};

}  // namespace varve
