// A HIP runtime whose cards are emulators. It refuses what AMD's documentation does not promise to work.

#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "base/error.h"
#include "gpu/emulator/emulator.h"
#include "gpu/emulator/thread.h"
#include "gpu/handle.h"
#include "stub_machine.h"

#if defined(_WIN32)
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

using namespace varve;
using namespace varve::gpu;

namespace {

// hipError_t
constexpr int kInvalidValue = 1, kOutOfMemory = 2, kNoDevice = 100, kInvalidDevice = 101, kNotFound = 500,
              kNotReady = 600, kAlreadyRegistered = 712, kLaunchFailure = 719;

struct OpenCard {
  std::unique_ptr<Driver> emulator;  // while it has modules
  int modules = 0;
  std::set<Stream> streams;
};

struct LoadedModule {
  OpenCard* card;
  const void* image;
};

struct Pin {
  std::size_t bytes;
  Driver* card;
};

testing::StubMachine machine;
std::mutex mutex;
std::array<OpenCard, 2> open_cards;
std::map<void*, Pin> pins;
std::atomic<bool> has_sound_kernel = false;  // in place of the lost one
thread_local int current = 0;
thread_local std::array<char, 256> last_failure{};

Driver& card() { return *open_cards.at(current).emulator; }

Driver& card_of(Stream stream) {
  const std::lock_guard lock(mutex);
  if (!open_cards.at(current).streams.contains(stream)) fail("the stream is not one of the current card");
  return card();
}

int count(int& counter, int more) {
  const std::lock_guard lock(mutex);
  counter += more;
  return 0;
}

/// Turns an exception into the result `failure`.
template <class Call>
int attempt(const Call& call, int failure = kLaunchFailure) {
  while (machine.hung) std::this_thread::sleep_for(std::chrono::seconds(1));
  try {
    if (machine.faulted != nullptr && *machine.faulted) fail("an illegal address was accessed");
    call();
    return 0;
  } catch (const std::exception& error) {
    std::snprintf(last_failure.data(), last_failure.size(), "%s", error.what());
    return failure;
  }
}

template <class Call>
int create(const Call& call, int failure = kLaunchFailure) {
  const int result = attempt(call, failure);
  return result != 0 ? result : count(machine.held, 1);
}

template <class Query>
int readiness(const Query& query) {
  if (machine.hung) return kNotReady;
  bool ready = false;
  const int result = attempt([&] { ready = query(); });
  return result == 0 && !ready ? kNotReady : result;
}

void tamper(EmulatedLaunch& launch) {
  // These only measure a card, and would take an emulator minutes.
  launch.lost = launch.kernel == "read_memory" || launch.kernel == "busy_matrix_units" ||
                (machine.lost_kernel != nullptr && launch.kernel == machine.lost_kernel && !has_sound_kernel) ||
                (machine.loses_recorded && launch.recorded);
}

}  // namespace

EXPORT testing::StubMachine* stub_machine() { return &machine; }

EXPORT int hipInit(unsigned flags) { return flags != 0 ? kInvalidValue : machine.card_count == 0 ? kInvalidDevice : 0; }
EXPORT int hipRuntimeGetVersion(int* version) { return *version = machine.version, 0; }
EXPORT int hipDrvGetErrorString(int /*result*/, const char** text) { return *text = last_failure.data(), 0; }

