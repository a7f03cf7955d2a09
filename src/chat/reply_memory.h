#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include "base/ids.h"
#include "chat/conversation.h"
#include "chat/recent_map.h"

namespace varve {

/// A place in a conversation: a hash of all the tokens before it.
class PromptPlace {
 public:
  void add(std::span<const TokenId> tokens);
  std::uint64_t hash() const { return hash_; }

 private:
  std::uint64_t hash_ = 0;
};

/// An assistant's turn as the model went through it, without its end token.
struct WrittenTurn {
  Tokens tokens;
  int opening = 0;  ///< How many of them the prompt supplied.
};

/// Clients return replies trimmed, with arguments sorted or spaced anew, and as text that may be cut into other tokens.
/// This finds the tokens that the model wrote, which are the ones that the prompt cache holds.
class ReplyMemory {
 public:
  void keep(PromptPlace place, const Message& reply, WrittenTurn turn);
  /// Null unless a reply was kept there with the same text and thinking after trimming, and the same calls as values.
  std::shared_ptr<const WrittenTurn> find(PromptPlace place, const Message& reply);

  /// Conversations that are saved across a restart need their replies too. This reads those that were left in `folder`
  /// by a model with as many tokens, and leaves its own there when it is destroyed, if the folder exists by then. A
  /// failure is only a warning.
  void persist_in(const std::filesystem::path& folder, int vocabulary);
  ~ReplyMemory();

 private:
  static constexpr std::size_t kBudgetBytes = std::size_t{16} << 20;

  void put(std::string_view key, WrittenTurn turn);
  void save() const;
  void load(int vocabulary);

  RecentMap<WrittenTurn> turns_{kBudgetBytes};
  std::filesystem::path path_;
};

}  // namespace varve
