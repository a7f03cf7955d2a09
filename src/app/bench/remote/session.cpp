#include "app/bench/remote/session.h"

#include <algorithm>
#include <utility>

#include "app/bench/remote/markdown.h"
#include "base/log.h"

namespace varve::bench {

int Session::room() const { return options.context ? *options.context - *options.context / 25 : INT32_MAX; }

void Session::attempt(const std::string& subject, const std::function<void()>& job) {
  try {
    job();
  } catch (const Error& error) {
    log_warning("{} failed: {}", subject, error.what());
    remarks += message("- {} failed: {}\n", subject, escaped(error.what()));
    report.complete = false;
  }
}

void Session::for_each_size(int reply_tokens, const std::function<void(int, int)>& job) {
  constexpr int kTaskTokens = 48;  // the words around the filler
  for (const int size : options.sizes) {
    const int filler_tokens = std::min(size, room() - reply_tokens) - filler.overhead_tokens() - kTaskTokens;
    if (size > options.context.value_or(size) || room() - reply_tokens < size / 2) {
      remarks += message("- {} is left out, as the context is too short.\n", size_name(size));
    } else {
      attempt(size_name(size), [&] { job(size, filler_tokens); });
    }
  }
}

void Session::add_section(const std::string& introduction, const std::string& table) {
  for (const std::string& part : {introduction + "\n", table, std::exchange(remarks, "")}) {
    if (!part.empty()) report.markdown += "\n" + part;
  }
}

std::string size_name(int tokens) { return tokens % 1024 == 0 ? message("{}K", tokens / 1024) : grouped(tokens); }

}  // namespace varve::bench
