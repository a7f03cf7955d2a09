// A pack is a header, an index in text, and the data. The index has the lines "cfg KEY VALUE" and
// "t NAME TYPE ROWS COLUMNS OFFSET BYTES", with the names of the original checkpoint, and then "end".

#include "format/strata_pack.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "format/weights_file.h"

namespace varve {
namespace {

namespace fs = std::filesystem;
using Names = std::map<std::string_view, std::string_view>;

constexpr std::string_view kMagic = "DF2P";
constexpr std::uint32_t kVersion = 1, kMostIndexBytes = 1 << 20;
constexpr const char* kRemedy = "Have Strata fetch it again, or use a DFlash2 GGUF.";

struct Header {
  char magic[4];
  std::uint32_t version;
  std::uint32_t index_bytes;
};

const Names kIntegerKeys{{"hidden", "dflash.embedding_length"},
                         {"layers", "dflash.block_count"},
                         {"heads", "dflash.attention.head_count"},
                         {"kv_heads", "dflash.attention.head_count_kv"},
                         {"head_dim", "dflash.attention.key_length"},
                         {"inter", "dflash.feed_forward_length"},
                         {"window", "dflash.attention.sliding_window"},
                         {"block", "dflash.block_size"},
                         {"conv_kernel", "dflash.conv_kernel_size"},
                         {"conv_group", "dflash.conv_group_size"},
                         {"rank", "dflash.selector_rank"},
                         {"top_k", "dflash.selector_top_k"},
                         {"mask_token", "tokenizer.ggml.mask_token_id"}};
const Names kNumberKeys{{"rope_theta", "dflash.rope.freq_base"}, {"eps", "dflash.attention.layer_norm_rms_epsilon"}};

/// Each without ".weight", and without the prefix of a layer.
const Names kTensorNames{{"fc", "fc"},
                         {"hidden_norm", "enc.output_norm"},
                         {"norm", "output_norm"},
                         {"candidate_selector.hidden_projection", "selector_hidden"},
                         {"candidate_selector.predecessor_codebook", "selector_predecessor"},
                         {"candidate_selector.successor_codebook", "selector_successor"},
                         {"input_layernorm", "attn_norm"},
                         {"post_attention_layernorm", "ffn_norm"},
                         {"self_attn.q_proj", "attn_q"},
                         {"self_attn.k_proj", "attn_k"},
                         {"self_attn.v_proj", "attn_v"},
                         {"self_attn.o_proj", "attn_output"},
                         {"self_attn.q_norm", "attn_q_norm"},
                         {"self_attn.k_norm", "attn_k_norm"},
                         {"mlp.gate_proj", "ffn_gate"},
                         {"mlp.up_proj", "ffn_up"},
                         {"mlp.down_proj", "ffn_down"},
                         {"attention_conv.base_kernel", "attn_conv_base"},
                         {"mlp_conv.base_kernel", "ffn_conv_base"},
                         {"attention_conv.kernel_projection", "attn_conv_proj"},
                         {"mlp_conv.kernel_projection", "ffn_conv_proj"}};

const std::map<std::string_view, WeightType> kTypes{
    {"f32", WeightType::F32}, {"bf16", WeightType::BF16}, {"q8_0", WeightType::Q8_0}, {"q4_0", WeightType::Q4_0}};

/// One that is unknown stays as it is, for whoever reads the tensors to refuse.
std::string gguf_name(const std::string& stored) {
  constexpr std::string_view kLayers = "layers.", kEnding = ".weight";
  std::string_view stem = stored;
  if (stem.ends_with(kEnding)) stem.remove_suffix(kEnding.size());
  std::string prefix;
  if (stem.starts_with(kLayers)) {
    stem.remove_prefix(kLayers.size());
    const std::size_t number = stem.find('.') + 1;
    prefix = message("blk.{}", stem.substr(0, number));
    stem.remove_prefix(number);
  }
  const auto known = kTensorNames.find(stem);
  return known != kTensorNames.end() ? message("{}{}.weight", prefix, known->second) : stored;
}

bool is_spent(std::istream& words) { return !words.fail() && (words.eof() || (words >> std::ws).eof()); }

class PackReader {
 public:
  explicit PackReader(const fs::path& path)
      : file_(std::make_shared<const WeightsFile>(path)), name_(path.string()), metadata_(name_) {}

