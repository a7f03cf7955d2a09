#include "gpu/launch/rows.h"

#include "gpu/kernels/experts.h"
#include "gpu/kernels/rows.h"

namespace varve::gpu {

void swiglu(Queue& queue, const SwiGlu& op) {
  queue.launch(kSwiGlu, {ceil_div(op.width, kRowSweep), op.rows}, 0,
               {op, queue.int8_copy().promise(op.out, op.rows, op.width)});
}

void norm_read(Queue& queue, const NormRead& op) {
  constexpr std::size_t kSharedBytes = kRowWarps * sizeof(float);
  const int rows = op.residual.rows, width = op.residual.width;
  if (rows > kNarrowRows || width > kShortNormSweeps * kRowSweep)
    return queue.launch(kNormRead, {rows}, kSharedBytes, op);
  queue.launch(kShortNorm, {rows}, kSharedBytes, {op, queue.int8_copy().promise(op.out, rows, width)});
}

void route(Queue& queue, const RouteRows& op) {
  queue.launch(kRoute, {ceil_div(op.rows, kRoute.threads / kWarpLanes)}, 0, op);
}

}  // namespace varve::gpu
