#include "engine/speculator.h"

#include <algorithm>
#include <utility>

#include "model/block_config.h"

namespace varve {

double steady_seconds() { return std::chrono::duration<double>(Clock::now().time_since_epoch()).count(); }

Speculator::Speculator(Executor& executor, SecondsClock clock)
    : executor_(executor), clock_(std::move(clock)), drafting_(executor.limits().drafting) {
  for (int replies = 1; replies < kNarrowRows; ++replies) {
    policies_.emplace_back(replies, drafting_ == Drafting::kBlock ? std::max(rows_of_block(replies) - 1, 1) : 1);
  }
}

void Speculator::run_round(std::span<Job* const> jobs) {
  jobs_ = jobs;
  std::vector<Draft> drafts;
  std::vector<std::size_t> known;
  for (Job* job : jobs) {
    if (job->tokens_written() <= 1) {
      for (DraftPolicy& each : policies_) each.note_prompt();
    }
    drafts.push_back(look_up(*job));
    known.push_back(job->text().size());
  }
  const std::vector<Chances> found = chances_of(drafts);
  policy().begin_round(found);
  const std::vector<Draft> guessed = ask_drafter(policy().best(found).gain);
  for (std::size_t i = 0; i < jobs.size(); ++i) drafts[i] = better_of(guessed[i], drafts[i], most_guesses(*jobs[i]));

  verify(drafts, policy().commit(chances_of(drafts), static_cast<int>(guessed.front().tokens.size())));
  odds_.age();
  for (std::size_t i = 0; i < jobs.size(); ++i) judge(guessed[i], jobs[i]->text().subspan(known[i]));
}

std::vector<Chances> Speculator::chances_of(std::span<const Draft> drafts) {
  std::vector<Chances> chances;
  for (const Draft& draft : drafts) chances.push_back(draft.chances);
  return chances;
}

int Speculator::most_guesses(const Job& job) const {
  return std::min(job.tokens_left() - 1, kNarrowRows - static_cast<int>(jobs_.size()));
}

/// The lookup is judged on every token of the reply, whether or not its guess was verified.
Speculator::Draft Speculator::look_up(Job& job) {
  const std::span<const TokenId> text = job.text();
  PromptLookup& lookup = job.lookup();
  for (; lookup.length() < std::ssize(text); lookup.advance(text)) {
    const Tokens guess = lookup.guess(text, 1);
    if (!guess.empty()) odds_.note_lookup_guess(lookup.match_length(), guess.front() == text[lookup.length()]);
  }
  Draft draft{.tokens = lookup.guess(text, most_guesses(job))};
  for (int i = 0; i < std::ssize(draft.tokens); ++i) {
    draft.chances.push_back(odds_.lookup_chance(lookup.match_length() + i));
  }
  return draft;
}

std::vector<Speculator::Draft> Speculator::ask_drafter(double rival_gain) {
  std::vector<Draft> drafts(jobs_.size());
  std::vector<Executor::DraftStart> starts;
  int most = 0;
  for (Job* job : jobs_) {
    starts.push_back({&job->reader(), job->text()});
    most = std::max(most, most_guesses(*job));
  }
  const bool in_blocks = drafting_ == Drafting::kBlock;
  if (in_blocks) most = std::min(most, rows_of_block(static_cast<int>(jobs_.size())) - 1);
  const auto wants_guess = [&] {
    return policy().wants_guess(chances_of(drafts), odds_.drafter_chance(), most, rival_gain);
  };
  if (drafting_ == Drafting::kLookup || !wants_guess()) return drafts;
  double began = clock_();
  bool first_step = true;
  const auto end_step = [&] {
    const double now = clock_();
    policy().note_step(std::exchange(first_step, false), now - std::exchange(began, now));
  };
  executor_.draft(starts, [&](std::span<const TokenChoice> guesses) {
    bool all_added = true;
    for (std::size_t i = 0; i < guesses.size(); ++i) all_added &= add_guess(drafts[i], guesses[i]);
    if (!in_blocks) end_step();
    return all_added && wants_guess();
  });
  if (in_blocks) end_step();
  return drafts;
}

bool Speculator::add_guess(Draft& draft, const TokenChoice& guess) {
  if (guess.token == TokenChoice::kNone) {
    odds_.note_drafter_guess(0, false);  // a damaged drafter is a useless one, and no reason to fail a request
    return false;
  }
  draft.tokens.push_back(guess.token);
  draft.confidences.push_back(guess.confidence);
  draft.chances.push_back(odds_.drafter_chance(guess.confidence));
  return true;
}

Speculator::Draft Speculator::better_of(Draft guessed, const Draft& copied, int most) {
  const std::size_t steps = std::min<std::size_t>(guessed.tokens.size(), most);
  guessed.tokens.resize(steps);
  guessed.chances.resize(steps);
  // Where the two agree, the lookup carries the drafter's guesses on.
  if (steps < copied.tokens.size() && std::ranges::equal(guessed.tokens, std::span(copied.tokens).first(steps))) {
    guessed.tokens = copied.tokens;
    guessed.chances.resize(copied.chances.size());
    std::ranges::transform(guessed.chances, copied.chances, guessed.chances.begin(),
                           [](double a, double b) { return std::max(a, b); });
  }
  const auto gain_of = [this](const Draft& draft) { return policy().best({&draft.chances, 1}).gain; };
  if (gain_of(copied) > gain_of(guessed)) return copied;
  return guessed;
}

void Speculator::verify(std::span<const Draft> drafts, std::span<const int> counts) {
  const double began = clock_();
  std::vector<Executor::Run> runs;
  for (std::size_t i = 0; i < jobs_.size(); ++i)
    runs.push_back(jobs_[i]->window(std::span(drafts[i].tokens).first(counts[i])));
  const std::span<const TokenChoice> choices = executor_.forward(runs);

  std::vector<Executor::KeptRun> kept;
  bool all_right = true;
  auto choice = choices.begin();
  for (std::size_t i = 0; i < jobs_.size(); ++i) {
    Job& job = *jobs_[i];
    job.begin_round(counts[i]);
    int right = 0;
    while (job.take(choice[right], right < counts[i] ? std::optional(drafts[i].tokens[right]) : std::nullopt)) ++right;
    job.advance(1 + right);
    kept.push_back({&job.reader(), 1 + right});
    all_right &= right == counts[i];
    choice += 1 + counts[i];
  }
  const double read = clock_();
  policy().note_pass(static_cast<int>(choices.size()), read - began);
  if (all_right) return;
  executor_.rewind(kept);
  policy().note_rewind(clock_() - read);
}

/// A guess after a wrong one says nothing.
void Speculator::judge(const Draft& guessed, std::span<const TokenId> sampled) {
  for (std::size_t i = 0; i < std::min(guessed.confidences.size(), sampled.size()); ++i) {
    const bool right = guessed.tokens[i] == sampled[i];
    odds_.note_drafter_guess(guessed.confidences[i], right);
    if (!right) return;
  }
}

}  // namespace varve