EXPORT int hipGetDeviceCount(int* cards) { return (*cards = machine.card_count) == 0 ? kNoDevice : 0; }
EXPORT int hipDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
EXPORT int hipSetDevice(int device) { return device >= machine.card_count ? kInvalidDevice : (current = device, 0); }
EXPORT int hipDeviceGetName(char* name, int bytes, int device) {
  return std::snprintf(name, bytes, "%s", machine.cards.at(device).name), 0;
}
EXPORT int hipDeviceGetPCIBusId(char* address, int bytes, int device) {
  return std::snprintf(address, bytes, "FFFF:0%d:00.0", device), 0;
}
EXPORT int hipDeviceTotalMem(std::size_t* bytes, int device) {
  return *bytes = static_cast<std::size_t>(machine.cards.at(device).mib) << 20, 0;
}
EXPORT int hipGetDevicePropertiesR0600(char* properties, int device) {
  std::memset(properties, 0, 1472);
  return std::snprintf(properties + 1160, 256, "%s", machine.cards.at(device).target), 0;
}
EXPORT int hipDeviceGetAttribute(int* value, int which, int device) {
  const std::map<int, int> known{{16, machine.cards.at(device).integrated ? 1 : 0}, {63, 4}, {74, 65536}};
  return known.contains(which) ? (*value = known.at(which), 0) : kInvalidValue;
}

EXPORT int hipModuleLoadData(LoadedModule** module, const void* image) {
  if (std::memcmp(image, "\177ELF", 4) != 0) return kInvalidValue;
  const std::lock_guard lock(mutex);
  OpenCard& open = open_cards.at(current);
  *module = new LoadedModule{&open, image};
  const testing::StubCard& described = machine.cards.at(current);
  const bool rdna4 = std::string_view(described.target).starts_with("gfx12");
  if (open.modules++ == 0) {
    open.emulator = open_emulator({.family = rdna4 ? EmulatedFamily::kRdna4 : EmulatedFamily::kRdna3,
                                   .memory_bytes = static_cast<std::size_t>(described.mib) << 20,
                                   .tamper = tamper});
  }
  ++machine.held;
  return 0;
}
EXPORT int hipModuleUnload(LoadedModule* module) {
  const std::lock_guard lock(mutex);
  if (--module->card->modules == 0) *module->card = {};
  delete module;
  --machine.held;
  return 0;
}
EXPORT int hipModuleGetFunction(Function* function, LoadedModule* module, const char* name) {
  constexpr std::string_view kPrefix = "varve_";
  if (!std::string_view(name).starts_with(kPrefix)) return kNotFound;
  const std::string_view kernel = name + kPrefix.size();
  if (machine.lost_kernel != nullptr && kernel == machine.lost_kernel) {
    has_sound_kernel = module->image == machine.sound_image;
  }
  return attempt([&] { *function = module->card->emulator->function(kernel); }, kNotFound);
}
EXPORT int hipModuleLaunchKernel(Function function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned rows,
                                 unsigned layers, unsigned shared_bytes, Stream stream, void** parameters,
                                 void** packed) {
  if (rows != 1 || layers != 1 || packed != nullptr) return kInvalidValue;
  const Grid grid{static_cast<int>(x), static_cast<int>(y), static_cast<int>(z)};
  const std::span parameter(static_cast<const std::byte*>(parameters[0]),
                            from_handle<emulator::KernelEntry>(function)->parameter_bytes);
  count(machine.launches, 1);
  return attempt([&] {
    card_of(stream).launch(function, {grid, static_cast<int>(threads), shared_bytes, false}, parameter, stream);
  });
}

