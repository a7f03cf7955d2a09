#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"

namespace varve {

struct ReplyPart {
  enum class Kind { kReasoning, kContent, kCall };

  Kind kind;
  std::string text;  ///< Of a call: its arguments, which add up to a JSON object unless the reply is cut short.
  std::string name;  ///< Of the tool, in the part that begins a call.

  /// Whether this is more of a part of the kind `previous`.
  bool continues(Kind previous) const { return kind == previous && name.empty(); }
  bool operator==(const ReplyPart&) const = default;
};

/// A reply or the next stretch of one, in the order written. The stretches add up to the same parts however it is cut.
class Reply {
 public:
  void add(ReplyPart part);
  void add(const Reply& next);

  const std::vector<ReplyPart>& parts() const { return parts_; }
  bool empty() const { return parts_.empty(); }
  std::string reasoning() const { return text_of(ReplyPart::Kind::kReasoning); }
  std::string content() const { return text_of(ReplyPart::Kind::kContent); }

  /// A whole reply as a client would send it back, but for the ids of its calls.
  Message as_message() const;

 private:
  std::string text_of(ReplyPart::Kind kind) const;

  std::vector<ReplyPart> parts_;
};

}  // namespace varve
