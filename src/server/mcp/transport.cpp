#include "server/mcp/transport.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/stopwatch.h"

namespace varve::mcp {

Patience::Patience(std::chrono::duration<double> time, std::function<bool()> wanted)
    : time_(time), wanted_(std::move(wanted)) {}

bool Patience::lasts() const { return seconds_since(began_) < time_.count() && (!wanted_ || wanted_()); }

void Patience::check() const {
  if (seconds_since(began_) >= time_.count()) throw GaveUp(message("it did not answer within {:g} s", time_.count()));
  if (!lasts()) throw GaveUp("the wait for it was called off");
}

Json parse_message(std::string_view text) {
  try {
    const JsonBody body(text);
    return body.json().contains("jsonrpc") ? body.json() : Json();
  } catch (const RequestError&) {
    return {};
  }
}

bool is_request(const Json& message) { return message.contains("method") && message.contains("id"); }

}  // namespace varve::mcp
