#include "tiers/expert_cache.h"

#include <gtest/gtest.h>

#include <list>
#include <set>
#include <unordered_map>

#include "fake_card.h"
#include "synthetic_router.h"

namespace varve {
namespace {

using testing::SyntheticRouter;

constexpr int kLayers = 12;
constexpr int kExperts = kLayers * SyntheticRouter::kExperts;
constexpr int kRecordBytes[] = {512, 768, 1024};
constexpr std::size_t kAllBytes = std::size_t{768} * kExperts;

// Copies that land during a pass, in proportion to this model's quarter of the real one's layers.
constexpr std::size_t kFastLink = 50;
constexpr std::size_t kSlowLink = 8;

/// The rival. Its link has no limit and it wastes no room. What it misses can be read `delay` passes later.
class Lru {
 public:
  explicit Lru(std::size_t slots) : slots_(slots) {}

  int delay = 2;  // as for a background copy

  bool use(int expert, int pass) {
    const auto [place, missing] = places_.try_emplace(expert, Place{.missed_in = pass});
    if (!missing) order_.erase(place->second.in_order);
    place->second.in_order = order_.insert(order_.end(), expert);
    const bool hit = pass >= place->second.missed_in + delay;
    if (order_.size() > slots_) {
      places_.erase(order_.front());
      order_.pop_front();
    }
    return hit;
  }

 private:
  struct Place {
    int missed_in;
    std::list<int>::iterator in_order;
  };

  std::size_t slots_;
  std::list<int> order_;
  std::unordered_map<int, Place> places_;
};

std::vector<ExpertBank> make_banks(std::vector<std::uint8_t>& records) {
  records.resize(kAllBytes);
  std::ranges::generate(records, std::minstd_rand());
  std::vector<ExpertBank> banks;
  const std::uint8_t* next = records.data();
  for (int layer = 0; layer < kLayers; ++layer) {
    const Matrix whole_record{.rows = 1, .tile_bytes = kRecordBytes[layer % 3]};
    banks.push_back({layer, SyntheticRouter::kExperts, {.gate = whole_record}, next});
    next = banks.back().record(SyntheticRouter::kExperts);
  }
  return banks;
}

/// Plays routing through a cache, checking every expert that the card would read.
struct Replay {
  struct Rates {
    double hits;
    double lru_hits;
  };

  Replay(double share, std::size_t copies_per_pass, std::size_t limit = SIZE_MAX, const ExpertOrder& seed = {})
      : link(copies_per_pass),
        card(static_cast<std::size_t>(share * kAllBytes) / 256 * 256),
        memory(card.reserve(card.free_bytes())),
        lru(static_cast<std::size_t>(share * kExperts)) {
    for (int layer = 0; layer < kLayers; ++layer) routers.emplace_back(layer);
    card.attach(banks);
    cache.emplace(card, banks, memory, limit, seed);
  }

  Rates pass(int rows) {
    cache->begin_pass(rows);
    double hits = 0;
    double lru_hits = 0;
    for (int layer = 0; layer < kLayers; layer += layer_step) {
      const std::vector<Route> routes = routers[layer].next(rows);
      for (int lull = 0; rows <= kNarrowRows && lull < lulls_per_layer; ++lull) cache->use_lull();
      for (const Route& route : routes) {
        EXPECT_TRUE(card.is_sound(layer, route.expert));
        hits += card.slot(layer, route.expert) != nullptr;
        if (rows == 1) lru_hits += lru.use(layer * SyntheticRouter::kExperts + route.expert, passes);
      }
      cache->observe(layer, routes, SyntheticRouter::kUsed);
      if (rows <= kNarrowRows) {
        pull_misses(layer, routes);
      } else {
        stream_misses(layer, routes);
      }
      if (layer == kLayers / 2) card.land(link);
    }
    ++passes;
    cache->end_pass();
    const int layers = kLayers / layer_step;
    const double lookups = rows * SyntheticRouter::kUsed * layers;
    return {hits / lookups, lru_hits / lookups};
  }

