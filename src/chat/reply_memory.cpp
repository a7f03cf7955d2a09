#include "chat/reply_memory.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "base/log.h"
#include "platform/file.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace varve {
namespace {

using jinja::Value;

constexpr std::string_view kFormat = "varve replies 1";

std::uint64_t mixed(std::uint64_t hash, std::uint64_t more) {
  hash = (hash + more + 1) * 0x9E37'79B9'7F4A'7C15;
  return hash ^ hash >> 32;
}

std::uint64_t mixed(std::uint64_t hash, std::string_view text) {
  for (const unsigned char byte : text) hash = mixed(hash, byte);
  return mixed(hash, ~text.size());
}

/// Neither the order of keys counts, nor the difference between 1 and 1.0, which JavaScript does not keep.
std::uint64_t hash_of(const Value& value) {
  if (value.is(Value::Kind::kFloat) && std::abs(value.number()) < 1e15 &&
      value.number() == std::floor(value.number())) {
    return hash_of(static_cast<std::int64_t>(value.number()));
  }
  auto hash = static_cast<std::uint64_t>(value.kind());
  if (value.is(Value::Kind::kMapping)) {
    for (const auto& [key, member] : value.mapping()) hash += mixed(hash_of(member), key);
  } else if (value.is(Value::Kind::kList)) {
    for (const Value& item : value.list()) hash = mixed(hash, hash_of(item));
  } else {
    hash = mixed(hash, value.text());
  }
  return hash;
}

std::string key_of(PromptPlace place, const Message& reply) {
  const Utterance said(reply);
  std::uint64_t meaning = mixed(mixed(0, trim(said.reasoning)), trim(said.text));
  for (const ToolCall& call : reply.tool_calls) {
    const std::string_view arguments = trim(call.arguments).empty() ? "{}" : std::string_view(call.arguments);
    meaning = mixed(mixed(meaning, call.name), hash_of(jinja::try_from_json(arguments).value_or(arguments)));
  }
  return message("{:016x}{:016x}", place.hash(), meaning);
}

}  // namespace

void PromptPlace::add(std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) hash_ = mixed(hash_, token);
}

void ReplyMemory::keep(PromptPlace place, const Message& reply, WrittenTurn turn) {
  put(key_of(place, reply), std::move(turn));
}

std::shared_ptr<const WrittenTurn> ReplyMemory::find(PromptPlace place, const Message& reply) {
  return turns_.find(key_of(place, reply));
}

void ReplyMemory::put(std::string_view key, WrittenTurn turn) {
  const std::size_t bytes = turn.tokens.capacity() * sizeof(TokenId);
  turns_.put(key, std::move(turn), bytes);
}

void ReplyMemory::persist_in(const std::filesystem::path& folder, int vocabulary) {
  path_ = folder / message("replies-{}", vocabulary);
  try {
    if (std::error_code unreadable; std::filesystem::exists(path_, unreadable)) load(vocabulary);
  } catch (const Error& error) {
    log_warning("{}, so saved conversations may have to be read again", error.what());
  }
}

ReplyMemory::~ReplyMemory() {
  try {
    if (std::filesystem::is_directory(path_.parent_path())) save();
  } catch (const std::exception& error) {
    log_warning("recent replies were not saved: {}", error.what());
  }
}

// After the line that names the format, each turn is a line: its key, the length of its opening, and its tokens.

void ReplyMemory::save() const {
  std::string lines = message("{}\n", kFormat);
  const auto entries = turns_.entries();
  for (const auto& [key, turn, bytes] : entries) {
    lines += message("{} {}", key, turn->opening);
    for (const TokenId token : turn->tokens) lines += ' ' + std::to_string(token);
    lines += '\n';
  }
  if (!entries.empty()) replace_file(path_, lines);
}

void ReplyMemory::load(int vocabulary) {
  std::istringstream lines(read_file(path_));
  std::string line;
  if (!std::getline(lines, line) || line != kFormat) fail("{} is not in the format \"{}\"", path_.string(), kFormat);
  while (std::getline(lines, line)) {
    std::istringstream words(line);
    std::string key;
    WrittenTurn turn;
    words >> key >> turn.opening;
    for (TokenId token = 0; words >> token;) turn.tokens.push_back(token);
    const bool known =
        std::ranges::all_of(turn.tokens, [&](TokenId token) { return token >= 0 && token < vocabulary; });
    if (lines.eof() || !words.eof() || !known || turn.opening < 1 || turn.opening > std::ssize(turn.tokens)) {
      fail("{} is damaged", path_.string());
    }
    put(key, std::move(turn));
  }
}

}  // namespace varve
