#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace varve::testing {

/// The repository "owner/name" on a loopback port. Its listing comes two files to a page, and its files by redirection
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

  std::map<std::string, std::string> files;
  std::vector<Fault> faults;  ///< For the next downloads, in turn.
  std::string required_token;

  int listings() const;
  std::vector<Download> downloads() const;

 private:
  struct Servers;
  std::unique_ptr<Servers> servers_;
};

}  // namespace varve::testing
