#include "gpu/launch/ngram.h"

#include "gpu/kernels/ngram.h"

namespace varve::gpu {

void ngram_mix(Queue& queue, const NgramMix& op) {
  const int rows = op.batch.rows;
  const int streams = op.residual.streams;
  require(op.residual.width % 4 == 0, "rows of the residual are 16-byte aligned");
  const Arena::Scope scope(queue.scratch());
  const NgramArgs args{op, queue.scratch().take<NgramFactors>(static_cast<std::size_t>(rows) * streams)};
  queue.launch(kNgramGates, {rows, streams}, kNgramGatesSharedBytes, args);
  const Grid grid{rows + op.batch.segment_count * op.history_rows(),
                  ceil_div(streams * op.residual.width, kNgramBlockChannels)};
  queue.launch(kNgramAdd, grid, 0, args);
}

}  // namespace varve::gpu
