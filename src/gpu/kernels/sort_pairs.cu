// A pair's place among its expert's depends on timing, but its result does not depend on its place.

#include "gpu/kernels/experts.h"
#include "gpu/primitives.h"

namespace varve::gpu {

VARVE_KERNEL(count_pairs, kCountPairs) {
  release_next();
  await_previous();
  const int pair = block_x() * kCountPairs.threads + thread_index();
  if (pair < args.rows * args.used) args.places[pair] = atomic_add(&args.of_expert[args.routes[pair].expert], 1);
}

VARVE_KERNEL(place_pairs, kPlacePairs) {
  release_next();
  await_previous();
  const int pair = block_x() * kPlacePairs.threads + thread_index();
  if (pair >= args.rows * args.used) return;
  args.places[pair] += args.of_expert[args.routes[pair].expert];
  args.input_rows[args.places[pair]] = pair / args.used;
}

}  // namespace varve::gpu
