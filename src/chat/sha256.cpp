#include "chat/sha256.h"

#include "base/error.h"

namespace varve {

// In cmake/rust/lib.rs.
extern "C" {
Sha256::State* varve_sha256_new();
void varve_sha256_free(Sha256::State* sum);
void varve_sha256_add(Sha256::State* sum, const char* bytes, std::size_t size);
void varve_sha256_digest(const Sha256::State* sum, std::uint8_t* digest);
}

Sha256::Sha256() : state_(varve_sha256_new(), varve_sha256_free) {}

void Sha256::add(std::string_view bytes) {
  if (!bytes.empty()) varve_sha256_add(state_.get(), bytes.data(), bytes.size());
  size_ += bytes.size();
}

std::array<std::uint8_t, 32> Sha256::bytes() const {
  std::array<std::uint8_t, 32> sum{};
  varve_sha256_digest(state_.get(), sum.data());
  return sum;
}

std::string Sha256::digest() const {
  std::string digits;
  for (const std::uint8_t byte : bytes()) digits += message("{:02x}", byte);
  return digits;
}

}  // namespace varve
