#include "text/byte_pairs.h"

#include <bit>
#include <functional>
#include <queue>
#include <string>
#include <unordered_map>

#include "base/error.h"
#include "format/metadata.h"

namespace varve {

/// A piece's tokens as a linked list, with a heap of the merges that were possible when they were noted.
class BytePairs::Merger {
 public:
  explicit Merger(const BytePairs& pairs) : pairs_(pairs) {}

  void encode(std::string_view piece, Tokens& tokens) {
    symbols_.clear();
    for (const unsigned char byte : piece) {
      const TokenId token = pairs_.byte_tokens_[byte];
      if (token != kNoToken) symbols_.push_back({token, end() - 1, end() + 1});
    }
    for (int at = 0; at < end(); ++at) note(at);

    while (!candidates_.empty()) {
      const std::uint64_t best = candidates_.top();
      candidates_.pop();
      const int at = static_cast<int>(best & 0xFFFF'FFFF);
      const Merge* merge = merge_at(at);
      if (merge != nullptr && merge->rank == best >> 32) join(at, merge->joined);
    }
    for (int at = 0; at < end(); at = symbols_[at].next) tokens.push_back(symbols_[at].token);
  }

 private:
  struct Symbol {
    TokenId token;
    int previous;
    int next;
  };

  int end() const { return static_cast<int>(symbols_.size()); }

  const Merge* merge_at(int at) const {
    if (at < 0 || symbols_[at].token == kNoToken || symbols_[at].next == end()) return nullptr;
    const Merge& merge = pairs_.merges_[pairs_.slot(symbols_[at].token, symbols_[symbols_[at].next].token)];
    return merge.joined == kNoToken ? nullptr : &merge;
  }

  void note(int at) {
    if (const Merge* merge = merge_at(at)) candidates_.push(std::uint64_t{merge->rank} << 32 | at);
  }

  void join(int at, TokenId joined) {
    Symbol& left = symbols_[at];
    Symbol& right = symbols_[left.next];
    left.token = joined;
    left.next = right.next;
    right.token = kNoToken;
    if (left.next != end()) symbols_[left.next].previous = at;
    note(left.previous);
    note(at);
  }

  const BytePairs& pairs_;
  std::vector<Symbol> symbols_;
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> candidates_;  // rank, then place
};

BytePairs::BytePairs(const Metadata& metadata, const Vocabulary& vocabulary) {
  byte_tokens_.fill(kNoToken);
  std::unordered_map<std::string_view, TokenId> ids(vocabulary.size());
  for (TokenId token = 0; token < vocabulary.size(); ++token) {
    if (vocabulary.kind(token) != TokenKind::kOrdinary) continue;
    const std::string_view bytes = vocabulary.bytes(token);
    ids.emplace(bytes, token);
    if (bytes.size() == 1) byte_tokens_[static_cast<unsigned char>(bytes[0])] = token;
  }

  const std::vector<std::string>& lines = metadata.texts("tokenizer.ggml.merges");
  merges_.resize(std::bit_ceil(2 * lines.size() + 1));
  for (std::uint32_t rank = 0; rank < lines.size(); ++rank) {
    const std::string_view line = lines[rank];
    const auto id = [&](const std::string& bytes) {
      const auto found = ids.find(bytes);
      if (found != ids.end()) return found->second;
      fail("{}: tokenizer.ggml.merges[{}] is \"{}\", which is not a pair of its tokens. Download the model again.",
           metadata.source(), rank, line);
    };
    const std::size_t space = line.find(' ');
    const std::string left = spelled_bytes(line.substr(0, space)).value_or("");
    const std::string right = space == line.npos ? "" : spelled_bytes(line.substr(space + 1)).value_or("");
    const Merge merge{id(left), id(right), id(left + right), rank};
    Merge& entry = merges_[slot(merge.left, merge.right)];
    if (entry.joined == kNoToken) entry = merge;
  }
}

std::size_t BytePairs::slot(TokenId left, TokenId right) const {
  constexpr std::uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  const std::size_t mask = merges_.size() - 1;
  for (std::size_t at = (pair * kGoldenRatio) >> 36 & mask;; at = (at + 1) & mask) {
    const Merge& merge = merges_[at];
    if (merge.joined == kNoToken || (merge.left == left && merge.right == right)) return at;
  }
}

void BytePairs::encode(std::span<const std::string_view> pieces, Tokens& tokens) const {
  Merger merger(*this);
  for (const std::string_view piece : pieces) merger.encode(piece, tokens);
}

}  // namespace varve
