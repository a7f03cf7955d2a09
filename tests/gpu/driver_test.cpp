#include <atomic>
#include <numeric>
#include <thread>

#include "kernels/probes.h"
#include "support/cards.h"

namespace varve::gpu {
namespace {

class Drivers : public testing::OnEachCard {
 protected:
  Driver& driver() { return card().driver(); }
  Queue& queue() { return card().queue(); }
  ProbeMailbox* new_mailbox() {
    return reinterpret_cast<ProbeMailbox*>(driver().allocate_mapped(sizeof(ProbeMailbox)));
  }
};
VARVE_ON_EACH_CARD(Drivers);

void answer(ProbeMailbox& mailbox, std::uint32_t round) {
  while (std::atomic_ref(mailbox.question).load(std::memory_order_acquire) != round) std::this_thread::yield();
  for (float& value : mailbox.answer) value = static_cast<float>(round);
  std::atomic_ref(mailbox.answered).store(round, std::memory_order_release);
}

TEST_P(Drivers, RunLaunchesInOrder) {
  int32_t* value = card().upload(std::vector{0});
  for (int digit = 1; digit <= 9; ++digit) queue().launch(kProbeAppend, {}, 0, {value, digit});
  EXPECT_EQ(card().download(value, 1)[0], 123456789);
}

TEST_P(Drivers, RunAGraphOnlyWhenItIsLaunched) {
  int32_t* value = card().upload(std::vector{7});
  driver().begin_capture(queue().stream());
  for (int digit = 1; digit <= 3; ++digit) queue().launch(kProbeAppend, {}, 0, {value, digit});
  const Graph graph = driver().end_capture(queue().stream());
  EXPECT_EQ(card().download(value, 1)[0], 7);
  driver().launch(graph, queue().stream());
  driver().launch(graph, queue().stream());
  EXPECT_EQ(card().download(value, 1)[0], 7123123);
  driver().destroy(graph);
}

TEST_P(Drivers, LetAKernelTalkToTheHost) {
  ProbeMailbox* mailbox = new_mailbox();
  queue().launch(kProbeHandshake, {}, 0, {mailbox, 20});
  for (std::uint32_t round = 1; round <= 20; ++round) answer(*mailbox, round);
  driver().synchronize(queue().stream());
  EXPECT_EQ(mailbox->total, 4 * 210);
}

TEST_P(Drivers, HoldAStreamUntilItsEventIsReached) {
  ProbeMailbox* mailbox = new_mailbox();
  int32_t* value = card().upload(std::vector{0});
  Queue other(driver());
  const Event event = driver().create_event();
  EXPECT_TRUE(driver().reached(event));

  queue().launch(kProbeHandshake, {}, 0, {mailbox, 1});
  queue().launch(kProbeAppend, {}, 0, {value, 1});
  driver().record(event, queue().stream());
  driver().wait(other.stream(), event);
  other.launch(kProbeAppend, {}, 0, {value, 2});
  EXPECT_FALSE(driver().reached(event));
  EXPECT_FALSE(driver().idle(other.stream()));

  answer(*mailbox, 1);
  driver().synchronize(other.stream());
  EXPECT_TRUE(driver().reached(event));
  EXPECT_EQ(card().download(value, 1)[0], 12);
}

TEST_P(Drivers, CopyFromMemoryThatAnotherThreadPinned) {
  std::vector<std::uint8_t> host(1 << 20);
  std::iota(host.begin(), host.end(), 0);
  std::thread([&] { EXPECT_TRUE(driver().pin(host)); }).join();
  std::uint8_t* memory = driver().allocate(host.size());
  driver().copy(memory, host.data(), host.size(), queue().stream());
  driver().zero(memory + 1, 2, queue().stream());
  EXPECT_EQ(card().download(memory, 5), (std::vector<std::uint8_t>{0, 0, 0, 3, 4}));
  driver().unpin(host);
}

TEST_P(Drivers, StampTheEndOfALaunch) {
  auto* times = reinterpret_cast<std::uint64_t*>(driver().allocate_mapped(2 * sizeof(std::uint64_t)));
  int32_t* value = card().upload(std::vector{0});
  queue().use_stamps([next = times](const char*) mutable { return next++; });
  for (int i = 0; i < 2; ++i) queue().launch(kProbeAppend, {}, 0, {value, i});
  driver().synchronize(queue().stream());
  EXPECT_GT(times[0], 0);
  EXPECT_GE(times[1], times[0]);
}

TEST_P(Drivers, RefuseWhatTheyCannotDo) {
  EXPECT_THROW(driver().allocate(driver().info().total_bytes + 1), Error);
  EXPECT_THROW(driver().function("no_such_kernel"), Error);
  EXPECT_THROW(queue().launch(kProbeAppend, {}, driver().info().max_shared_bytes + 1, {}), Error);
}

TEST(Cards, SaysWhyThereIsNoCard) {
  const CardList list = list_cards();
  EXPECT_FALSE(list.cards.empty() && list.problem.empty());
  EXPECT_THROW(open_driver(static_cast<int>(list.cards.size())), Error);
}

TEST(Emulator, KeepsEachCardsMemoryApart) {
  const auto first = open_emulator({.memory_bytes = 4096});
  const auto second = open_emulator({.memory_bytes = 4096});
  std::uint8_t* memory = first->allocate(1024);
  EXPECT_EQ(first->free_bytes(), 3072);
  EXPECT_EQ(second->free_bytes(), 4096);
  EXPECT_THROW(first->zero(memory + 1, 1024, first->create_stream()), Error);
  first->release(memory);
  EXPECT_EQ(first->free_bytes(), 4096);
}

}  // namespace
}  // namespace varve::gpu
