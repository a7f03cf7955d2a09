#include "app/help_examples.h"

#include "base/error.h"

namespace varve {
namespace {

struct Example {
  std::string_view command;
  std::string_view line;
  std::string_view effect;
};

constexpr Example kExamples[] = {
    {"", "varve", "serve the last model, or propose one"},
    {"", "varve pull", "list the models, and what fits"},
    {"", "varve serve flash-next:IQ3_S", "download that one, and serve it"},
    {"", "varve connect claude-code", "point a coding agent at the server"},
    {"", "varve serve --help", "a command's options and examples"},
    {"serve", "varve serve --yes", "get the best model that fits, unasked"},
    {"serve", "varve serve model.gguf --port 9000", "serve a file of your own"},
    {"serve", "varve serve --host 0.0.0.0 --api-key KEY", "let other computers use it"},
    {"serve", "varve serve --config strata-iq3_s.json", "serve as Strata was set to"},
    {"config", "varve config strata-iq3_s.json", "print that file as Varve's own"},
    {"chat", "varve chat smollm2", "talk to the small model"},
    {"connect", "varve connect codex --write", "put the settings in Codex's file"},
    {"pull", "varve pull", "list the models, and what fits"},
    {"pull", "varve pull flash-next:IQ3_S", "with its draft layer and image encoder"},
    {"pull", "varve pull flash-next --from ..", "use any of its files that are there"},
    {"pull", "varve pull unsloth/Qwen3.5-9B-GGUF:Q8_0", "any model on Hugging Face"},
    {"plan", "varve plan model.gguf --context 65536", "see where its memory would go"},
    {"bench", "varve bench --url 127.0.0.1:8080", "a table of any server's speed, to post"},
    {"bench", "varve bench --quality --sizes 4k,32k", "score its answers and its recall"},
    {"bench", "varve bench model.gguf --prompt 32768", "time a model, with no server"},
    {"verify", "varve verify model.gguf --text notes.txt", "compare on a text of your own"},
};

}  // namespace

std::string examples_of(std::string_view command) {
  std::string lines;
  for (const Example& example : kExamples) {
    if (example.command == command) lines += message("\n  {:<41}  {}", example.line, example.effect);
  }
  return lines.empty() ? "" : "EXAMPLES:" + lines;
}

}  // namespace varve
