#include "app/hub/download.h"

#include <atomic>
#include <deque>
#include <fstream>
#include <future>

#include "app/hub/http.h"
#include "app/hub/local_files.h"
#include "base/pause.h"
#include "platform/file.h"

namespace varve::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kMostFruitlessAttempts = 5;
constexpr std::chrono::milliseconds kProgressInterval(200);

/// Named for its contents, so that the start of one release is never joined to the end of another.
fs::path partial_path(const RemoteFile& file, fs::path target) {
  return target += message(".{}-{}.part", file.size, file.sha256.substr(0, 12));
}

/// Fetches what a partial file lacks. Pieces arrive side by side but are written in order, so the file's length is all
/// that a later run needs to know, and the checksum needs no second reading.
class Fetch {
 public:
  Fetch(const Settings& settings, std::string url, std::uint64_t size, fs::path partial, Sha256& sum,
        const Progress& progress)
      : settings_(settings),
        url_(std::move(url)),
        size_(size),
        partial_(std::move(partial)),
        sum_(sum),
        progress_(progress),
        received_(sum.size()) {
    // Each byte goes to its own offset rather than the end, so two processes with one download do each other no harm.
    std::ofstream(partial_, std::ios::app).close();
    out_.open(partial_, std::ios::in | std::ios::out | std::ios::binary);
    out_.seekp(static_cast<std::streamoff>(sum.size()));
    check_written();
  }
  ~Fetch() { stop_.request_stop(); }

  void run() {
    // One piece goes ahead alone. If the server ignores ranges, that one brings the whole file.
    fetch(sum_.size(), end_of_piece(sum_.size()), [&](std::string_view bytes) {
      write(bytes);
      progress_(received_ += bytes.size(), size_);
    });
    for (std::uint64_t next = sum_.size(); sum_.size() < size_;) {
      for (; next < size_ && pieces_.size() < settings_.connections; next = end_of_piece(next)) {
        pieces_.push_back(std::async(std::launch::async, &Fetch::fetch_piece, this, next));
      }
      do {
        progress_(received_, size_);
      } while (pieces_.front().wait_for(kProgressInterval) == std::future_status::timeout);
      const Piece piece = pieces_.front().get();
      pieces_.pop_front();
      write(piece.bytes);
      if (piece.failure) std::rethrow_exception(piece.failure);
    }
    progress_(size_, size_);
    out_.close();
    check_written();
  }

 private:
  struct Piece {
    std::string bytes;  // as many as came before any failure
    std::exception_ptr failure;
  };
  struct Overrun : std::exception {};

  std::uint64_t end_of_piece(std::uint64_t first) const { return std::min(size_, first + settings_.piece_bytes); }

  Piece fetch_piece(std::uint64_t first) {
    const std::uint64_t length = end_of_piece(first) - first;
    Piece piece;
    piece.bytes.reserve(length);
    try {
      fetch(first, first + length, [&](std::string_view bytes) {
        const std::string_view wanted = bytes.substr(0, length - piece.bytes.size());
        piece.bytes += wanted;
        received_ += wanted.size();
        if (wanted.size() < bytes.size()) throw Overrun();
      });
    } catch (const Overrun&) {
      return piece;
    } catch (const Error&) {
      piece.failure = std::current_exception();
    }
    return piece;
  }

  /// Tries again for as long as that brings something.
  void fetch(std::uint64_t at, std::uint64_t end, const Receiver& receive) const {
    const std::stop_token stop = stop_.get_token();
    const auto count = [&](std::string_view bytes) {
      if (bytes.size() > size_ - at) fail("{} is longer than the {} bytes listed", url_, size_);
      receive(bytes);
      at += bytes.size();
    };
    for (int fruitless = 0; at < end;) {
      const std::uint64_t before = at;
      try {
        http_get(settings_, url_, {at, end < size_ ? std::optional(end) : std::nullopt}, count, stop);
        if (at < end) throw Interruption(message("{} ended at byte {} of {}", url_, at, size_));
      } catch (const Interruption& interruption) {
        if (stop.stop_requested()) throw;
        fruitless = at > before ? 0 : fruitless + 1;
        if (fruitless == kMostFruitlessAttempts) {
          fail("{}; run this again to resume. {}", interruption.what(), kOtherRoutes);
        }
        log_warning("{}; trying again", interruption.what());
        pause_unless_stopped(settings_.retry_pause * (1 << fruitless), stop);
      }
    }
  }

  void write(std::string_view bytes) {
    out_ << bytes;
    check_written();
    sum_.add(bytes);
  }

  void check_written() const {
    if (!out_) fail("cannot write {}: {}", partial_.string(), system_reason());
  }

  const Settings& settings_;
  const std::string url_;
  const std::uint64_t size_;
  const fs::path partial_;
  Sha256& sum_;  // of what is written
  const Progress& progress_;
  std::atomic<std::uint64_t> received_;
  std::fstream out_;
  std::stop_source stop_;
  std::deque<std::future<Piece>> pieces_;  // last, since their threads use all the rest
};

}  // namespace

void download(const Settings& settings, const std::string& repository, const RemoteFile& file, const fs::path& target,
              const Progress& progress) {
  const std::string url =
      message("{}/{}/resolve/main/{}", settings.endpoint, repository, percent_encoded(file.path, "/-_."));
  const fs::path partial = partial_path(file, target);
  fs::create_directories(target.parent_path());
  Sha256 sum = sum_of(partial, file.size);
  Fetch(settings, url, file.size, partial, sum, progress).run();
  if (!file.sha256.empty() && sum.digest() != file.sha256) {
    fs::remove(partial);
    fail("{} arrived damaged: its SHA-256 is {}, not {}; run this again to fetch it afresh", url, sum.digest(),
         file.sha256);
  }

  std::error_code error;
  fs::rename(partial, target, error);
  const bool done_by_another = error == std::errc::no_such_file_or_directory && has_size(target, file.size);
  if (error && !done_by_another) fail("cannot write {}: {}", target.string(), error.message());
}

void forget_download(const RemoteFile& file, const fs::path& target) {
  std::error_code ignored;
  fs::remove(partial_path(file, target), ignored);
}

std::uint64_t bytes_to_download(const RemoteFile& file, const fs::path& target) {
  std::error_code missing;
  const std::uint64_t fetched = fs::file_size(partial_path(file, target), missing);
  return missing ? file.size : file.size - std::min(fetched, file.size);
}

}  // namespace varve::hub
