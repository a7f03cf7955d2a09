#include "server/slot_file.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "base/error.h"
#include "platform/file.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

/// The tokens follow.
struct Header {
  std::array<char, 8> magic = {'V', 'A', 'R', 'V', 'S', 'L', 'O', 'T'};
  std::uint32_t version = 1;
  std::uint32_t tokens = 0;
  std::uint64_t text = 0;  // the hash of what the tokens spell
};

constexpr std::uint32_t kMostTokens = 1 << 24;

/// FNV-1a, which is the same in every build.
std::uint64_t hash_of(const Tokens& tokens, const Tokenizer& tokenizer) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const TokenId token : tokens) {
    for (const char byte : tokenizer.bytes(token)) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return hash;
}

[[noreturn]] void refuse(const fs::path& path, std::string_view why) {
  throw RequestError("filename", message("{} {}", path.filename().string(), why));
}

Header header_of(const fs::path& path) {
  Header header{.magic = {}};
  if (fs::is_regular_file(path) && fs::file_size(path) >= sizeof(header)) {
    File(path).read(0, {reinterpret_cast<std::uint8_t*>(&header), sizeof(header)});
  }
  if (header.magic != Header{}.magic) refuse(path, "is not a slot that Varve saved");
  return header;
}

}  // namespace

std::uint64_t write_slot_file(const fs::path& path, const Tokens& tokens, const Tokenizer& tokenizer) {
  if (fs::exists(path)) header_of(path);
  const Header header{.tokens = static_cast<std::uint32_t>(tokens.size()), .text = hash_of(tokens, tokenizer)};
  std::string contents(reinterpret_cast<const char*>(&header), sizeof(header));
  contents.append(reinterpret_cast<const char*>(tokens.data()), std::span(tokens).size_bytes());
  replace_file(path, contents);
  return contents.size();
}

Tokens read_slot_file(const fs::path& path, const Tokenizer& tokenizer) {
  const Header header = header_of(path);
  if (header.version != Header{}.version) {
    refuse(path, message("is in version {} of its format, and only {} is known", header.version, Header{}.version));
  }
  const File file(path);
  const std::size_t bytes = header.tokens * sizeof(TokenId);
  if (header.tokens > kMostTokens || file.size() != sizeof(header) + bytes) refuse(path, "is damaged");

  Tokens tokens(header.tokens);
  file.read(sizeof(header), {reinterpret_cast<std::uint8_t*>(tokens.data()), bytes});
  const bool known = std::ranges::all_of(tokens, [&](TokenId token) { return token >= 0 && token < tokenizer.size(); });
  if (!known || hash_of(tokens, tokenizer) != header.text) refuse(path, "is damaged, or for a model with other tokens");
  return tokens;
}

}  // namespace varve
