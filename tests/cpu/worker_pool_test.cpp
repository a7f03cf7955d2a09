#include "cpu/worker_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "platform/topology.h"

namespace varve::cpu {
namespace {

using namespace std::chrono_literals;

/// A job that can end only if every thread takes part. Returns how often each thread's number was seen.
std::vector<int> meet(WorkerPool& pool) {
  std::atomic<int> arrived = 0;
  std::vector<int> seen(pool.threads());
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  pool.for_each(pool.threads(), [&](int /*task*/, int thread) {
    ++seen.at(thread);
    ++arrived;
    while (arrived < pool.threads() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  });
  return seen;
}

TEST(WorkerPool, HasAThreadForEachCoreUnlessTold) {
  EXPECT_EQ(WorkerPool().threads(), std::ssize(usable_cores()));
  EXPECT_EQ(WorkerPool(1).threads(), 1);
  EXPECT_EQ(WorkerPool(5).threads(), 5);
}

TEST(WorkerPool, SendsWorkersOffDutyAndCallsThemBack) {
  WorkerPool pool(3);
  for (int round = 0; round < 3; ++round) {
    pool.move_to(std::span(pool.cpus()).first(2));
    std::atomic<int> by_the_last = 0;
    pool.for_each(200, [&](int /*task*/, int thread) {
      by_the_last += thread == 2 ? 1 : 0;
      std::this_thread::sleep_for(50us);
    });
    EXPECT_EQ(by_the_last, 0);
    pool.move_to(pool.cpus());
    EXPECT_EQ(meet(pool), (std::vector{1, 1, 1}));
  }
  pool.move_to({});  // and it ends all the same
}

TEST(WorkerPool, RunsEveryTaskOnceInJobAfterJob) {
  WorkerPool pool(3);
  for (int job = 0; job < 20000; ++job) {
    std::vector<int> runs(job % 9);
    pool.for_each(job % 9, [&](int task) { ++runs.at(task); });
    ASSERT_EQ(runs, std::vector(job % 9, 1));
  }
}

TEST(WorkerPool, WakesEveryWorkerHoweverLongItHasBeenIdle) {
  WorkerPool pool(3);
  for (const auto idle : {0ms, 1ms, 19ms, 20ms, 21ms, 50ms}) {
    std::this_thread::sleep_for(idle);
    ASSERT_EQ(meet(pool), std::vector(3, 1));
  }
}

TEST(WorkerPool, AnOfferReachesSleepingWorkersAndWaitsForThem) {
  WorkerPool pool(3);
  for (const auto idle : {0ms, 50ms}) {
    std::this_thread::sleep_for(idle);
    std::atomic<int> arrived = 0;
    std::vector<int> finished(3);
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    pool.on_free_threads([&](int thread) {
      ++arrived;
      while (arrived < 3 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      std::this_thread::sleep_for(thread * 2ms);
      pool.on_free_threads([&](int inner) { finished[thread] += 1 + inner; });
    });
    EXPECT_EQ(finished, std::vector(3, 1));
  }
}

TEST(WorkerPool, PassesOnAnExceptionAndCarriesOn) {
  WorkerPool pool(3);
  for (int failing = 0; failing < 20; ++failing) {
    const auto body = [&](int task) {
      if (task >= failing) throw std::out_of_range("task");
    };
    EXPECT_THROW(pool.for_each(20, body), std::out_of_range);
  }
  EXPECT_EQ(meet(pool), std::vector(3, 1));
}

TEST(WorkerPool, TakesJobsFromTasksAndFromOtherThreads) {
  WorkerPool pool(2);
  std::atomic<int> total = 0;
  const auto work = [&] {
    for (int job = 0; job < 500; ++job) {
      pool.for_each(4, [&](int /*outer*/) { pool.for_each(5, [&](int inner) { total += inner; }); });
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(total, 2 * 500 * 4 * 10);
}

}  // namespace
}  // namespace varve::cpu
