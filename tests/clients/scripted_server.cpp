// The real server, tokenizer, template and scheduler, over a model whose words come from whoever started it.
//
//     scripted_server VOCABULARY.gguf TEMPLATE.jinja CONTEXT
//
// It prints its port. For each reply it then prints the text so far as a JSON string, and reads a line with the model's
// next words: a JSON array of strings, which are tokenized one by one. It asks again when they run out, or are
// overruled.

#include <algorithm>
#include <deque>
#include <iostream>
#include <span>
#include <string>
#include <thread>

#include "format/model_file.h"
#include "platform/file.h"
#include "platform/signals.h"
#include "server/server.h"
#include "support/fake_executor.h"
#include "text/jinja/json.h"

namespace varve::testing {
namespace {

constexpr int kParallel = 4;

class Scripts {
 public:
  explicit Scripts(const Metadata& metadata) : tokenizer_(metadata) {}

  int vocabulary() const { return tokenizer_.size(); }

  TokenId next_token(const Tokens& history) {
    for (const auto& [text, start] : running_) {
      const bool within = history.size() > start && history.size() < text.size();
      if (within && std::equal(history.begin(), history.end(), text.begin())) return text[history.size()];
    }
    if (running_.size() == kParallel) running_.pop_back();
    running_.push_front({ask(history), history.size()});
    return running_.front().text[history.size()];
  }

 private:
  struct Script {
    Tokens text;
    std::size_t start;
  };

  Tokens ask(Tokens text) const {
    const std::size_t start = text.size();
    std::cout << jinja::to_json(tokenizer_.decode(text), {.ensure_ascii = true}) << '\n' << std::flush;
    std::string line;
    if (!std::getline(std::cin, line)) fail("the script has ended");
    for (const jinja::Value& words : jinja::from_json(line).items()) {
      const Tokens tokens = tokenizer_.encode(words.string());
      text.insert(text.end(), tokens.begin(), tokens.end());
    }
    if (text.size() == start) text.push_back(tokenizer_.end_tokens().front());
    return text;
  }

  Tokenizer tokenizer_;
  std::deque<Script> running_;
};

void serve(const char* vocabulary, const char* chat_template, int context) {
  const StopSignals signals(nullptr);
  Metadata metadata = ModelFile::open(vocabulary).metadata();
  metadata.set("tokenizer.chat_template", read_file(chat_template));
  Scripts scripts(metadata);
  Server server({.port = 0});
  server.serve(std::make_unique<ServedModel>("scripted", metadata, [&] {
    auto model = std::make_unique<FakeExecutor>(Limits{.vocabulary = scripts.vocabulary(),
                                                       .context = context,
                                                       .parallel = kParallel,
                                                       .chunk_tokens = 512,
                                                       .checkpoints = 32,
                                                       .state_tokens = 4000});
    model->next_token = [&](const Tokens& history) { return scripts.next_token(history); };
    return model;
  }));
  std::cout << server.port() << '\n' << std::flush;
  while (!signals.received()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace
}  // namespace varve::testing

int main(int count, char** arguments) {
  try {
    if (count != 4) varve::fail("usage: scripted_server VOCABULARY.gguf TEMPLATE.jinja CONTEXT");
    varve::testing::serve(arguments[1], arguments[2], std::stoi(arguments[3]));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