  std::vector<int> misses_of(int layer, std::span<const Route> routes) const {
    std::set<int> misses;
    for (const Route& route : routes) {
      if (card.slot(layer, route.expert) == nullptr) misses.insert(route.expert);
    }
    return {misses.begin(), misses.end()};
  }

  void stream_misses(int layer, std::span<const Route> routes) {
    for (const Placement placement : cache->keep_streamed(layer, misses_of(layer, routes)))
      card.place(layer, placement);
  }

  void pull_misses(int layer, std::span<const Route> routes) {
    std::size_t pulls = 0;
    for (const int expert : misses_of(layer, routes)) {
      if (const std::uint8_t* landing = card.pull(layer, expert, pulls++)) cache->pulled(layer, expert, landing);
    }
  }

  Rates decode(int tokens) {
    Rates mean{};
    for (int token = 0; token < tokens; ++token) {
      const Rates rates = pass(1);
      mean = {mean.hits + rates.hits / tokens, mean.lru_hits + rates.lru_hits / tokens};
    }
    return mean;
  }

  void change_topic() { std::ranges::for_each(routers, &SyntheticRouter::change_topic); }

  std::size_t link;
  int passes = 0;
  int layer_step = 1;
  int lulls_per_layer = 16;
  std::vector<std::uint8_t> records;
  std::vector<ExpertBank> banks = make_banks(records);
  std::vector<SyntheticRouter> routers;
  testing::FakeCard card;
  std::span<std::uint8_t> memory;
  std::optional<ExpertCache> cache;
  Lru lru;
};

TEST(ExpertCache, StartsFullAndEvenlySpread) {
  const Replay replay(0.4, kFastLink);
  EXPECT_TRUE(replay.card.all_are_sound());
  EXPECT_GT(replay.card.published(), 0.39 * kExperts);
  for (int layer = 0; layer < kLayers; ++layer) EXPECT_NEAR(replay.card.published(layer), 0.4 * 512, 12);
}

TEST(ExpertCache, StartsWarmFromTheOrderThatAnotherEndedWith) {
  Replay first(0.4, kFastLink);
  const double cold = first.decode(10).hits;
  first.decode(300);
  const double warm = first.decode(100).hits;
  ExpertOrder order = first.cache->order();
  order.insert(order.begin(), {{kLayers, 0}, {0, SyntheticRouter::kExperts}});  // it has neither

  Replay second(0.4, kFastLink, SIZE_MAX, order);
  EXPECT_EQ(second.cache->order(), first.cache->order());
  EXPECT_GT(warm, cold + 0.2);
  EXPECT_GT(second.decode(10).hits, warm - 0.08);
}

TEST(ExpertCache, BeatsLru) {
  for (const double share : {0.16, 0.4}) {
    Replay replay(share, kFastLink);
    replay.decode(400);
    const auto [hits, lru_hits] = replay.decode(400);
    EXPECT_GT(hits, lru_hits) << share;
  }
}

TEST(ExpertCache, KeepsWhatIsPulledAndSoBeatsAnLruWithoutDelay) {
  Replay replay(0.4, kFastLink);
  replay.cache->share_misses(0.5F);
  replay.lru.delay = 1;
  replay.decode(400);
  const auto [hits, lru_hits] = replay.decode(400);
  EXPECT_GT(replay.cache->counts().pulls, 0U);
  EXPECT_GT(hits, lru_hits);
}

TEST(ExpertCache, CountsWhatACopyLeavesOverFromAGapAgainstPulls) {
  Replay replay(0.2, kSlowLink);
  replay.cache->share_misses(0.2F);
  const auto backlogs_after_decoding = [&] {
    replay.decode(20);
    return std::vector{replay.card.offered_share[0].backlog, replay.card.offered_share[2].backlog};
  };
  EXPECT_EQ(backlogs_after_decoding(), (std::vector{0.0F, 0.0F}));
  replay.cache->set_gap_bytes(256);  // of records with 512 and 1,024
  EXPECT_EQ(backlogs_after_decoding(), (std::vector{0.5F, 0.75F}));
  replay.cache->set_gap_bytes(768);
  EXPECT_EQ(backlogs_after_decoding(), (std::vector{0.0F, 0.25F}));
}

TEST(ExpertCache, CountsNothingAgainstPullsWhileItCopiesNothing) {
  Replay replay(1.2, kSlowLink);
  replay.cache->share_misses(0.2F);
  replay.cache->set_gap_bytes(256);
  replay.decode(20);
  EXPECT_EQ(replay.card.offered_share.at(2).backlog, 0);
}

TEST(ExpertCache, KeepsOnlyTheLastExpertPulledToALanding) {
  Replay replay(0.4, 0);
  replay.cache->share_misses(0.5F);
  replay.decode(1);
  replay.cache->begin_pass(1);
  for (int expert = 500; expert < 512; ++expert) replay.cache->pulled(0, expert, replay.card.pull(0, expert, 0));
  replay.cache->end_pass();
  EXPECT_TRUE(replay.card.all_are_sound());
}

TEST(ExpertCache, KeepsUpWithLruWhenTopicsChange) {
  Replay replay(0.33, kFastLink);
  double lead = 0;
  for (int topic = 0; topic < 5; ++topic) {
    replay.change_topic();
    const auto [hits, lru_hits] = replay.decode(300);
    lead += (hits - lru_hits) / 5;
  }
  EXPECT_GT(lead, -0.01);
}

TEST(ExpertCache, APromptWarmsItForTheFirstTokensOfTheReply) {
  Replay warmed(0.4, kFastLink);
  warmed.pass(2000);
  EXPECT_EQ(warmed.cache->counts().promotions, 0U) << "the next chunk needs the link";
  EXPECT_TRUE(warmed.card.all_are_sound());
  const double early = warmed.decode(30).hits;
  warmed.decode(400);
  EXPECT_GT(early, warmed.decode(200).hits - 0.04);

  Replay cold(0.4, kFastLink);
  cold.decode(20);
  EXPECT_GT(early, cold.decode(30).hits + 0.05);
}

TEST(ExpertCache, CopiesAMissOnlyIfItHasAHistoryOfUse) {
  Replay replay(0.2, kFastLink);
  replay.cache->share_misses(0.5F);
  replay.decode(400);
  const ExpertStatistics before = replay.cache->counts();
  replay.decode(100);
  const ExpertStatistics& after = replay.cache->counts();
  const std::uint64_t misses =
      after.distinct.lookups - after.distinct.hits - (before.distinct.lookups - before.distinct.hits);
  const std::uint64_t computed = misses - (after.pulls - before.pulls);
  EXPECT_GT(after.promotions, before.promotions);
  EXPECT_LT(after.promotions - before.promotions, computed / 2);
}

TEST(ExpertCache, ALongPromptDoesNotSwampAReplyOnAnotherTopic) {
  const auto hits_after = [](int chunks) {
    Replay replay(0.25, kFastLink);
    for (int chunk = 0; chunk < chunks; ++chunk) replay.pass(4096);
    replay.change_topic();
    replay.decode(100);
    return replay.decode(100).hits;
  };
  EXPECT_GT(hits_after(3), hits_after(0) - 0.03);
}

TEST(ExpertCache, NeverWaitsForASlowLinkNorQueuesFarAheadOfIt) {
  Replay replay(0.4, kSlowLink);
  replay.pass(600);
  const int waits_before = replay.card.waits;
  replay.decode(50);
  EXPECT_EQ(replay.card.waits - waits_before, 50) << "one for each FakeCard::land";
  EXPECT_GT(replay.card.in_flight(), 0U);
  EXPECT_LE(replay.card.in_flight(), 4 * kSlowLink);
}

TEST(ExpertCache, SlabsMoveToTheSizeInDemand) {
  Replay replay(0.2, kFastLink);
  const std::size_t before = replay.card.published(0);
  replay.layer_step = 3;  // only the layers with the smallest records
  replay.decode(1500);
  EXPECT_GT(replay.card.published(0), 1.5 * before);
  EXPECT_TRUE(replay.card.all_are_sound());
}

TEST(ExpertCache, LentMemoryIsLeftAloneAndRefilledAfterwards) {
  Replay replay(0.4, kSlowLink);
  replay.cache->share_misses(0.5F);
  std::minstd_rand random;
  for (int round = 0; round < 12; ++round) {
    replay.change_topic();
    replay.decode(5);
    ASSERT_GT(replay.card.in_flight(), 0U);
    const std::size_t first = random() % (replay.memory.size() / 2);
    const std::span<std::uint8_t> lent = replay.memory.subspan(first, random() % (replay.memory.size() / 2));
    replay.cache->lend({first, first + lent.size()});
    std::ranges::fill(lent, 7);
    replay.decode(20);
    ASSERT_EQ(std::ranges::count(lent, 7), std::ssize(lent));
    ASSERT_TRUE(replay.card.all_are_sound());
    replay.cache->take_back({first, first + lent.size()});
  }
  replay.link = kFastLink;
  replay.decode(100);
  EXPECT_GT(replay.cache->counts().cached + replay.cache->counts().landings, 0.38 * kExperts);
}

TEST(ExpertCache, KeepsToItsLimitAndCountsHits) {
  for (const std::size_t limit : {0, 100}) {
    Replay replay(2, kFastLink, limit);
    const double hits = replay.decode(50).hits;
    const ExpertStatistics& counts = replay.cache->counts();
    EXPECT_EQ(counts.cached, limit);
    EXPECT_LE(replay.card.published(), limit);
    EXPECT_EQ(counts.uses.lookups, 50U * kLayers * SyntheticRouter::kUsed);
    EXPECT_NEAR(counts.uses.hits, hits * counts.uses.lookups, 0.5);
  }
}

TEST(ExpertCache, CountsAnExpertOnceAmongTheDistinctOfAPass) {
  Replay replay(0.4, kFastLink);
  const std::vector<Route> routes = {{0, 1}, {511, 1}, {511, 1}, {1, 1}, {0, 1}, {511, 1}};  // it starts with low ids
  replay.cache->begin_pass(3);
  replay.cache->observe(0, routes, 2);
  const ExpertStatistics& counts = replay.cache->counts();
  EXPECT_EQ(counts.uses.percent(), 50);
  EXPECT_EQ(counts.distinct.lookups, 3U);
  EXPECT_EQ(counts.distinct.hits, 2U);
}

TEST(ExpertCache, OffersLandingsByNeed) {
  Replay replay(0.4, kFastLink);
  replay.cache->share_misses(0.6F);
  replay.decode(300);
  EXPECT_LT(replay.cache->counts().landings, 3U * kLayers);
  for (int window = 0; window < 10; ++window) {
    replay.change_topic();
    replay.pass(kNarrowRows);
  }
  EXPECT_EQ(replay.cache->counts().landings, 12U * kLayers);
}

TEST(ExpertCache, CallsTheDriverOnlyInLullsOnceThereAreSome) {
  Replay replay(0.4, kFastLink);
  replay.decode(20);
  const std::uint64_t promotions = replay.cache->counts().promotions;
  for (int round = 0; round < 20; ++round) {
    replay.card.calls = 0;
    replay.cache->begin_pass(1);
    EXPECT_EQ(replay.card.calls, 0);
    for (int lull = 0; lull < 100; ++lull) replay.cache->use_lull();
    replay.card.land(kFastLink);
    replay.card.calls = 0;
    replay.cache->observe(0, replay.routers[0].next(1), SyntheticRouter::kUsed);
    replay.cache->end_pass();
    EXPECT_EQ(replay.card.calls, 0);
  }
  EXPECT_GT(replay.cache->counts().promotions, promotions);
}

TEST(ExpertCache, DoesAsWellWithoutLulls) {
  Replay with(0.33, kFastLink), without(0.33, kFastLink);
  without.lulls_per_layer = 0;
  EXPECT_NEAR(without.decode(400).hits, with.decode(400).hits, 0.01);
}

// The fake card spoils a slot as soon as a copy is sent to it, and a pull overwrites its landing at once.
TEST(ExpertCache, NeverPublishesASlotThatIsBeingReplaced) {
  Replay replay(0.1, kSlowLink);
  replay.cache->share_misses(0.5F);
  std::minstd_rand random;
  std::optional<ByteRange> lent;
  for (int round = 0; round < 600; ++round) {
    replay.link = random() % 3 * kSlowLink;
    replay.lulls_per_layer = static_cast<int>(random() % 3 * 10);
    replay.layer_step = round / 50 % 2 == 0 ? 1 : 3;  // so that slabs change class
    if (round % 7 == 0 && lent) replay.cache->take_back(*std::exchange(lent, std::nullopt));
    if (round % 14 == 0) {
      const std::size_t first = random() % (replay.memory.size() / 2);
      replay.cache->lend(lent.emplace(ByteRange{first, first + random() % (replay.memory.size() / 8)}));
      std::ranges::fill(replay.memory.subspan(first, lent->size()), 7);
    }
    replay.pass(1 + static_cast<int>(random() % (kNarrowRows + 1)));
    ASSERT_TRUE(replay.card.all_are_sound()) << round;
  }
  EXPECT_GT(replay.cache->counts().pulls, 1000U);
  EXPECT_GT(replay.cache->counts().promotions, 1000U);
}

TEST(ExpertCache, HoldsEverythingOrNothingAsMemoryAllows) {
  Replay roomy(1.1, kFastLink);
  roomy.cache->share_misses(0.5F);
  roomy.decode(3);
  EXPECT_EQ(roomy.card.published(), kExperts);
  EXPECT_EQ(Replay(0.0001, kFastLink).decode(3).hits, 0);
}

TEST(ExpertRanking, APromptsLastRowsWeighMost) {
  std::vector<Route> routes(16384, Route{0, 1});
  std::fill_n(routes.begin() + 8000, 1000, Route{1, 1});
  std::fill_n(routes.end() - 200, 100, Route{2, 1});
  ExpertRanking ranking(4);
  ranking.count_prompt(0, 4, routes, 1);
  EXPECT_GT(ranking.score(2), ranking.score(1));
  EXPECT_GT(ranking.score(1), ranking.score(3));
}

TEST(ExpertRanking, APromptAgesOnlyTheLayersThatItGoesThrough) {
  ExpertRanking ranking(4);
  const std::vector<Route> routes{{0, 1}};
  ranking.note(0, routes);
  ranking.note(2, routes);
  ranking.catch_up();
  const float before = ranking.score(2);
  ranking.count_prompt(0, 2, std::vector<Route>(500, Route{1, 1}), 1);
  EXPECT_LT(ranking.score(0), before / 10);
  EXPECT_EQ(ranking.score(2), before);
}

TEST(SlabTable, WastesAboutOnePercentOnTheRealSizes) {
  std::vector<SizeClass> classes;
  for (const std::size_t bytes : {1510400, 1715200, 1868800, 1971200, 2176000, 2329600, 2662400}) {
    classes.push_back({bytes, 3500});
  }
  const std::size_t slab = choose_slab_bytes(classes, std::size_t{19} << 30);
  double waste = 0;
  for (const SizeClass& size : classes) waste += static_cast<double>(slab % size.slot_bytes) / slab / 7;
  EXPECT_LT(waste, 0.011);
  EXPECT_LT(slab, std::size_t{128} << 20);
}

}  // namespace
}  // namespace varve
