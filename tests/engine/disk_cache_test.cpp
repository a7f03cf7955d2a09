#include "engine/disk_cache.h"

#include <gtest/gtest.h>
#ifdef __linux__
#include <sys/resource.h>
#endif

#include <csignal>
#include <list>
#include <map>
#include <random>

#include "engine/scheduler.h"
#include "platform/file.h"
#include "support/fake_executor.h"
#include "support/files.h"
#include "support/system.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

Tokens text_of(int topic, int length) {
  Tokens tokens(length);
  for (int i = 0; i < length; ++i) tokens[i] = (topic + i) % 89;
  return tokens;
}

class DiskCacheTest : public ::testing::Test {
 protected:
  DiskCacheTest() {
    model_.disk = {.folder = folder().string(), .budget_bytes = 1 << 20, .model = 1, .page_bytes = kPageTokens};
  }

  fs::path folder() const { return state_ / "conversations"; }

  /// A run of a server that reads each of `texts` and shuts down. Returns the cached tokens of the last.
  int serve(const std::vector<Tokens>& texts, const DiskCache::Interrupted& interrupted = [] { return false; }) {
    PrefixCache cache(model_);
    int cached_tokens = 0;
    for (const Tokens& text : texts) {
      while (cache.awaits_disk(text) || cache.uses_disk()) cache.go_on_with_disk(std::chrono::seconds(1));
      const auto [reader, reuse] = cache.open(text);
      cached_tokens = reuse.length;
      const SampleRow greedy;
      const Executor::Run run{reader.get(), std::span(text).subspan(cached_tokens), {&greedy, 1}};
      EXPECT_EQ(model_.forward({&run, 1}).front().token, testing::fake_reply(text, 1).front());
      cache.keep(text, model_.save(*reader));
    }
    cache.save(interrupted);
    return cached_tokens;
  }

  /// The same, but it is killed before it saves.
  int cached_tokens_of(const Tokens& text) {
    return serve({text}, [] { return true; });
  }

  std::map<fs::path, std::string> files() const {
    std::map<fs::path, std::string> contents;
    for (const fs::directory_entry& file : fs::directory_iterator(folder())) contents[file] = read_file(file);
    return contents;
  }

