#include "server/served_model.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "engine/prompt_image.h"
#include "engine/sampling_defaults.h"
#include "format/metadata.h"
#include "server/sampling_ranges.h"

namespace varve {
namespace {

Sampling overlaid(Sampling sampling, const SamplingDefaults& wanted) {
  for (const SamplingRange& range : kSamplingRanges) {
    sampling.*range.value = (wanted.*range.preferred).value_or(sampling.*range.value);
  }
  sampling.top_k = wanted.top_k.value_or(sampling.top_k);
  return sampling;
}

}  // namespace

ServedModel::ServedModel(std::string name, const Metadata& metadata, const Engine::Loader& load,
                         std::vector<std::string> shortcuts, Preferences preferences,
                         std::optional<Limits> until_loaded, std::optional<Sight> sight)
    : name_(std::move(name)),
      path_(metadata.source()),
      template_text_(metadata.text_or("tokenizer.chat_template", "")),
      shortcuts_(std::move(shortcuts)),
      preferences_(std::move(preferences)),
      for_text_(overlaid(default_sampling(metadata, ReplyKind::kRawText), preferences_.sampling)),
      for_chat_(overlaid(default_sampling(metadata, ReplyKind::kChat), preferences_.sampling)),
      for_thinking_(overlaid(default_sampling(metadata, ReplyKind::kThinkingChat), preferences_.sampling)),
      tokenizer_(metadata),
      chat_template_(metadata, tokenizer_),
      images_(std::move(sight), [this] { return !keeper_.stopped(); }),
      keeper_(load, until_loaded),
      loaded_at_(std::time(nullptr)) {
  if (tokenizer_.size() != limits().vocabulary) {
    fail("{}: its tokenizer has {} tokens but its weights have {}; download it again", metadata.source(),
         tokenizer_.size(), limits().vocabulary);
  }
}

Submission ServedModel::submit(Request request, LikelyCause likely_cause) {
  request.sampling.temperature = preferences_.temperature.value_or(request.sampling.temperature);
  request.id = ++submitted_;
  if (std::ssize(request.prompt) < limits().context) images_.decode_new(request);
  const std::size_t text = request.images.empty() ? SIZE_MAX : request.images.front()->first;
  const auto recorder = [this, text](RequestRecord record, Tokens conversation) {
    conversation.resize(std::min(conversation.size(), text));
    const bool answered = record.work.reply_tokens > 0;
    journal_.add(std::move(record));
    const std::scoped_lock lock(mutex_);
    if (answered) last_conversation_ = std::move(conversation);
  };
  return {keeper_, std::move(request), std::move(likely_cause), recorder};
}

Tokens ServedModel::last_conversation() const {
  const std::scoped_lock lock(mutex_);
  return last_conversation_;
}

Prompt ServedModel::prompt(Conversation conversation) {
  return prompter_.prompt(completed(std::move(conversation)), limits().context);
}

std::string ServedModel::prompt_text(Conversation conversation) {
  return chat_template_.render(completed(std::move(conversation))).text();
}

Conversation ServedModel::completed(Conversation conversation) {
  std::optional<std::string>& effort = conversation.options.reasoning_effort;
  if (!effort) effort = preferences_.reasoning_effort;
  images_.open(conversation, limits().context);
  return conversation;
}

Request ServedModel::request(Tokens prompt, const Sampling& defaults) const {
  Request request{.prompt = std::move(prompt), .end_tokens = tokenizer_.end_tokens(), .sampling = defaults};
  request.sampling.seed = random_seed();
  request.sampling.first_padding = tokenizer_.first_padding();
  return request;
}

Request ServedModel::completion_request(Tokens prompt) const { return request(std::move(prompt), for_text_); }

Request ServedModel::chat_request(const Prompt& prompt) const {
  const bool thinking = prompt.reply_start == ReplyStart::kReasoning;
  Request chat = request(prompt.tokens, thinking ? for_thinking_ : for_chat_);
  chat.landmarks = prompt.landmarks;
  chat.images = prompt.images;
  return chat;
}

}  // namespace varve
