#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace varve::gpu {

struct LinkLimit;

struct CardInfo {
  std::string name;
  std::string architecture;       // "sm_90", "gfx1100"
  int compute_units;              // multiprocessors
  std::size_t max_shared_bytes;   // for one block
  std::size_t unit_shared_bytes;  // for all the blocks on a multiprocessor
  std::size_t total_bytes;
  bool overlaps_launches;  // a kernel can start before the previous one ends
  bool reads_pinned;       // kernels reach pinned host memory at its own address
  /// Null unless a slower link is simulated. A kernel that reads host memory gives it to hold_link().
  LinkLimit* link_limit = nullptr;
  bool replays_graphs = true;  // if not, no pass is recorded and no kernel waits for the host
  bool has_watchdog = false;   // the system resets the card if a kernel runs for two seconds
  /// Its narrow products use NVIDIA's matrix units and, from sm_90, bulk copies. They have portable siblings.
  bool specialised_products = false;
  std::string pci_address;  // "0000:03:00.0"
  std::string software;     // "CUDA 13.0"
  std::string library;      // the file that that came from
};

// Handles last until their driver does, unless destroyed sooner.
enum class Stream : std::uintptr_t {};
enum class Event : std::uintptr_t {};
enum class Function : std::uintptr_t {};
enum class Graph : std::uintptr_t {};

struct Grid {
  int x = 1;
  int y = 1;
  int z = 1;
};

struct LaunchShape {
  Grid grid;
  int threads;
  std::size_t shared_bytes;
  bool overlap;         // may start early; see await_previous() in primitives.h
  bool urgent = false;  // goes ahead of the blocks that other streams have waiting, if the driver can see to that
};

/// One card, through its vendor's driver or the emulator. Failures throw Error.
/// Calls that take a stream only enqueue, except for copies from or to memory that is not pinned.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const CardInfo& info() const = 0;
  virtual std::size_t free_bytes() const = 0;

  /// Both last until released, or as long as the driver.
  virtual std::uint8_t* allocate(std::size_t bytes) = 0;
  /// Pinned, zeroed, coherent host memory that kernels reach at the same address.
  virtual std::uint8_t* allocate_mapped(std::size_t bytes) = 0;
  virtual void release(std::uint8_t* memory) = 0;
  virtual bool pin(std::span<const std::uint8_t> memory) = 0;
  virtual void unpin(std::span<const std::uint8_t> memory) = 0;

  virtual Stream create_stream() = 0;
  virtual bool idle(Stream stream) = 0;
  virtual void synchronize(Stream stream) = 0;
  /// The same, doing `chore` over and over meanwhile.
  virtual void synchronize_doing(Stream stream, const std::function<void()>& chore) {
    while (!idle(stream)) chore();
  }

  /// Between any two of host and card.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void zero(void* to, std::size_t bytes, Stream stream) = 0;

  /// An event that was never recorded counts as reached. A wait is for the latest record made before the call.
  virtual Event create_event() = 0;
  virtual void record(Event event, Stream stream) = 0;
  virtual void wait(Stream stream, Event event) = 0;
  virtual bool reached(Event event) = 0;
  virtual void synchronize(Event event) = 0;

  /// Puts the portable siblings in place of any specialised products, before those are asked for.
  virtual void use_portable_products() = 0;
  /// Every kernel is loaded when the driver opens: loading one later could block behind a kernel that spins.
  virtual Function function(std::string_view kernel) = 0;
  /// `parameter`, the kernel's only one, is copied before this returns.
  virtual void launch(Function function, const LaunchShape& shape, std::span<const std::byte> parameter,
                      Stream stream) = 0;

  /// Launches between these two are recorded instead of run.
  virtual void begin_capture(Stream stream) = 0;
  virtual Graph end_capture(Stream stream) = 0;
  virtual void launch(Graph graph, Stream stream) = 0;
  virtual void destroy(Graph graph) = 0;
};

}  // namespace varve::gpu