  testing::TemporaryFolder state_;
  testing::FakeExecutor model_{
      {.vocabulary = 100, .context = 10'000, .parallel = 1, .chunk_tokens = 64, .checkpoints = 20}};
};

TEST_F(DiskCacheTest, TheLastTwoCheckpointsOfLongConversationsSurviveARestart) {
  serve({text_of(1, 999), text_of(2, 1000), text_of(3, 1500), text_of(3, 2500), text_of(3, 3500)});
  EXPECT_EQ(cached_tokens_of(text_of(1, 1100)), 0);
  EXPECT_EQ(cached_tokens_of(text_of(2, 1100)), 1000);
  EXPECT_EQ(cached_tokens_of(text_of(3, 3501)), 3500);
  EXPECT_EQ(cached_tokens_of(text_of(3, 3500)), 2500);
  EXPECT_EQ(cached_tokens_of(text_of(3, 2000)), 0);
  Tokens edited = text_of(3, 4000);
  ++edited[5];
  EXPECT_EQ(cached_tokens_of(edited), 0);

  for (const auto& [path, contents] : files()) {
    EXPECT_TRUE(testing::is_private(path));
  }
  model_.disk.model = 2;
  EXPECT_EQ(cached_tokens_of(text_of(2, 1100)), 0);
}

TEST_F(DiskCacheTest, WritesOnlyWhatIsNew) {
  int writes = 0;
  const auto count = [&] { return ++writes == 0; };
  serve({text_of(1, 3500)}, count);
  EXPECT_EQ(writes, 4);
  serve({text_of(1, 4500)}, count);
  EXPECT_EQ(writes, 6);
}

TEST_F(DiskCacheTest, AnyDamageToAnyFileCostsOnlyItsConversationAndIsMended) {
  serve({text_of(1, 2500)});
  const auto sound = files();
  ASSERT_EQ(sound.size(), 3);
  for (const auto& [path, contents] : sound) {
    const std::string& neighbour = (path == sound.begin()->first ? *sound.rbegin() : *sound.begin()).second;
    std::vector<std::string> damaged = {"", contents.substr(0, 20), contents.substr(0, 900), contents + "x", neighbour};
    for (const std::size_t offset : {0, 8, 16, 24, 32, 40, 2000}) damaged.emplace_back(contents)[offset] ^= 1;
    for (const std::string& bytes : damaged) {
      replace_file(path, bytes);
      EXPECT_EQ(cached_tokens_of(text_of(1, 2600)), 0);
      serve({text_of(1, 2500)});
      ASSERT_EQ(files(), sound);
    }
  }
  fs::remove(sound.rbegin()->first);
  EXPECT_EQ(cached_tokens_of(text_of(1, 2600)), 0);
}

TEST_F(DiskCacheTest, ASaveThatIsCutShortLosesOnlyItself) {
  serve({text_of(1, 1500)});
  int files_left = 2;
  serve({text_of(1, 5000)}, [&] { return files_left-- == 0; });
  EXPECT_EQ(cached_tokens_of(text_of(1, 5001)), 1500);
}

#ifdef __linux__
/// No file may then grow past `bytes`. A write that would is refused, or with SIG_DFL kills the process.
void limit_files_to(rlim_t bytes, void (*on_excess)(int)) {
  const rlimit none{0, 0}, limit{bytes, bytes};
  setrlimit(RLIMIT_CORE, &none);
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, on_excess);
}

TEST_F(DiskCacheTest, AFullDiskOrAKillInTheMiddleOfAFileLosesOnlyThatSave) {
  serve({text_of(1, 1500)});
  const auto sound = files();
  const auto grow = [&](void (*on_excess)(int)) {
    limit_files_to(3000, on_excess);
    std::_Exit(serve({text_of(1, 5000)}) == 1500 ? 0 : 1);
  };
  EXPECT_EXIT(grow(SIG_IGN), ::testing::ExitedWithCode(0), "not saved");
  EXPECT_EQ(files(), sound);
  EXPECT_EXIT(grow(SIG_DFL), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(cached_tokens_of(text_of(1, 5001)), 1500);
  serve({text_of(1, 5000)});
  EXPECT_EQ(cached_tokens_of(text_of(1, 5001)), 5000);
}
#endif

TEST_F(DiskCacheTest, AConversationThatIsEvictedIsWrittenOnceAndComesBack) {
  std::vector<Tokens> texts;
  for (int length = 1100; length <= 1500; length += 100) texts.push_back(text_of(1, length));
  for (int side = 0; side < 400; ++side) texts.push_back({90 + side % 10, side / 10, 1});
  texts.push_back(text_of(1, 1501));
  EXPECT_EQ(serve(texts, [] { return true; }), 1500);
  EXPECT_EQ(files().size(), 3) << "its pages, and its last two states";
}

TEST_F(DiskCacheTest, OtherRequestsGoOnWhileAConversationIsLoaded) {
  serve({text_of(1, 9000)});
  Scheduler scheduler(model_);
  const auto returning = std::make_shared<EventQueue>(), other = std::make_shared<EventQueue>();
  scheduler.add(Job({.prompt = text_of(1, 9001), .max_tokens = 1, .sampling = {.temperature = 0}}, returning));
  scheduler.add(Job({.prompt = {5}, .max_tokens = 3}, other));
  for (int pass = 0; pass < 3; ++pass) scheduler.step();
  for (int event = 0; event < 4; ++event) other->pop({});
  EXPECT_TRUE(std::holds_alternative<Finished>(other->pop({}).value()));
  EXPECT_FALSE(returning->pop({}));

  while (!scheduler.idle()) scheduler.step();
  const auto started = std::get<Started>(returning->pop({}).value());
  EXPECT_EQ(started.cached_tokens, 9000);
  EXPECT_TRUE(started.from_disk);
  EXPECT_EQ(std::get<Sampled>(returning->pop({}).value()).token, testing::fake_reply(text_of(1, 9001), 1).front());
}

// A reply depends on every token before it, so a wrong prefix from any tier would show.
TEST_F(DiskCacheTest, BranchingConversationsStayRightThroughEveryTierWhileMemoryIsShort) {
  constexpr int kCheckpoints = 6;
  testing::FakeExecutor model({.vocabulary = 100,
                               .context = 10'000,
                               .parallel = 3,
                               .chunk_tokens = 512,
                               .checkpoints = kCheckpoints,
                               .state_tokens = 500,
                               .idle_bytes = 2000,
                               .drafting = Drafting::kLayer,
                               .narrow_prompt_tokens = 64});
  model.memory = 8000;
  model.ram = 5000;
  model.disk = model_.disk;
  model.disk.budget_bytes = 100'000;
  model.guess = [](const Tokens& history) {
    return history.size() % 3 == 0 ? 0 : testing::FakeExecutor::hash_of(history);
  };
  double now = 0;
  Scheduler scheduler(model, [&] { return now += 1; });

  std::mt19937 random(3);
  const auto below = [&](std::size_t bound) { return static_cast<int>(random() % bound); };
  std::vector<Tokens> texts;
  for (int topic = 0; topic < 6; ++topic) texts.push_back(text_of(topic, 1500));
  int from_disk = 0;
  for (int turn = 0; turn < 60; ++turn) {
    std::list<std::pair<Tokens, EventStream>> asked;
    for (int left = 1 + below(5); left > 0; --left) {
      Tokens prompt = texts[below(texts.size())];
      if (below(4) == 0 || prompt.size() > 3000) prompt.resize(below(prompt.size()));
      for (int added = 1 + below(900); added > 0; --added) prompt.push_back(below(90));
      const auto events = std::make_shared<EventQueue>();
      scheduler.add(Job(
          {.prompt = prompt, .max_tokens = 12, .sampling = {.temperature = 0}, .landmarks = {{below(prompt.size())}}},
          events));
      asked.emplace_back(prompt, EventStream(events));
    }
    for (int steps = 0; !scheduler.idle(); ++steps) {
      if (steps == 3 && below(3) == 0) asked.pop_front();  // hangs up
      scheduler.step();
      ASSERT_LE(scheduler.cache().checkpoints(), kCheckpoints);
    }
    for (auto& [prompt, stream] : asked) {
      from_disk += std::get<Started>(stream.next()).from_disk ? 1 : 0;
      for (const TokenId token : testing::fake_reply(prompt, 12)) {
        ASSERT_EQ(std::get<Sampled>(stream.next()).token, token) << "turn " << turn;
        prompt.push_back(token);
      }
      texts[below(texts.size())] = prompt;
    }
  }
  EXPECT_GT(from_disk, 3);
  std::size_t bytes = 0;
  for (const auto& [path, contents] : files()) bytes += contents.size();
  EXPECT_LE(bytes, model.disk.budget_bytes);
}

TEST_F(DiskCacheTest, TheLongestUnusedGiveWayToTheBudget) {
  model_.disk.budget_bytes = 30'000;  // two conversations, at five bytes a token
  fs::create_directories(folder());
  replace_file(folder() / "notes.txt", "");
  serve({text_of(1, 2500)});
  serve({text_of(2, 2500)});
  EXPECT_EQ(cached_tokens_of(text_of(1, 2501)), 2500);
  serve({text_of(3, 2500), text_of(4, 9000)});

  std::size_t bytes = 0;
  for (const auto& [path, contents] : files()) bytes += contents.size();
  EXPECT_LE(bytes, model_.disk.budget_bytes);
  EXPECT_TRUE(fs::exists(folder() / "notes.txt"));
  EXPECT_EQ(cached_tokens_of(text_of(1, 2501)), 2500);
  EXPECT_EQ(cached_tokens_of(text_of(2, 2501)), 0);
  EXPECT_EQ(cached_tokens_of(text_of(3, 2501)), 2500);
  EXPECT_EQ(cached_tokens_of(text_of(4, 9001)), 0);
}

TEST_F(DiskCacheTest, AFolderThatCannotBeWrittenFailsNoRequest) {
  replace_file(folder(), "a file is in the way");
  serve({text_of(1, 2500)});
  EXPECT_EQ(cached_tokens_of(text_of(1, 2501)), 0);
}

TEST_F(DiskCacheTest, ALoadThatFindsNoMemoryKeepsTheFiles) {
  serve({text_of(1, 2500)});
  model_.memory = 2000;
  PrefixCache cache(model_);
  while (cache.awaits_disk(text_of(1, 2501))) cache.go_on_with_disk(std::chrono::seconds(1));
  EXPECT_EQ(cache.open(text_of(1, 2501)).reuse.length, 0);
  EXPECT_EQ(files().size(), 3);
}

}  // namespace
}  // namespace varve
