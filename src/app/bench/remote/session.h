#pragma once

#include <functional>

#include "app/bench/remote/filler.h"
#include "app/bench/remote/server_bench.h"

namespace varve::bench {

/// What the parts of one benchmark of a server share.
struct Session {
  RemoteServer& server;
  Filler filler;
  ServerBenchOptions options;
  Report report;
  std::string remarks;  // for below the next table

  /// The most tokens that a prompt and its reply are planned to take. The filler's length is only an estimate.
  int room() const;

  /// If `job` throws Error, that becomes a remark, and the report is incomplete.
  void attempt(const std::string& subject, const std::function<void()>& job);

  /// Attempts `job` for each size that the context holds, with the tokens of filler that make a prompt of that size, or
  /// as near as leaves room for the reply.
  void for_each_size(int reply_tokens, const std::function<void(int size, int filler_tokens)>& job);

  void add_section(const std::string& introduction, const std::string& table);
};

/// "32K" or "500".
std::string size_name(int tokens);

}  // namespace varve::bench
