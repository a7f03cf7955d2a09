#include "app/bench/remote/filler.h"

#include <array>
#include <random>
#include <span>

#include "base/error.h"

namespace varve::bench {
namespace {

constexpr std::array kPeople = {"surveyor", "baker",   "pilot",    "archivist", "nurse",   "geologist",
                                "tenant",   "referee", "engineer", "gardener",  "student", "treasurer",
                                "editor",   "chemist", "mayor",    "violinist"};
constexpr std::array kDeeds = {"measured", "repaired", "described", "moved",   "questioned", "painted",
                               "sold",     "tested",   "copied",    "ignored", "weighed",    "sealed",
                               "borrowed", "replaced", "praised",   "traced"};
constexpr std::array kThings = {"bridge",  "ledger", "orchard",  "engine", "letter", "harbour", "sample",  "schedule",
                                "furnace", "map",    "contract", "tunnel", "recipe", "signal",  "library", "reservoir",
                                "cable",   "budget", "glacier",  "market", "lens",   "ticket",  "valve",   "theorem"};
constexpr std::array kQualities = {"narrow", "ancient",    "faulty", "spare",   "northern", "costly",
                                   "quiet",  "unfinished", "second", "damp",    "public",   "fragile",
                                   "heavy",  "modern",     "empty",  "disputed"};
constexpr std::array kTimes = {"before the storm",       "on Tuesday",
                               "after a long argument",  "in early spring",
                               "during the night",       "without telling anyone",
                               "for the third time",     "while prices rose",
                               "once the ice had gone",  "against all advice",
                               "at the end of the year", "by mistake"};

/// % stands for a person, ~ for a deed, @ for a thing, ^ for a quality, & for a time and # for a number.
constexpr std::array kProse = {"The % ~ the ^ @ &, and the % wrote it down.\n",
                               "Nobody knows why the % ~ the @, though the ^ @ may explain it.\n",
                               "If the @ is still ^ in # days, the % will ask for another @.\n",
                               "\"Who ~ my @?\" asked the % &.\n",
                               "A ^ @ costs # more than the one that the % ~ &.\n",
                               "Compared with the @, which was ~ &, the @ seemed ^.\n"};
constexpr std::array kCode = {
    "def @_of(%):\n    return [x for x in %.@ if x.^ > #]\n", "if (@.is_^()) { %->~(@, #); }\n",
    "SELECT @, COUNT(*) FROM % WHERE state = '^' LIMIT #;\n", "{\"%\": \"~\", \"@\": #, \"^\": true}\n"};

class Writer {
 public:
  explicit Writer(std::uint32_t seed) : random_(seed) {}

  void add_line(std::span<const char* const> patterns, std::string& text) {
    for (const char letter : std::string_view(any(patterns))) text += filled(letter);
  }

 private:
  const char* any(std::span<const char* const> words) { return words[random_() % words.size()]; }

  std::string filled(char letter) {
    switch (letter) {
      case '%':
        return any(kPeople);
      case '~':
        return any(kDeeds);
      case '@':
        return any(kThings);
      case '^':
        return any(kQualities);
      case '&':
        return any(kTimes);
      case '#':
        return std::to_string(10 + random_() % 90);
      default:
        return {letter};
    }
  }

  std::mt19937 random_;
};

int prompt_tokens(RemoteServer& server, const std::string& text) {
  return server.ask({{"user", unseen_line() + text}}, 1, RemoteServer::Ending::kNatural).prompt_tokens;
}

}  // namespace

std::string filler_text(std::size_t bytes, std::uint32_t seed) {
  Writer writer(seed);
  std::string text;
  for (int line = 0; text.size() < bytes; ++line) {
    line % 3 == 2 ? writer.add_line(kCode, text) : writer.add_line(kProse, text);
  }
  return text;
}

std::string unseen_line() {
  std::random_device random;
  return message("{:010}{:010}\n", random(), random());
}

Filler::Filler(RemoteServer& server) : overhead_tokens_(prompt_tokens(server, "")) {
  constexpr int kSampleBytes = 4000;  // a byte is a token at worst
  const std::string sample = filler_text(std::min(kSampleBytes, server.facts().context.value_or(INT32_MAX) / 2), 0);
  const int tokens = prompt_tokens(server, sample) - overhead_tokens_;
  if (tokens <= 0) fail("the server's count of prompt tokens does not grow with the prompt");
  bytes_per_token_ = static_cast<double>(sample.size()) / tokens;
}

std::string Filler::text(int tokens, std::uint32_t seed) const {
  return filler_text(static_cast<std::size_t>(std::max(tokens, 1) * bytes_per_token_), seed);
}

}  // namespace varve::bench
