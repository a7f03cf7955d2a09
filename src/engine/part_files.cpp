#include "engine/part_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "platform/file.h"
#include "platform/file_times.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

/// The part follows, and then the tokens that it covers.
struct Header {
  std::array<char, 8> magic = {'V', 'A', 'R', 'V', 'P', 'A', 'R', 'T'};
  std::uint64_t version = 1;  // also of how devices lay out states and pages
  std::uint64_t model = 0;
  std::uint64_t text = 0;  // the hash of all the tokens behind the part
  std::uint64_t checksum = 0;
};

constexpr std::string_view kPrefix = "part-";

std::uint64_t hash_of(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

std::string_view as_text(std::span<const TokenId> tokens) {
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
}

std::span<const TokenId> behind(std::span<const TokenId> text, int part) {
  return part == last_part_of(text) ? text : text.first(tokens_behind_part(part));
}

std::string_view covered_by(std::span<const TokenId> text, int part) {
  return as_text(behind(text, part).subspan(std::size_t{kPartTokens} * part));
}

std::string prefix_of_last_parts(std::uint64_t model) { return message("{}{:016x}-end-", kPrefix, model); }

}  // namespace

fs::path PartFiles::path_of(std::span<const TokenId> text, int part) const {
  const std::span<const TokenId> tokens = behind(text, part);
  const std::string prefix = part == last_part_of(text) ? prefix_of_last_parts(place_.model)
                                                        : message("{}{:016x}-pages-", kPrefix, place_.model);
  return fs::path(place_.folder) / message("{}{}-{:016x}", prefix, tokens.size(), hash_of(as_text(tokens)));
}

bool PartFiles::has(std::span<const TokenId> text, int part) const {
  std::error_code ignored;
  return fs::exists(path_of(text, part), ignored);
}

std::uint64_t PartFiles::bytes_of(std::span<const TokenId> text, int part) const {
  const std::size_t covered = covered_by(text, part).size();
  return sizeof(Header) + covered + (covered / sizeof(TokenId) / kPageTokens + 1) * place_.page_bytes +
         (part == last_part_of(text) ? place_.state_bytes : 0);
}

std::uint64_t PartFiles::prepare() const {
  if (fs::create_directories(place_.folder)) fs::permissions(place_.folder, fs::perms::owner_all);
  return std::min(place_.budget_bytes, (trim(UINT64_MAX).bytes + fs::space(place_.folder).available) / 2);
}

std::string PartFiles::read(std::span<const TokenId> text, int part) const {
  const File file(path_of(text, part));
  Header header;
  file.read(0, {reinterpret_cast<std::uint8_t*>(&header), sizeof(header)});
  if (header.magic != Header{}.magic) fail("it is some other kind of file");
  if (header.version != Header{}.version) {
    fail("it is in version {} of its format, and only {} is known", header.version, Header{}.version);
  }
  if (header.model != place_.model) fail("it is for another model");
  if (file.size() > place_.budget_bytes) fail("it is too large");

  std::string contents(file.size() - sizeof(header), '\0');
  file.read(sizeof(header), {reinterpret_cast<std::uint8_t*>(contents.data()), contents.size()});
  if (hash_of(contents) != header.checksum) fail("its checksum is wrong");
  const std::string_view tokens = covered_by(text, part);
  if (header.text != hash_of(as_text(behind(text, part))) || !contents.ends_with(tokens))
    fail("it is for another text");
  contents.resize(contents.size() - tokens.size());
  return contents;
}

void PartFiles::write(std::span<const TokenId> text, int part, std::string_view bytes,
                      std::uint64_t budget_bytes) const {
  std::string contents(sizeof(Header), '\0');
  contents.append(bytes).append(covered_by(text, part));
  const Header header{.model = place_.model,
                      .text = hash_of(as_text(behind(text, part))),
                      .checksum = hash_of(std::string_view(contents).substr(sizeof(Header)))};
  std::memcpy(contents.data(), &header, sizeof(header));

  if (contents.size() > budget_bytes) fail("it is larger than the budget of {}", byte_count(budget_bytes));
  trim(budget_bytes - contents.size());
  const fs::path path = path_of(text, part);
  replace_file(path, contents);
  touch_file(path);  // the system's own stamp may lag behind `touch`
  if (part == last_part_of(text)) touch(text);
}

void PartFiles::remove(std::span<const TokenId> text, int part) const {
  std::error_code ignored;
  fs::remove(path_of(text, part), ignored);
}

void PartFiles::touch(std::span<const TokenId> text) const {
  for (int part = last_part_of(text); part >= 0; --part) touch_file(path_of(text, part));
}

PartFiles::Listing PartFiles::trim(std::uint64_t bytes) const {
  struct Entry {
    std::int64_t time;
    std::uint64_t bytes;
    fs::path path;
  };
  // Another server may be using the folder too. What a killed one left half written ages like the rest.
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(place_.folder, error); file != fs::directory_iterator(); file.increment(error)) {
    Entry entry{written_at(file->path()), file->file_size(error), file->path()};
    if (!error && entry.path.filename().string().starts_with(kPrefix)) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::time);

  const std::string prefix = prefix_of_last_parts(place_.model);
  std::uint64_t seen = 0;
  Listing listing;
  for (const Entry& entry : entries) {
    seen += entry.bytes;
    if (seen > bytes) {
      fs::remove(entry.path, error);
      continue;
    }
    listing.bytes = seen;
    const std::string name = entry.path.filename().string();
    int length = 0;
    if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), length);
    if (length > 0) listing.lengths.push_back(length);
  }
  std::ranges::sort(listing.lengths, std::greater());
  return listing;
}

}  // namespace varve
