#include "chat/chat_template.h"

#include <optional>
#include <utility>

#include "base/log.h"
#include "chat/template_variables.h"
#include "format/metadata.h"
#include "text/jinja/template.h"

namespace varve {
namespace {

/// `bos_token` and `eos_token`, for the templates that write them.
jinja::Mapping named_tokens(const Metadata& metadata, const Tokenizer& tokenizer) {
  jinja::Mapping tokens;
  for (const std::string_view name : {"bos_token", "eos_token"}) {
    const std::int64_t id = metadata.integer_or(message("tokenizer.ggml.{}_id", name), -1);
    if (id >= 0 && id < tokenizer.size()) tokens.set(name, tokenizer.bytes(static_cast<TokenId>(id)));
  }
  return tokens;
}

/// `quoted` is a prompt in which only real markers are spelled out.
ReplyStart reply_start(std::string_view quoted, const Tokenizer& tokenizer) {
  const bool thinking = tokenizer.marker("<think>") && trim_end(quoted).ends_with("<think>");
  return thinking ? ReplyStart::kReasoning : ReplyStart::kContent;
}

}  // namespace

struct ChatTemplate::Parts {
  Parts(const Metadata& metadata, const Tokenizer& model_tokenizer)
      : tokenizer(model_tokenizer), tokens(named_tokens(metadata, tokenizer)) {
    try {
      if (!metadata.contains("tokenizer.chat_template")) fail("it has none");
      program.emplace(metadata.text("tokenizer.chat_template"));
    } catch (const Error& error) {
      defect = message("The model's chat template cannot be used ({}), so it can only complete text.", error.what());
      log_warning("{}: {}", metadata.source(), defect);
    }
  }

  std::string render(const Conversation& conversation) const {
    if (!program) throw RequestError("messages", defect);
    try {
      jinja::Mapping variables = template_variables(conversation, tokenizer);
      for (const auto& [name, text] : tokens) variables.set(name, text);
      return without_disguises(program->render(variables));
    } catch (const RequestError&) {
      throw;
    } catch (const jinja::Refusal& refusal) {
      throw RequestError("messages", "The chat template refuses this conversation: " + readable(refusal));
    } catch (const Error& error) {
      throw RequestError("messages", "The chat template fails on this conversation: " + readable(error));
    }
  }

  static std::string readable(const Error& error) { return valid_utf8(Tokenizer::unquote(error.what())); }

  const Tokenizer& tokenizer;
  jinja::Mapping tokens;
  std::optional<jinja::Template> program;
  std::string defect;  // why there is no program
};

ChatTemplate::ChatTemplate(const Metadata& metadata, const Tokenizer& tokenizer)
    : parts_(std::make_unique<Parts>(metadata, tokenizer)) {}

ChatTemplate::~ChatTemplate() = default;

Rendering ChatTemplate::render(const Conversation& conversation) const {
  std::string quoted = parts_->render(conversation) + parts_->tokenizer.quote(conversation.prefill);
  const ReplyStart start = reply_start(quoted, parts_->tokenizer);
  return {std::move(quoted), start};
}

}  // namespace varve