EXPORT int hipMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = card().free_bytes();
  return hipDeviceTotalMem(total, current);
}
EXPORT int hipMalloc(std::uint8_t** memory, std::size_t bytes) {
  return create([&] { *memory = card().allocate(bytes); }, kOutOfMemory);
}
EXPORT int hipHostMalloc(std::uint8_t** memory, std::size_t bytes, unsigned flags) {
  constexpr unsigned kMappedAndCoherent = 0x40000002;
  if ((flags & kMappedAndCoherent) != kMappedAndCoherent) return kInvalidValue;
  return create([&] { std::memset(*memory = card().allocate_mapped(bytes), 0xff, bytes); });
}
EXPORT int hipFree(std::uint8_t* memory) {
  count(machine.held, -1);
  return attempt([&] { card().release(memory); });
}
EXPORT int hipHostFree(std::uint8_t* memory) { return hipFree(memory); }
EXPORT int hipHostRegister(std::uint8_t* memory, std::size_t bytes, unsigned /*flags*/) {
  const std::lock_guard lock(mutex);
  if (pins.contains(memory) || !card().pin({memory, bytes})) return kAlreadyRegistered;
  pins[memory] = {bytes, &card()};
  ++machine.held;
  return 0;
}
EXPORT int hipHostUnregister(std::uint8_t* memory) {
  std::unique_lock lock(mutex);
  const auto pin = pins.extract(memory);
  lock.unlock();
  if (pin.empty()) return kInvalidValue;
  pin.mapped().card->unpin({memory, pin.mapped().bytes});
  return count(machine.held, -1);
}
EXPORT int hipHostGetDevicePointer(std::uintptr_t* on_card, std::uintptr_t on_host, unsigned /*flags*/) {
  return *on_card = machine.moves_pinned ? ~on_host : on_host, 0;
}
EXPORT int hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, Stream stream) {
  return kind != 4 ? kInvalidValue : attempt([&] { card_of(stream).copy(to, from, bytes, stream); });
}
EXPORT int hipMemsetD8Async(void* to, unsigned char value, std::size_t bytes, Stream stream) {
  return value != 0 ? kInvalidValue : attempt([&] { card_of(stream).zero(to, bytes, stream); });
}

EXPORT int hipStreamCreateWithFlags(Stream* stream, unsigned /*flags*/) {
  return create([&] {
    const std::lock_guard lock(mutex);
    open_cards.at(current).streams.insert(*stream = card().create_stream());
  });
}
EXPORT int hipStreamDestroy(Stream stream) {
  const std::lock_guard lock(mutex);
  machine.held -= static_cast<int>(open_cards.at(current).streams.erase(stream));
  return 0;
}
EXPORT int hipStreamQuery(Stream stream) {
  return readiness([&] { return card_of(stream).idle(stream); });
}
EXPORT int hipStreamSynchronize(Stream stream) {
  return attempt([&] { card_of(stream).synchronize(stream); });
}
EXPORT int hipStreamWaitEvent(Stream stream, Event event, unsigned /*flags*/) {
  return attempt([&] { card_of(stream).wait(stream, event); });
}
EXPORT int hipDeviceSynchronize() {
  std::unique_lock lock(mutex);
  const std::set<Stream> streams = open_cards.at(current).streams;
  lock.unlock();
  int result = 0;
  for (const Stream stream : streams) result = std::max(result, hipStreamSynchronize(stream));
  return result;
}

EXPORT int hipEventCreateWithFlags(Event* event, unsigned /*flags*/) {
  return create([&] { *event = card().create_event(); });
}
EXPORT int hipEventDestroy(Event /*event*/) { return count(machine.held, -1); }
EXPORT int hipEventRecord(Event event, Stream stream) {
  return attempt([&] { card_of(stream).record(event, stream); });
}
EXPORT int hipEventQuery(Event event) {
  return readiness([&] { return card().reached(event); });
}
EXPORT int hipEventSynchronize(Event event) {
  return attempt([&] { card().synchronize(event); });
}

// The emulator's graph serves as both of HIP's kinds.
EXPORT int hipStreamBeginCapture(Stream stream, int /*mode*/) {
  return attempt([&] { card_of(stream).begin_capture(stream); });
}
EXPORT int hipStreamEndCapture(Stream stream, Graph* draft) {
  return create([&] { *draft = card_of(stream).end_capture(stream); });
}
EXPORT int hipGraphInstantiateWithFlags(Graph* graph, Graph draft, std::uint64_t /*flags*/) {
  return create([&] { *graph = draft; });
}
EXPORT int hipGraphDestroy(Graph /*draft*/) { return count(machine.held, -1); }
EXPORT int hipGraphLaunch(Graph graph, Stream stream) {
  count(machine.graph_launches, 1);
  return attempt([&] { card_of(stream).launch(graph, stream); });
}
EXPORT int hipGraphExecDestroy(Graph graph) {
  card().destroy(graph);
  return count(machine.held, -1);
}
