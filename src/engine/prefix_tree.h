#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "engine/executor.h"

namespace varve {

/// Where a prompt can be taken up. Recurrent state cannot be cut back, so that is only ever at a checkpoint.
struct Reuse {
  int length = 0;
  std::shared_ptr<const Executor::Snapshot> snapshot;  // null at length 0
  /// How far the prompt agrees with any text in the tree; at least `length`.
  int shared = 0;
  bool diverges = false;  // that text and the prompt both go on, in different ways
  bool from_disk = false;
};

struct KeptText {
  Tokens text;
  std::shared_ptr<const Executor::Snapshot> snapshot;  // that has read it
};

/// A text that no checkpoint goes on from.
struct CachedConversation {
  int tokens;
  int shared_tokens;  // up to its last checkpoint that another conversation has too
  int checkpoints;    // along it

  bool operator==(const CachedConversation&) const = default;
};

/// The checkpoints of all conversations, each under the longest other that its text starts with.
///
/// A checkpoint is worth the tokens that it saves over its parent for each byte that evicting it would free, plus the
/// worth of the last one evicted before it was last used. So a long conversation outlasts many short side requests, but
/// not for ever, and the checkpoints inside it thin out as they age.
class PrefixTree {
 public:
  /// A state takes as much memory as the pages of `state_tokens` tokens.
  explicit PrefixTree(int state_tokens) : state_tokens_(state_tokens) {}

  int size() const { return static_cast<int>(nodes_.size()); }

  /// The last checkpoint within `text`, which counts as used.
  Reuse find(std::span<const TokenId> text);
  /// Says that a checkpoint of just `text`, if there is one, is as likely to be needed as a conversation's end.
  void favour(std::span<const TokenId> text);
  /// `snapshot` has read `text`, which is not empty. It replaces any other that has.
  void add(std::span<const TokenId> text, std::shared_ptr<const Executor::Snapshot> snapshot);
  /// Drops the checkpoint of least worth. The latest and its parent, which a next turn needs one of, go last. False if
  /// there is none.
  bool evict();
  /// If the next to be evicted ends a branch of `least_length` tokens, it and the checkpoint before it. Each
  /// conversation is given once, and not again for each of its checkpoints.
  std::vector<KeptText> claim_doomed(int least_length);
  /// Drops every checkpoint within `text`.
  void forget(std::span<const TokenId> text);
  /// What next turns would go on from: the end of each conversation and then the checkpoint before it, latest first.
  std::vector<KeptText> ends(int least_length) const;
  /// Latest first.
  std::vector<CachedConversation> conversations() const;

 private:
  struct Node {
    Node* parent = nullptr;
    std::vector<Node*> children;  // no edge among them starts with another
    Tokens edge;                  // what follows the parent's text
    int length = 0;
    std::shared_ptr<const Executor::Snapshot> snapshot;
    double base_worth = 0;
    int favours = 0;
    bool claimed = false;  // it, or one below it
  };

  KeptText kept_text(const Node& last) const;
  Node& least_worth();
  Node& last_within(std::span<const TokenId> text);
  void use(Node& node);
  double worth(const Node& node) const;
  void remove(Node& node);

  int state_tokens_;
  Node root_;
  std::list<Node> nodes_;  // the one used last is last
  double evicted_worth_ = 0;
};

}  // namespace varve
