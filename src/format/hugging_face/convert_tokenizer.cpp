#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "format/hugging_face/convert.h"
#include "format/hugging_face/json_file.h"

namespace varve::hugging_face {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::int64_t kMostTokens = 1 << 22;

/// As in `tokenizer.ggml.token_type`.
enum TokenType : std::uint8_t { kNormal = 1, kControl = 3, kUserDefined = 4, kUnused = 5 };

/// GGUF names a way of cutting text instead of describing it. The steps are as `describe_cuts` spells them.
constexpr std::pair<const char*, std::string_view> kPreTokenizers[] = {
    {"qwen35",
     R"([(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+])"},
    {"qwen2",
     R"([(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+])"},
    {"smollm", "[each digit][words]"},
    {"gpt-2", "[words]"},
};

std::string describe_cuts(const json& step) {
  const auto& type = step.at("type").get_ref<const std::string&>();
  if (type == "Split") return "[" + step.at("pattern").at("Regex").get<std::string>() + "]";
  if (type == "Digits" && step.value("individual_digits", false)) return "[each digit]";
  if (type == "ByteLevel" && !step.value("add_prefix_space", true)) {
    return step.value("use_regex", true) ? "[words]" : "";
  }
  return "[" + type + "]";
}

std::string pre_tokenizer_name(const json& pre_tokenizer, const std::string& source) {
  std::string cuts;
  if (pre_tokenizer.contains("pretokenizers")) {
    for (const json& step : pre_tokenizer.at("pretokenizers")) cuts += describe_cuts(step);
  } else {
    cuts = describe_cuts(pre_tokenizer);
  }
  for (const auto& [name, known] : kPreTokenizers) {
    if (cuts == known) return name;
  }
  fail("{}: Varve does not know the pre-tokenizer {:.300}. Use a Qwen or SmolLM2 model.", source, cuts);
}

bool uses_nfc(const json& tokenizer, const std::string& source) {
  const auto normalizer = tokenizer.find("normalizer");
  if (normalizer == tokenizer.end() || normalizer->is_null()) return false;
  if (normalizer->at("type") == "NFC") return true;
  fail("{}: Varve knows no normalizer but NFC. Use a Qwen or SmolLM2 model.", source);
}

class Vocabulary {
 public:
  Vocabulary(std::int64_t size, std::string source) : source_(std::move(source)), texts_(size), types_(size, kUnused) {}

  void add(std::int64_t id, const std::string& text, TokenType type) {
    if (id < 0 || id >= std::ssize(texts_)) {
      fail("{} has the token {}, but the model has {}. Take all files from one model.", source_, id, texts_.size());
    }
    texts_[id] = text;
    types_[id] = type;
  }

  /// Like the converter, this counts `<|...|>` as special even where the file does not.
  void add_marker(std::int64_t id, const std::string& text, bool special) {
    add(id, text, special || (text.starts_with("<|") && text.ends_with("|>")) ? kControl : kUserDefined);
  }

  std::optional<std::int64_t> find(const std::string& text) const {
    const auto found = std::ranges::find(texts_, text);
    if (text.empty() || found == texts_.end()) return std::nullopt;
    return found - texts_.begin();
  }

  void store(Metadata& metadata) && {
    for (std::size_t id = 0; id < texts_.size(); ++id) {
      if (types_[id] == kUnused) texts_[id] = message("[PAD{}]", id);
    }
    metadata.set("tokenizer.ggml.tokens", std::move(texts_));
    metadata.set("tokenizer.ggml.token_type", std::move(types_));
  }

