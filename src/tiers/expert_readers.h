#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "tiers/filed_experts.h"

namespace varve {

/// Threads that read experts from their files, many pieces at once. One thread gives them their work.
class ExpertReaders {
 public:
  /// One expert on its way. It outlives the readers, and may be started again once it has ended.
  class Read {
   public:
    bool ended() const { return unfinished_.load(std::memory_order_acquire) == 0; }
    /// Once it has ended: null if the record is whole.
    const std::exception_ptr& failure() const { return failure_; }
    void forget_failure() { failure_ = nullptr; }

   private:
    friend class ExpertReaders;

    const FiledExperts* bank_ = nullptr;
    int expert_ = 0;
    std::uint8_t* record_ = nullptr;
    int begun_ = 0;  // pieces
    std::atomic<int> unfinished_ = 0;
    std::exception_ptr failure_;
  };

  explicit ExpertReaders(std::chrono::milliseconds patience);
  /// Waits only for the pieces that have been begun.
  ~ExpertReaders();
  ExpertReaders(const ExpertReaders&) = delete;
  ExpertReaders& operator=(const ExpertReaders&) = delete;

  /// For benchmarks: from now on they read no faster than this.
  void limit_rate(double gb_per_s);
  /// Urgent reads go before all others; each kind goes in order.
  void start(Read& read, const FiledExperts& bank, int expert, std::uint8_t* record, bool urgent);
  void hurry(Read& read);
  /// Ends a read that has not been begun. False if it is still under way.
  bool call_off(Read& read);
  /// Throws Error if it has not ended within the patience. It then goes on.
  void await(Read& read);

 private:
  void work();

  std::chrono::milliseconds patience_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_ended_;
  std::deque<Read*> urgent_;  // these two have pieces that nobody has begun
  std::deque<Read*> leisurely_;
  bool stopping_ = false;
  double least_ns_a_byte_ = 0;
  std::chrono::steady_clock::time_point disk_free_;  // when a disk of that rate would have read all that is begun
  std::vector<std::thread> threads_;
};

}  // namespace varve
