#include "engine/prefix_tree.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

namespace varve {
namespace {

/// A conversation is about this many times likelier to go on from its end than from a given point inside it.
constexpr double kOddsOfAnEnd = 8;

int common_length(std::span<const TokenId> a, std::span<const TokenId> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

bool starts_with(std::span<const TokenId> text, std::span<const TokenId> start) {
  return common_length(text, start) == std::ssize(start);
}

}  // namespace

Reuse PrefixTree::find(std::span<const TokenId> text) {
  Node& node = last_within(text);
  use(node);
  int beyond = 0;
  for (const Node* child : node.children) {
    beyond = std::max(beyond, common_length(text.subspan(node.length), child->edge));
  }
  const int shared = node.length + beyond;
  return {.length = node.length,
          .snapshot = node.snapshot,
          .shared = shared,
          .diverges = !node.children.empty() && shared < std::ssize(text)};
}

void PrefixTree::favour(std::span<const TokenId> text) {
  Node& node = last_within(text);
  if (node.length < std::ssize(text)) return;
  ++node.favours;
  node.base_worth = evicted_worth_;
}

void PrefixTree::add(std::span<const TokenId> text, std::shared_ptr<const Executor::Snapshot> snapshot) {
  Node* node = &last_within(text);
  if (node->length < std::ssize(text)) {
    Node& parent = *node;
    node = &nodes_.emplace_back(Node{.parent = &parent,
                                     .edge = {text.begin() + parent.length, text.end()},
                                     .length = static_cast<int>(text.size())});
    for (Node* sibling : std::exchange(parent.children, {node})) {
      if (starts_with(sibling->edge, node->edge)) {
        sibling->edge.erase(sibling->edge.begin(), sibling->edge.begin() + std::ssize(node->edge));
        sibling->parent = node;
      }
      sibling->parent->children.push_back(sibling);
    }
  }
  node->snapshot = std::move(snapshot);
  use(*node);
}

bool PrefixTree::evict() {
  if (nodes_.empty()) return false;
  Node& least = least_worth();
  evicted_worth_ = std::max(evicted_worth_, worth(least));
  least.parent->base_worth = std::max(least.parent->base_worth, least.base_worth);  // it now serves in its place
  remove(least);
  return true;
}

std::vector<KeptText> PrefixTree::claim_doomed(int least_length) {
  if (nodes_.empty()) return {};
  Node& end = least_worth();
  if (!end.children.empty() || end.claimed) return {};
  const Node* fork = end.parent;
  while (fork != &root_ && fork->children.size() == 1) fork = fork->parent;
  if (end.length - fork->length < least_length) return {};

  for (Node* node = &end; node != fork; node = node->parent) node->claimed = true;
  std::vector<KeptText> texts = {kept_text(end)};
  if (end.parent->length >= least_length) texts.push_back(kept_text(*end.parent));
  return texts;
}

void PrefixTree::forget(std::span<const TokenId> text) {
  for (Node* node = &last_within(text); node != &root_;) remove(*std::exchange(node, node->parent));
}

std::vector<CachedConversation> PrefixTree::conversations() const {
  std::vector<CachedConversation> found;
  for (auto end = nodes_.rbegin(); end != nodes_.rend(); ++end) {
    if (!end->children.empty()) continue;
    CachedConversation& conversation = found.emplace_back(CachedConversation{.tokens = end->length});
    for (const Node* node = &*end; node != &root_; node = node->parent) {
      ++conversation.checkpoints;
      if (node->children.size() > 1) conversation.shared_tokens = std::max(conversation.shared_tokens, node->length);
    }
  }
  return found;
}

std::vector<KeptText> PrefixTree::ends(int least_length) const {
  std::vector<const Node*> chosen;
  for (auto end = nodes_.rbegin(); end != nodes_.rend(); ++end) {
    if (!end->children.empty()) continue;
    for (const Node* node : std::array<const Node*, 2>{&*end, end->parent}) {
      if (node->length >= least_length && std::ranges::count(chosen, node) == 0) chosen.push_back(node);
    }
  }
  std::vector<KeptText> texts;
  for (const Node* last : chosen) texts.push_back(kept_text(*last));
  return texts;
}

KeptText PrefixTree::kept_text(const Node& last) const {
  Tokens text(last.length);
  for (const Node* node = &last; node != &root_; node = node->parent) {
    std::ranges::copy(node->edge, text.begin() + node->parent->length);
  }
  return {std::move(text), last.snapshot};
}

PrefixTree::Node& PrefixTree::least_worth() {
  const Node& latest = nodes_.back();
  return *std::ranges::min_element(
      nodes_, {}, [&](const Node& node) { return std::tuple(&node == &latest, &node == latest.parent, worth(node)); });
}

PrefixTree::Node& PrefixTree::last_within(std::span<const TokenId> text) {
  for (Node* node = &root_;;) {
    const auto next = std::ranges::find_if(
        node->children, [&](const Node* child) { return starts_with(text.subspan(node->length), child->edge); });
    if (next == node->children.end()) return *node;
    node = *next;
  }
}

void PrefixTree::use(Node& node) {
  if (&node == &root_) return;
  node.base_worth = evicted_worth_;
  nodes_.splice(nodes_.end(), nodes_, std::ranges::find(nodes_, &node, [](Node& other) { return &other; }));
}

double PrefixTree::worth(const Node& node) const {
  // The end of a conversation that has not gone another way, and a point that requests keep naming, are expected to
  // serve exactly, however near the checkpoint before them is.
  const bool expected = node.favours > 1 || (node.children.empty() && node.parent->children.size() == 1);
  const double saved = std::max(static_cast<double>(node.edge.size()), expected ? node.length / kOddsOfAnEnd : 0);
  // The pages of a checkpoint with children are theirs too.
  if (node.children.empty()) return node.base_worth + kOddsOfAnEnd * saved / (state_tokens_ + saved);
  return node.base_worth + (node.favours > 0 ? kOddsOfAnEnd : 1) * saved / std::max(state_tokens_, 1);
}

void PrefixTree::remove(Node& node) {
  std::erase(node.parent->children, &node);
  for (Node* child : node.children) {
    child->edge.insert(child->edge.begin(), node.edge.begin(), node.edge.end());
    child->parent = node.parent;
    node.parent->children.push_back(child);
  }
  nodes_.erase(std::ranges::find(nodes_, &node, [](Node& other) { return &other; }));
}

}  // namespace varve