 private:
  std::string source_;
  std::vector<std::string> texts_;
  std::vector<std::int64_t> types_;
};

void read_tokenizer(const fs::path& path, Vocabulary& vocabulary, Metadata& metadata) {
  const json tokenizer = parse_object(read_text(path), path.string());
  try {
    const json& model = tokenizer.at("model");
    metadata.set("tokenizer.ggml.model", "gpt2");
    metadata.set("tokenizer.ggml.pre", pre_tokenizer_name(tokenizer.at("pre_tokenizer"), path.string()));
    metadata.set("tokenizer.ggml.normalizer.nfc", std::int64_t{uses_nfc(tokenizer, path.string())});
    for (const auto& [text, id] : model.at("vocab").items()) vocabulary.add(id.get<std::int64_t>(), text, kNormal);
    for (const json& token : tokenizer.at("added_tokens")) {
      vocabulary.add_marker(token.at("id").get<std::int64_t>(), token.at("content").get<std::string>(),
                            token.value("special", false));
    }
    std::vector<std::string> merges;
    for (const json& merge : model.at("merges")) {
      merges.push_back(merge.is_string() ? merge.get<std::string>()
                                         : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>());
    }
    metadata.set("tokenizer.ggml.merges", std::move(merges));
  } catch (const json::exception& error) {
    fail("{} is not a byte-level BPE tokenizer: {}. Use a Qwen or SmolLM2 model.", path.string(), error.what());
  }
}

/// tokenizer_config.json may add markers that tokenizer.json lacks.
void add_configured_markers(const Metadata& settings, Vocabulary& vocabulary) {
  constexpr std::string_view kPrefix = "added_tokens_decoder.";
  for (const auto& [key, value] : settings.entries()) {
    if (!key.starts_with(kPrefix) || !key.ends_with(".content")) continue;
    const std::int64_t id = std::strtoll(&key[kPrefix.size()], nullptr, 10);
    vocabulary.add_marker(id, settings.text(key), settings.flag_or(message("{}{}.special", kPrefix, id), false));
  }
}

std::optional<std::int64_t> named_token(const Metadata& settings, const std::string& key,
                                        const Vocabulary& vocabulary) {
  return vocabulary.find(settings.text_or(key, settings.text_or(key + ".content", "")));
}

/// The tokenizer's own end token comes first.
std::vector<std::int64_t> end_tokens(const fs::path& folder, std::optional<std::int64_t> own) {
  std::vector<std::int64_t> ends;
  if (own) ends.push_back(*own);
  for (const char* file : {"generation_config.json", "config.json"}) {
    const Metadata settings = read_settings_if_present(folder / file);
    for (const char* key : {"eos_token_id", "text_config.eos_token_id"}) {
      if (!settings.contains(key)) continue;
      const bool single = std::holds_alternative<std::int64_t>(settings.entries().at(key));
      const std::vector<std::int64_t> ids = single ? std::vector{settings.integer(key)} : settings.integers(key);
      ends.insert(ends.end(), ids.begin(), ids.end());
    }
  }
  if (ends.empty()) fail("{} names no eos_token. Download the model's whole folder.", folder.string());
  return ends;
}

std::string chat_template(const fs::path& folder, const Metadata& settings) {
  if (const fs::path own_file = folder / "chat_template.jinja"; fs::exists(own_file)) return read_text(own_file);
  if (settings.contains("chat_template")) return settings.text("chat_template");
  return read_settings_if_present(folder / "chat_template.json").text_or("chat_template", "");
}

}  // namespace

void convert_tokenizer(const fs::path& folder, std::int64_t size, Metadata& metadata) {
  if (size > kMostTokens) fail("{} has {} tokens, and the limit is {}.", folder.string(), size, kMostTokens);
  const Metadata settings = read_settings_if_present(folder / "tokenizer_config.json");
  Vocabulary vocabulary(size, "The tokenizer in " + folder.string());
  read_tokenizer(folder / "tokenizer.json", vocabulary, metadata);
  add_configured_markers(settings, vocabulary);

  if (const auto start = named_token(settings, "bos_token", vocabulary)) {
    metadata.set("tokenizer.ggml.bos_token_id", *start);
  }
  std::vector<std::int64_t> ends = end_tokens(folder, named_token(settings, "eos_token", vocabulary));
  metadata.set("tokenizer.ggml.eos_token_id", ends.front());
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  metadata.set("tokenizer.ggml.eos_token_ids", std::move(ends));
  if (std::string text = chat_template(folder, settings); !text.empty()) {
    metadata.set("tokenizer.chat_template", std::move(text));
  }
  std::move(vocabulary).store(metadata);
}

}  // namespace varve::hugging_face
