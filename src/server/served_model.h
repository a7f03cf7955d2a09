#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "chat/grammar.h"
#include "chat/prompter.h"
#include "server/engine_keeper.h"
#include "server/image_reader.h"
#include "server/journal.h"
#include "server/preferences.h"
#include "server/submission.h"
#include "text/tokenizer.h"

namespace varve {

/// All that requests need of one model. Any number of threads may share it.
class ServedModel {
 public:
  /// Reads the tokenizer and the template, and then starts the engine. `load` is called again after an unload. With
  /// `until_loaded`, the first load waits for a request too.
  ServedModel(std::string name, const Metadata& metadata, const Engine::Loader& load,
              std::vector<std::string> shortcuts = {}, Preferences preferences = {},
              std::optional<Limits> until_loaded = {}, std::optional<Sight> sight = {});

  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  const std::string& template_text() const { return template_text_; }
  /// The names of those that it was loaded with.
  const std::vector<std::string>& shortcuts() const { return shortcuts_; }
  const Preferences& preferences() const { return preferences_; }
  /// In seconds since 1970.
  std::int64_t loaded_at() const { return loaded_at_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  Prompter& prompter() { return prompter_; }
  const Grammars& grammars() const { return grammars_; }
  bool sees() const { return images_.sees(); }
  Limits limits() const { return keeper_.limits(); }
  EngineKeeper& keeper() { return keeper_; }
  const Journal& journal() const { return journal_; }

  /// Queues a request, without waiting for an unloaded model. Throws RequestError or QueueFull.
  Submission submit(Request request, LikelyCause likely_cause = {});
  /// The prompt and the reply of the request that was last answered, up to any image.
  Tokens last_conversation() const;

  /// These two throw RequestError.
  Prompt prompt(Conversation conversation);
  std::string prompt_text(Conversation conversation);
  /// Requests with this model's end tokens and default sampling.
  Request completion_request(Tokens prompt) const;
  Request chat_request(const Prompt& prompt) const;

 private:
  /// With the owner's preferences, and its images opened.
  Conversation completed(Conversation conversation);
  Request request(Tokens prompt, const Sampling& defaults) const;

  std::string name_;
  std::string path_;
  std::string template_text_;
  std::vector<std::string> shortcuts_;
  Preferences preferences_;
  Sampling for_text_, for_chat_, for_thinking_;
  Tokenizer tokenizer_;
  ChatTemplate chat_template_;
  Prompter prompter_{chat_template_, tokenizer_};
  Grammars grammars_{tokenizer_};
  ImageReader images_;
  Journal journal_;
  std::atomic<std::uint64_t> submitted_ = 0;
  mutable std::mutex mutex_;
  Tokens last_conversation_;
  EngineKeeper keeper_;
  std::int64_t loaded_at_;
};

}  // namespace varve
