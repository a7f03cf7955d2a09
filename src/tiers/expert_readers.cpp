#include "tiers/expert_readers.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace varve {
namespace {

constexpr std::size_t kThreads = 16;

}  // namespace

ExpertReaders::ExpertReaders(std::chrono::milliseconds patience) : patience_(patience) {}

ExpertReaders::~ExpertReaders() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ExpertReaders::limit_rate(double gb_per_s) {
  const std::lock_guard lock(mutex_);
  least_ns_a_byte_ = 1 / gb_per_s;
}

void ExpertReaders::start(Read& read, const FiledExperts& bank, int expert, std::uint8_t* record, bool urgent) {
  require(read.ended(), "a read is started only once it has ended");
  while (threads_.size() < kThreads) threads_.emplace_back([this] { work(); });
  read.bank_ = &bank;
  read.expert_ = expert;
  read.record_ = record;
  read.begun_ = 0;
  read.unfinished_ = bank.pieces();
  read.failure_ = nullptr;
  {
    const std::lock_guard lock(mutex_);
    (urgent ? urgent_ : leisurely_).push_back(&read);
  }
  has_work_.notify_all();
}

void ExpertReaders::hurry(Read& read) {
  const std::lock_guard lock(mutex_);
  if (std::erase(leisurely_, &read) > 0) urgent_.push_back(&read);
}

bool ExpertReaders::call_off(Read& read) {
  if (read.ended()) return true;
  const std::lock_guard lock(mutex_);
  if (read.begun_ > 0) return false;
  std::erase(urgent_, &read);
  std::erase(leisurely_, &read);
  read.unfinished_ = 0;
  return true;
}

void ExpertReaders::await(Read& read) {
  hurry(read);
  std::unique_lock lock(mutex_);
  if (has_ended_.wait_for(lock, patience_, [&] { return read.ended(); })) return;
  fail("the disk has taken over {} ms to read an expert from {}", patience_.count(), read.bank_->path().string());
}

void ExpertReaders::work() {
  std::vector<std::uint8_t> buffer;
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return stopping_ || !urgent_.empty() || !leisurely_.empty(); });
    if (stopping_) return;
    std::deque<Read*>& queue = urgent_.empty() ? leisurely_ : urgent_;
    Read& read = *queue.front();
    const int piece = read.begun_++;
    if (read.begun_ == read.bank_->pieces()) queue.pop_front();
    const double bytes = static_cast<double>(read.bank_->shape().record_bytes()) / read.bank_->pieces();
    const std::chrono::nanoseconds least_time(std::llround(bytes * least_ns_a_byte_));
    const auto due = disk_free_ = std::max(disk_free_, std::chrono::steady_clock::now()) + least_time;

    lock.unlock();
    std::this_thread::sleep_until(due);
    std::exception_ptr failure;
    try {
      read.bank_->read(read.expert_, piece, read.record_, buffer);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) read.failure_ = std::move(failure);
    if (read.unfinished_.fetch_sub(1, std::memory_order_release) == 1) has_ended_.notify_all();
  }
}

}  // namespace varve
