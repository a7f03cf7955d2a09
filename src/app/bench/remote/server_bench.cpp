#include "app/bench/remote/server_bench.h"

#include "app/bench/remote/markdown.h"
#include "app/bench/remote/quality.h"
#include "app/bench/remote/speed_protocol.h"
#include "app/hub/http.h"
#include "app/server_address.h"
#include "app/typed_values.h"
#include "base/log.h"
#include "tiers/machine.h"

namespace varve::bench {
namespace {

std::string root_of(const ServerBenchOptions& options) {
  return server_root(options.url.empty() ? "127.0.0.1:8080" : options.url);
}

/// The server holds the card, so only its own account can tell of that.
std::string hardware_of(const ServerFacts& server, const ServerBenchOptions& options) {
  if (!options.hardware.empty()) return options.hardware;
  if (!hub::is_on_this_computer(root_of(options))) {
    return server.hardware.empty() ? "unknown (see --hardware)" : server.hardware;
  }
  const Machine host = measure_host();
  return message("{}; {}, {} cores",
                 server.hardware.empty() ? message("{} of RAM", byte_count(host.ram_bytes)) : server.hardware, host.cpu,
                 host.cores);
}

std::string heading(const ServerFacts& server, const ServerBenchOptions& options) {
  return message("### {}\n\n- Server: {}, with {}\n- Hardware: {}\n", escaped(server.model),
                 server.software.empty() ? "unknown" : escaped(server.software),
                 options.context ? message("a context of {} tokens", grouped(*options.context)) : "an unknown context",
                 escaped(hardware_of(server, options)));
}

}  // namespace

std::vector<int> parse_sizes(std::string_view text) {
  constexpr int kLeast = 256;
  std::vector<int> sizes;
  for (const std::string& item : parse_list("--sizes", text)) sizes.push_back(parse_tokens("--sizes", item, kLeast));
  return sizes;
}

Report measure_server(const Wire& wire, const ServerBenchOptions& given) {
  // A bad file is refused before any request.
  const std::vector<Question> questions =
      given.questions.empty() ? built_in_questions() : read_questions(given.questions);
  RemoteServer server(wire, given.model);
  ServerBenchOptions options = given;
  if (!options.context) options.context = server.facts().context;

  Session session{.server = server, .filler = Filler(server), .options = options};
  session.report.markdown = heading(server.facts(), options);
  if (options.quality) {
    score_questions(session, questions);
    score_recall(session);
  } else {
    time_fresh_prompts(session);
    if (options.turns > 0) time_agent_loop(session);
  }
  return session.report;
}

int run_server_bench(const ServerBenchOptions& options) {
  const Report report =
      measure_server(http_wire(root_of(options), options.api_keys.empty() ? "" : options.api_keys.front()), options);
  fmt::print("{}", report.markdown);
  return report.complete ? 0 : 1;
}

}  // namespace varve::bench
