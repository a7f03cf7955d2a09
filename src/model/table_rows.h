#pragma once

// Tables that stay in their file, of which the host reads a row for a token.

#include <span>

#include "base/ids.h"
#include "format/tensor.h"

namespace varve {

namespace cpu {
class WorkerPool;
}

void look_up_row(const Tensor& table, TokenId token, std::span<float> values);
/// Starts bringing a row to the cache, so that the misses of several overlap.
void prefetch_row(const Tensor& table, TokenId token);

/// Brings a table into memory now, so that its first users do not wait for it a page at a time.
void page_in(const Tensor& table, cpu::WorkerPool& pool);

}  // namespace varve
