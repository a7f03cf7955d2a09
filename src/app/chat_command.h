#pragma once

#include <iosfwd>
#include <optional>
#include <string>

#include "app/model_options.h"

namespace varve {

class ServedModel;

struct ChatOptions {
  ModelOptions model;
  std::string system;
  std::optional<bool> thinking;
  std::optional<float> temperature;
  std::optional<int> max_tokens;  // of each reply
};

struct Console {
  std::istream& in;
  std::ostream& answers;
  std::ostream& asides;      ///< The reasoning, the invitation to type, and notices.
  bool interactive = false;  ///< Someone is typing, so a message that is refused need not end the conversation.
  bool styled = false;       ///< `asides` understands ANSI styles.
};

/// Takes each line of input as a message, and streams the reply, until the input ends.
void converse(ServedModel& model, const ChatOptions& options, const Console& console);

int run_chat(const ChatOptions& options);

}  // namespace varve
