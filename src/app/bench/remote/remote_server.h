#pragma once

// Any server of OpenAI's Chat Completions, as a benchmark sees it.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace varve::bench {

/// What lies between here and the server.
struct Wire {
  /// Posts `json` to a path, or gets it if that is empty. Passes on the answer as it arrives, and returns its status.
  std::function<int(const std::string& path, const std::string& json, const std::function<void(std::string_view)>&)>
      call;
  std::function<double()> now;  ///< In seconds.
};

/// `root` is an address without "/v1".
Wire http_wire(const std::string& root, const std::string& key);

struct Message {
  std::string role;
  std::string content;
};

struct Rates {
  double prompt = 0;  // tokens a second; 0 if unknown
  double decode = 0;
};

struct Answer {
  std::string text;  // without any thinking
  bool cut_short = false;
  int prompt_tokens = 0;
  std::optional<int> cached_tokens;
  int reply_tokens = 0;
  // In seconds from sending the request.
  double first_token = 0;
  double last_token = 0;
  Rates own_rates;  // by the server's account

  /// By our clock. Cached tokens do not count as read, and the first of the reply is the prompt's work.
  Rates rates() const;
};

struct ServerFacts {
  std::string model;
  std::string software;  // each of these may be unknown
  std::string hardware;
  std::optional<int> context;
};

class RemoteServer {
 public:
  enum class Ending { kNatural, kAtLimit };

  /// Asks what it serves. `model` may be empty, for the first that it lists. Throws Error.
  RemoteServer(Wire wire, const std::string& model);

  const ServerFacts& facts() const { return facts_; }

  /// Greedy, and without thinking if the server can be told so. Throws Error.
  Answer ask(const std::vector<Message>& messages, int most_tokens, Ending ending);

 private:
  Wire wire_;
  ServerFacts facts_;
  std::optional<bool> takes_extensions_;  // fields that are not OpenAI's; known after the first answer
};

}  // namespace varve::bench