  ModelFile read() && {
    metadata_.set("general.architecture", "dflash");
    std::istringstream lines(index());
    int number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
      std::istringstream words(line);
      std::string kind;
      if (!(words >> kind)) continue;
      if (kind == "end") return {file_->path(), std::move(metadata_), std::move(tensors_)};
      if (kind == "cfg" ? add_setting(words) : kind == "t" && add_tensor(words)) continue;
      fail("{} is damaged: line {} of its index is neither a valid setting nor a valid tensor. {}", name_, number,
           kRemedy);
    }
    fail("{} is damaged: its index has no end. {}", name_, kRemedy);
  }

 private:
  std::string index() {
    Header header{};
    std::memcpy(&header, file_->bytes().data(), std::min(sizeof(header), file_->bytes().size()));
    if (std::string_view(header.magic, sizeof(header.magic)) != kMagic) {
      fail("{} is not a pack of DFlash2. {}", name_, kRemedy);
    }
    refuse_truncated(*file_, sizeof(header));
    if (header.version != kVersion) {
      fail("{} is a pack of version {}, and only {} is known. Use a DFlash2 GGUF.", name_, header.version, kVersion);
    }
    if (header.index_bytes > kMostIndexBytes) fail("{} is damaged: its index is too long. {}", name_, kRemedy);
    data_offset_ = sizeof(header) + header.index_bytes;
    refuse_truncated(*file_, data_offset_);
    return {reinterpret_cast<const char*>(file_->bytes().data()) + sizeof(header), header.index_bytes};
  }

  /// The others say where the pack came from, or repeat a tensor's shape.
  bool add_setting(std::istream& words) {
    std::string key;
    if (!(words >> key)) return false;
    if (key == "taps") return add_taps(words);
    if (kIntegerKeys.contains(key)) return add_number<std::int64_t>(kIntegerKeys.at(key), words);
    return !kNumberKeys.contains(key) || add_number<double>(kNumberKeys.at(key), words);
  }

  template <class Number>
  bool add_number(std::string_view key, std::istream& words) {
    Number value = 0;
    words >> value;
    metadata_.set(std::string(key), value);
    return is_spent(words);
  }

  /// A pack names the layer that a residual leaves, and a GGUF the one that it enters.
  bool add_taps(std::istream& words) {
    std::vector<std::int64_t> entered;
    for (char separator = ','; separator == ','; words >> separator) {
      int left = 0;
      if (!(words >> left)) return false;
      entered.push_back(std::int64_t{left} + 1);
      if (is_spent(words)) {
        metadata_.set("dflash.target_layers", std::move(entered));
        return true;
      }
    }
    return false;
  }

  bool add_tensor(std::istream& words) {
    std::string stored, kind;
    std::int64_t rows = 0, columns = 0, offset = 0, bytes = 0;
    words >> stored >> kind >> rows >> columns >> offset >> bytes;
    if (!is_spent(words) || !kTypes.contains(kind) || offset < 0) return false;
    const WeightType type = kTypes.at(kind);
    if (columns == 1) std::swap(rows, columns);  // a vector
    if (!element_count({columns, rows}) || columns % info_of(type).block_weights != 0) return false;
    const std::uint64_t size = row_bytes(type, columns) * rows, start = data_offset_ + offset;
    std::string name = gguf_name(stored);
    if (std::cmp_not_equal(size, bytes) || !names_.insert(name).second) return false;
    refuse_truncated(*file_, start + size);
    const Shape shape = name.ends_with("_conv_base.weight") ? Shape{columns * rows} : Shape{columns, rows};
    tensors_.emplace_back(std::move(name), type, shape, file_range(file_, start, size));
    return true;
  }

  std::shared_ptr<const WeightsFile> file_;
  std::string name_;
  std::uint64_t data_offset_ = 0;
  Metadata metadata_;
  std::vector<Tensor> tensors_;
  std::set<std::string> names_;
};

}  // namespace

bool is_strata_pack(const fs::path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic || (path.extension() == ".pack" && start != "GGUF");
}

std::optional<fs::path> strata_pack_in(const fs::path& folder) {
  std::error_code ignored;
  std::set<std::tuple<bool, std::uintmax_t, fs::path>> ranked;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    const std::string name = path.filename().string();
    if (path.extension() != ".pack" || name.starts_with('.')) continue;
    ranked.emplace(name.find(".strata") == std::string::npos, fs::file_size(path, ignored), path);
  }
  return ranked.empty() ? std::nullopt : std::optional(std::get<fs::path>(*ranked.begin()));
}

ModelFile open_strata_pack(const fs::path& path) { return PackReader(path).read(); }

}  // namespace varve
