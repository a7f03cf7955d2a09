#include "support/gguf_writer.h"

#include <fstream>

#include "base/error.h"
#include "format/gguf.h"

namespace varve::testing {
namespace {

constexpr std::size_t kAlignment = 32;

template <class T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put(std::string& out, const std::string& text) {
  put<std::uint64_t>(out, text.size());
  out += text;
}

template <class T>
constexpr std::uint32_t kTypeId = std::is_same_v<T, std::string> ? 8 : (std::is_same_v<T, double> ? 12 : 11);

template <class T>
void put_value(std::string& out, const T& value) {
  put(out, kTypeId<T>);
  put(out, value);
}

template <class T>
void put_value(std::string& out, const std::vector<T>& list) {
  put<std::uint32_t>(out, 9);
  put(out, kTypeId<T>);
  put<std::uint64_t>(out, list.size());
  for (const T& item : list) put(out, item);
}

void pad(std::string& out) { out.resize(round_up(out.size(), kAlignment)); }

}  // namespace

GgufWriter GgufWriter::copy_of(const std::filesystem::path& path) {
  const GgufFile file(path);
  GgufWriter writer{.keys = file.metadata().entries()};
  for (const GgufEntry& entry : file.entries()) {
    const std::span<const std::uint8_t> bytes = file.bytes(entry.name);
    writer.tensors[entry.name] = {entry.type_id, entry.shape, {bytes.begin(), bytes.end()}};
  }
  return writer;
}

void GgufWriter::add_floats(const std::string& name, Shape shape, const std::vector<float>& values) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  tensors[name] = {0, std::move(shape), {bytes, bytes + values.size() * sizeof(float)}};
}

std::string GgufWriter::serialise() const {
  std::string header = "GGUF";
  put<std::uint32_t>(header, 3);
  put<std::uint64_t>(header, tensors.size());
  put<std::uint64_t>(header, keys.size());
  for (const auto& [key, value] : keys) {
    put(header, key);
    std::visit([&](const auto& held) { put_value(header, held); }, value);
  }
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    pad(data);
    put(header, name);
    put<std::uint32_t>(header, tensor.shape.size());
    for (const std::int64_t size : tensor.shape) put(header, size);
    put(header, tensor.type_id);
    put<std::uint64_t>(header, data.size());
    data.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  pad(header);
  return header + data;
}

std::filesystem::path GgufWriter::write(const std::filesystem::path& path) const {
  return write_bytes(path, serialise());
}

std::filesystem::path write_bytes(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  require(file.good(), "a test can write its files");
  return path;
}

}  // namespace varve::testing
