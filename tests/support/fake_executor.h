#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"
#include "cpu/sample.h"
#include "engine/executor.h"

namespace varve::testing {

/// A model whose next token depends on all that it has read, so that any slip in a sequence's state shows.
class FakeExecutor : public Executor {
 public:
  static constexpr TokenId kNoToken = -1;  // as the next token, makes every logit NaN

  static TokenId hash_of(const Tokens& history) {
    unsigned hash = 17;
    for (const TokenId token : history) hash = hash * 31 + token + (hash >> 7);
    return static_cast<TokenId>(hash % 90);
  }

  explicit FakeExecutor(Limits limits) : limits_(limits) {}

  std::function<TokenId(const Tokens& history)> next_token = hash_of;
  std::function<void()> before_pass = [] {};
  /// The draft layer's guess, which is certain.
  std::function<TokenId(const Tokens& history)> guess = hash_of;
  /// In tokens, each of which counts as a byte: of the device, and for parked snapshots. Nothing is shared.
  std::size_t memory = std::numeric_limits<std::size_t>::max();
  std::size_t ram = 0;
  DiskPlace disk;
  std::string lasting_fault;  // of its device; empty while that works
  /// The rows of each run of each pass.
  std::vector<std::vector<int>> passes;

  std::size_t memory_used() const { return tokens_in({kReader, kDevice}); }
  std::size_t ram_used() const { return tokens_in({kRam}); }
  std::ptrdiff_t snapshots() const {
    return std::ranges::count_if(states_, [](const State* state) { return state->place != kReader; });
  }

  Limits limits() const override { return limits_; }

  std::unique_ptr<Snapshot> save(const Reader& reader) override {
    return std::make_unique<State>(states_, dynamic_cast<const State&>(reader).history, kDevice);
  }

  std::vector<std::unique_ptr<Snapshot>> take_marks(Reader& reader) override {
    return std::exchange(dynamic_cast<State&>(reader).marks, {});
  }

  void check_devices() override {
    if (!lasting_fault.empty()) throw Error(lasting_fault);
  }

  DiskPlace disk_place() const override { return disk; }

  /// A byte for each token.
  std::string encode(const Snapshot& snapshot, int part) override {
    const Tokens& history = dynamic_cast<const State&>(snapshot).history;
    const auto first = history.begin() + std::ptrdiff_t{kPartTokens} * part;
    return {first, part == last_part(static_cast<int>(history.size())) ? history.end() : first + kPartTokens};
  }

  std::unique_ptr<Snapshot> decode(int length, std::string_view last) override {
    if (memory_used() + length > memory) throw OutOfMemory("out of memory");
    auto state = std::make_unique<State>(states_, Tokens(length), kDevice);
    decode_part(*state, last_part(length), last);
    return state;
  }

  void decode_part(Snapshot& snapshot, int part, std::string_view bytes) override {
    std::ranges::copy(bytes, dynamic_cast<State&>(snapshot).history.begin() + std::ptrdiff_t{kPartTokens} * part);
  }

  Parked park(std::size_t most_bytes) override {
    Parked parked;
    for (State* state : states_) {
      if (state->place != kDevice || parked.freed_bytes >= most_bytes) continue;
      if (ram_used() + state->history.size() <= ram) state->place = kRam;
      (state->place == kRam ? parked.freed_bytes : parked.stranded_bytes) += state->history.size();
    }
    return parked;
  }

  std::unique_ptr<Reader> open(const Snapshot* from) override {
    return std::make_unique<State>(states_, from != nullptr ? dynamic_cast<const State&>(*from).history : Tokens{},
                                   kReader);
  }

  std::span<const TokenChoice> forward(std::span<const Run> batch) override {
    before_pass();
    std::vector<int> rows;
    std::size_t needed = memory_used();
    for (const Run& run : batch) {
      needed += rows.emplace_back(run.tokens.size());
      for (const int mark : run.marks) needed += dynamic_cast<State&>(*run.reader).history.size() + mark;
    }
    if (needed > memory) throw OutOfMemory("out of memory");
    require(std::ranges::none_of(batch, &Run::tentative) || std::reduce(rows.begin(), rows.end()) <= kNarrowRows,
            "only narrow passes are tentative");
    passes.push_back(rows);

    choices_.clear();
    for (const Run& run : batch) {
      auto& state = dynamic_cast<State&>(*run.reader);
      state.before_run = state.history.size();
      for (std::size_t left = run.tokens.size(); left > 0; --left) {
        state.history.push_back(run.tokens.last(left).front());
        if (std::ranges::count(run.marks, run.tokens.size() + 1 - left) > 0) state.marks.push_back(save(state));
        if (left > run.samples.size()) continue;
        choices_.push_back(cpu::choose(logits_for(next_token(state.history)), run.samples.last(left).front()));
      }
    }
    return choices_;
  }

  void rewind(std::span<const KeptRun> runs) override {
    for (const auto& [reader, tokens] : runs) {
      auto& state = dynamic_cast<State&>(*reader);
      state.history.resize(state.before_run + tokens);
    }
  }

  void draft(std::span<const DraftStart> starts, const GuessSink& sink) override {
    std::vector<Tokens> histories;
    std::vector<TokenChoice> guesses;
    for (const auto& [reader, text] : starts) {
      histories.push_back(dynamic_cast<State&>(*reader).history);
      guesses.push_back({text.back()});
    }
    do {
      for (std::size_t i = 0; i < starts.size(); ++i) {
        histories[i].push_back(guesses[i].token);
        guesses[i] = cpu::choose(logits_for(guess(histories[i])), {});
      }
    } while (sink(guesses));
  }

 private:
  enum Place { kReader, kDevice, kRam };

  struct State final : Reader, Snapshot {
    State(std::list<State*>& all, Tokens read, Place where) : registry(all), history(std::move(read)), place(where) {
      registry.push_back(this);
    }
    ~State() override { registry.remove(this); }

    std::list<State*>& registry;
    Tokens history;
    Place place;
    std::size_t before_run = 0;
    std::vector<std::unique_ptr<Snapshot>> marks;
  };

  std::size_t tokens_in(std::initializer_list<Place> places) const {
    std::size_t tokens = 0;
    for (const State* state : states_) tokens += std::ranges::count(places, state->place) * state->history.size();
    return tokens;
  }

  std::vector<float> logits_for(TokenId token) const {
    std::vector<float> logits(limits_.vocabulary, token == kNoToken ? std::numeric_limits<float>::quiet_NaN() : 0);
    if (token != kNoToken) logits.at(token) = 50;
    return logits;
  }

  Limits limits_;
  std::vector<TokenChoice> choices_;
  std::list<State*> states_;
};

/// What a FakeExecutor writes after `prompt`, worked out without any state.
inline Tokens fake_reply(Tokens prompt, int count) {
  for (int i = 0; i < count; ++i) prompt.push_back(FakeExecutor::hash_of(prompt));
  return {prompt.end() - count, prompt.end()};
}

}  // namespace varve::testing
