#include "app/welcome.h"

#include "app/shell_word.h"
#include "base/error.h"

namespace varve {
namespace {

/// A browser cannot open the address that stands for all of them.
std::string reachable_host(const std::string& host) {
  if (host == "0.0.0.0") return "127.0.0.1";
  if (host == "::") return "[::1]";
  return host.find(':') == host.npos ? host : "[" + host + "]";
}

}  // namespace

std::string welcome(const ServerOptions& server, int port, const std::string& program) {
  const std::string url = message("http://{}:{}", reachable_host(server.host), port);
  const ServerOptions usual;
  const bool at_usual_address = url == message("http://{}:{}", usual.host, usual.port);
  return message(
      "\n  Chat in a browser:  {0}/\n"
      "  Any OpenAI client:  {0}/v1, with any model name\n"
      "  A coding agent:     {1} connect claude-code{2}{3}\n"
      "                      or codex, opencode, hermes, cline, open-webui\n",
      url, shell_word(program), at_usual_address ? "" : " --url " + shell_word(url),
      server.needs_key() ? " --api-key KEY" : "");
}

}  // namespace varve
