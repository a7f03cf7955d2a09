#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace varve::testing {

/// Repositories on a loopback port. A listing comes two files to a page, and the files by redirection
/// to a second port, as the hub's come from another host. Change it only between requests.
class MockHub {
 public:
  enum class Fault { kNone, kDropAt60, kSilenceAt99, kIgnoreRange, kFlipByte, kTooLong, kBusy };

  struct Download {
    std::string range;
    std::string authorization;
  };

  MockHub();
  ~MockHub();

  std::string endpoint() const;

  using Files = std::map<std::string, std::string>;

  std::map<std::string, Files> repositories;
  Files& files = repositories["owner/name"];
  std::vector<Fault> faults;                       ///< For the next downloads, in turn.
  std::multimap<std::string, Fault> range_faults;  ///< Each for one download with that header.
  std::string required_token;
  std::uint64_t exaggeration = 0;  ///< Added to every size that is listed.
  int gathering = 0;               ///< After the first download, none is answered until so many are waiting.

  int listings() const;
  std::vector<Download> downloads() const;
  /// What it was asked to connect to as a proxy, which it refuses.
  std::vector<std::string> tunnels() const;

 private:
  struct Servers;
  std::unique_ptr<Servers> servers_;
};

}  // namespace varve::testing
