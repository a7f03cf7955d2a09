#include "gpu/card_rates.h"

#include "base/stopwatch.h"
#include "gpu/kernels/peaks.h"
#include "gpu/queue.h"

namespace varve::gpu {

CardRates measure_rates(Driver& driver, std::size_t bytes) {
  constexpr int kTries = 4, kReads = 16, kProducts = 1 << 14;
  Queue queue(driver);
  std::uint8_t* on_card = driver.allocate(bytes);
  std::uint8_t* on_host = driver.allocate_mapped(bytes);
  const auto seconds = [&](const auto& enqueue) {
    return least_seconds_of(kTries, [&] {
      enqueue();
      driver.synchronize(queue.stream());
    });
  };

  const int blocks = driver.info().compute_units * 4;
  const double link =
      static_cast<double>(bytes) / seconds([&] { driver.copy(on_card, on_host, bytes, queue.stream()); });
  const double memory = kReads * static_cast<double>(bytes) /
                        seconds([&] { queue.launch(kReadMemory, {blocks}, 0, {on_card, bytes, kReads}); });
  const double flops = kBusyMatrixFlops * kProducts * blocks;
  const double arithmetic = flops / seconds([&] {
                              queue.launch(kBusyMatrixUnits, {blocks}, kBusyMatrixSharedBytes,
                                           {reinterpret_cast<float*>(on_card), kProducts});
                            });
  driver.release(on_card);
  driver.release(on_host);
  return {link, memory, arithmetic};
}

}  // namespace varve::gpu
