#include "text/marker_trie.h"

#include <algorithm>

namespace varve {

MarkerTrie::MarkerTrie(const Vocabulary& vocabulary) : nodes_(1) {
  for (TokenId token = 0; token < vocabulary.size(); ++token) {
    const TokenKind kind = vocabulary.kind(token);
    if (kind != TokenKind::kControl && kind != TokenKind::kUserDefined) continue;
    std::size_t node = 0;
    for (const char byte : vocabulary.bytes(token)) {
      node = nodes_[node].children.try_emplace(byte, nodes_.size()).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
    }
    nodes_[node].token = token;
    hold_whitespace_ = hold_whitespace_ || vocabulary.bytes(token).find_first_of(" \n") != std::string_view::npos;
  }
  for (const auto& [byte, node] : nodes_.front().children) starts_one_[static_cast<unsigned char>(byte)] = true;
}

std::size_t MarkerTrie::skip(std::string_view text) const {
  return std::ranges::find_if(text, [&](unsigned char byte) { return starts_one_[byte]; }) - text.begin();
}

MarkerTrie::Match MarkerTrie::match(std::string_view text) const {
  Match match;
  const Node* node = nodes_.data();
  for (const char byte : text) {
    const auto child = node->children.find(byte);
    if (child == node->children.end()) break;
    node = &nodes_[child->second];
    ++match.followed;
    if (node->token) {
      match.token = node->token;
      match.size = match.followed;
    }
  }
  return match;
}

}  // namespace varve
