#include <algorithm>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>

#include "cpu/expert_kernels.h"
#include "cpu/worker_pool.h"
#include "gpu/twins.h"

namespace varve::testing {
namespace {

constexpr int kWidth = 256, kHidden = 64, kExperts = 12, kUsed = 3;
// Three products in a row, and the hidden values have a long tail.
constexpr double kNarrowError = 2.5 * kInt8Error, kWideError = 2 * kHalfError;

class Host : public ExpertHost {
 public:
  void compute(const ExpertBank& bank, std::span<const Miss> misses) override {
    if (before_compute) before_compute();
    computed += misses.size();
    kernels_.compute(bank, misses);
  }
  void observe(int /*bank*/, std::span<const Route> routes, int /*used*/) override { observed += routes.size(); }

  void pulled(int bank, int expert, const std::uint8_t* landing) override { pulls.push_back({bank, expert, landing}); }

  std::vector<Placement> keep_streamed(int bank, std::span<const int> experts) override {
    return choose_kept ? choose_kept(bank, experts) : std::vector<Placement>();
  }

  std::vector<int> likeliest(int bank) override {
    guessed_banks.push_back(bank);
    return guesses;
  }
  float link_share() override { return share_of_link; }

  void use_lull() override {
    if (in_lull) std::exchange(in_lull, {})();
  }

  struct Pull {
    int bank;
    int expert;
    const std::uint8_t* landing;
  };
  std::vector<Pull> pulls;
  std::function<void()> before_compute;
  std::function<void()> in_lull;  // once
  std::function<std::vector<Placement>(int bank, std::span<const int> experts)> choose_kept;
  std::vector<int> guesses;
  std::vector<int> guessed_banks;
  float share_of_link = 1;
  std::size_t computed = 0;
  std::size_t observed = 0;

 private:
  cpu::WorkerPool pool_{1};
  cpu::ExpertKernels kernels_{pool_};
};

/// Two layers whose experts differ in size, the second with gate and up in different formats.
class ExpertOps : public Twins {
 protected:
  void SetUp() override {
    Twins::SetUp();
    if (IsSkipped()) return;
    SyntheticData data(card(), {});
    for (const FeedForwardTypes& types :
         {FeedForwardTypes{WeightType::IQ3_S, WeightType::IQ3_S, WeightType::Q2_0},
          FeedForwardTypes{WeightType::IQ3_XXS, WeightType::Q4_K, WeightType::IQ4_NL}}) {
      const FeedForward shape = SyntheticData::feed_forward_shape(types, kWidth, kHidden);
      std::vector<std::uint8_t>& records = records_.emplace_back(kExperts * shape.record_bytes());
      data.fill_experts(shape, records);
      banks_.push_back({static_cast<int>(banks_.size()), kExperts, shape, records.data()});
      copies_.push_back(card().reserve(records.size()).data());
      card().upload(copies_.back(), records.data(), records.size());
      ASSERT_TRUE(card().pin(records));
    }
    card().attach(banks_, host_);
  }

  void TearDown() override { card_.reset(); }  // while what it has pinned still exists

  void offer_landings(int count, float link_share, float backlog = 0) {
    for (const ExpertBank& bank : banks_) {
      std::vector<std::uint8_t*> slots(count);
      for (std::uint8_t*& slot : slots) slot = card().reserve(bank.shape.record_bytes()).data();
      card().offer_landings(bank.index, slots, {link_share, backlog});
    }
  }

  bool is_whole(const Host::Pull& pull) {
    std::vector<std::uint8_t> landed(banks_[pull.bank].shape.record_bytes());
    card().download(landed.data(), pull.landing, landed.size());
    return std::equal(landed.begin(), landed.end(), banks_[pull.bank].record(pull.expert));
  }

  /// Caches every nth expert, or none for 0.
  void cache_every(int nth) {
    for (const ExpertBank& bank : banks_) {
      for (int expert = 0; expert < kExperts; ++expert) {
        const bool cached = nth != 0 && expert % nth == 0;
        card().set_slot(bank.index, expert,
                        cached ? copies_[bank.index] + expert * bank.shape.record_bytes() : nullptr);
      }
    }
  }

  /// Gives the slot of expert 0, which cache_every has cached, to another.
  Placement replace_first(int bank, int expert) {
    card().set_slot(bank, 0, nullptr);
    return {expert, copies_[bank]};
  }

  Twins::Setup layers(int rows) {
    return [this, rows](Device& device, SyntheticData& data) {
      Trial trial;
      std::vector<std::pair<RouteRows, Experts>> ops;
      for (const ExpertBank& bank : banks_) {
        const std::size_t count = rows;
        const RouteRows route{rows, kExperts, kUsed, data.floats(count * kExperts),
                              data.arena().take<Route>(count * kUsed)};
        const FeedForward shared =
            data.feed_forward({WeightType::Q6_K, WeightType::IQ4_XS, WeightType::Q8_0}, kWidth, 96);
        ops.emplace_back(route, Experts{rows, kUsed, bank, shared, data.floats(count * kWidth), route.routes,
                                        data.floats(count), poisoned(data, rows * kWidth)});
        trial.outputs.push_back({ops.back().second.out, rows, kWidth});
      }
      trial.issue = [&device, ops] {
        for (const auto& [route, experts] : ops) {
          device.route(route);
          device.experts(experts);
        }
      };
      return trial;
    };
  }

  /// Fused, and on the output of a hyper-connection read, as in a model.
  Twins::Setup mixtures(int rows) {
    return [this, rows](Device& device, SyntheticData& data) {
      const std::size_t count = rows;
      const HyperRead read{{data.floats(count * 2 * kWidth), rows, 2, kWidth},
                           {},
                           1e-6f,
                           data.hyper_weights(WeightType::BF16, 2, kWidth, 32),
                           poisoned(data, rows * kWidth),
                           poisoned(data, rows * 2)};
      const Project scoring{rows,
                            read.out,
                            2,
                            {{data.matrix(WeightType::F32, kExperts, kWidth), poisoned(data, rows * kExperts)},
                             {data.matrix(WeightType::BF16, 1, kWidth), poisoned(data, rows)}}};
      const RouteRows route{rows, kExperts, kUsed, scoring.parts[0].out, data.arena().take<Route>(count * kUsed)};
      const FeedForward shared = data.feed_forward({WeightType::F16, WeightType::Q5_K, WeightType::BF16}, kWidth, 96);
      const Experts experts{
          rows, kUsed, banks_[1], shared, read.out, route.routes, scoring.parts[1].out, poisoned(data, rows * kWidth)};
      const auto issue = [=, &device] {
        device.hyper_read(read);
        device.mixture(scoring, route, experts);
      };
      return Trial{issue, {{experts.out, rows, kWidth}}};
    };
  }

  /// Both layers on one input. In every row, the second router's best experts are `favourites`.
  Twins::Setup foreseeable_layers(int rows, const std::vector<int>& favourites, const std::vector<int>& order) {
    return [=, this](Device& device, SyntheticData& data) {
      const std::size_t count = rows;
      const float* input = data.floats(count * kWidth, 0.5f, 1);
      Trial trial;
      std::vector<std::function<void()>> layers;
      for (const ExpertBank& bank : banks_) {
        Matrix router = data.matrix(WeightType::F32, kExperts, kWidth);
        if (bank.index == 1) router.data = favouring(data, router, favourites);
        const Project scoring{rows, input, 1, {{router, poisoned(data, rows * kExperts)}}};
        const RouteRows route{rows, kExperts, kUsed, scoring.parts[0].out, data.arena().take<Route>(count * kUsed)};
        const FeedForward shared =
            data.feed_forward({WeightType::Q8_0, WeightType::Q8_0, WeightType::Q8_0}, kWidth, 96);
        const Experts experts{
            rows, kUsed, bank, shared, input, route.routes, data.floats(count), poisoned(data, rows * kWidth)};
        layers.emplace_back([=, &device] { device.mixture(scoring, route, experts); });
        trial.outputs.push_back({experts.out, rows, kWidth});
      }
      trial.issue = [layers, order] {
        for (const int index : order) layers[index]();
      };
      return trial;
    };
  }

  /// A router whose only weights are the first four of some rows, which are the tile's first fields.
  static const std::uint8_t* favouring(SyntheticData& data, const Matrix& shape, const std::vector<int>& experts) {
    std::vector<float> tile(shape.tile_bytes / sizeof(float));
    for (const std::ptrdiff_t expert : experts) std::fill_n(tile.begin() + 4 * expert, 4, 1.0f);
    return reinterpret_cast<const std::uint8_t*>(data.place(tile));
  }

  /// The first layer alone, with the card's routes and the reference's given.
  Twins::Setup routed_layer(const std::vector<Route>& on_card, const std::vector<Route>& on_reference,
                            bool host_is_busy = false) {
    return [=, this](Device& device, SyntheticData& data) {
      const std::size_t count = on_card.size() / kUsed;
      const int rows = static_cast<int>(count);
      const FeedForward shared = data.feed_forward({WeightType::Q8_0, WeightType::Q8_0, WeightType::Q8_0}, kWidth, 96);
      const Experts op{rows,
                       kUsed,
                       banks_.front(),
                       shared,
                       data.floats(count * kWidth),
                       data.place(&device == &card() ? on_card : on_reference),
                       data.floats(count),
                       poisoned(data, rows * kWidth),
                       host_is_busy};
      Trial trial;
      trial.outputs.push_back({op.out, rows, kWidth});
      trial.issue = [&device, op] { device.experts(op); };
      return trial;
    };
  }

  std::vector<Route> routes_of(const std::vector<float>& scores, int used) {
    SyntheticData data(card(), card_memory_);
    const RouteRows op{1, static_cast<int>(scores.size()), used, data.place(scores), data.arena().take<Route>(used)};
    run({[&] { card().route(op); }}, data);
    std::vector<Route> routes(used);
    card().download(routes.data(), op.routes, routes.size() * sizeof(Route));
    return routes;
  }

  Host host_;

 private:
  std::vector<std::vector<std::uint8_t>> records_;
  std::vector<ExpertBank> banks_;
  std::vector<std::uint8_t*> copies_;
};
VARVE_ON_EACH_CARD(ExpertOps);

// If the copy waited for the pass, which waits for the host, the card would give up.
TEST_P(ExpertOps, LetABackgroundCopyLandInTheMiddleOfAPass) {
  std::uint8_t* to = card().reserve(kWidth).data();
  const auto* from = static_cast<const std::uint8_t*>(card().allocate_mapped(kWidth));
  host_.before_compute = [&] { card().await(card().copy_in_background(to, from, kWidth)); };
  expect_agreement(layers(1), kNarrowError, 1);
  EXPECT_GT(card().landed(), 0U);
}

TEST_P(ExpertOps, ShareNarrowBatchesWithTheHost) {
  for (const int rows : {1, 16}) {
    for (const int nth : {1, 2, 0}) {
      cache_every(nth);
      for (const bool recorded : {false, true}) {
        host_.computed = host_.observed = 0;
        // One recording serves all three states of the cache.
        expect_agreement(layers(rows), kNarrowError, recorded ? std::optional<std::uint64_t>(rows) : std::nullopt);
        EXPECT_EQ(host_.observed, 2 * rows * kUsed);
        EXPECT_EQ(host_.computed == 0, nth == 1);
        EXPECT_EQ(host_.computed == host_.observed, nth == 0);
      }
    }
  }
}

TEST_P(ExpertOps, FuseWithTheirRouter) {
  cache_every(3);
  offer_landings(8, 0.7f);
  for (const int rows : {1, 5, 16}) expect_agreement(mixtures(rows), kNarrowError, rows);
  EXPECT_GT(host_.computed, 0);
  EXPECT_FALSE(host_.pulls.empty());
  expect_agreement(mixtures(40), kNarrowError);
}

TEST_P(ExpertOps, SkipOnlyMissesThatNoRowRanksHighlyIfSoAsked) {
  cache_every(2);
  card().skip_misses_after(1);
  const std::vector<Route> routes = {{1, 1}, {3, 1}, {5, 1}, {3, 1}, {7, 1}, {2, 1}, {4, 1}, {5, 1}, {1, 1}};
  std::vector<Route> without = routes;
  for (Route& route : without) route.weight = route.expert == 5 || route.expert == 7 ? 0 : 1;
  expect_agreement(routed_layer(routes, without), kNarrowError);
  EXPECT_EQ(host_.computed, 4U);

  offer_landings(4, 1);
  expect_agreement(routed_layer(routes, without), kNarrowError, 1);
  EXPECT_EQ(host_.pulls.size(), 2U);
  EXPECT_EQ(host_.computed, 4U);
}

TEST_P(ExpertOps, PullTheLinksShareOfTheMisses) {
  struct Case {
    int rows;
    int landings;
    float link_share;
    std::size_t pulls;  // in a layer
    float backlog = 0;
  };
  // Nothing is cached, so one row has three misses; sixteen have many, some with more rows than a block takes.
  for (const Case& c : {Case{1, 4, 0.2f, 0}, Case{1, 4, 0.45f, 2}, Case{1, 4, 0.45f, 1, 0.8f}, Case{1, 4, 1, 3},
                        Case{1, 1, 1, 1}, Case{16, 8, 0.9f, 8}}) {
    offer_landings(c.landings, c.link_share, c.backlog);
    host_.pulls.clear();
    host_.computed = 0;
    expect_agreement(layers(c.rows), kNarrowError, c.rows);
    EXPECT_EQ(host_.pulls.size(), 2 * c.pulls);
    EXPECT_TRUE(c.rows > 1 || host_.computed == 2 * (kUsed - c.pulls));
    for (const Host::Pull& pull : host_.pulls) EXPECT_TRUE(is_whole(pull));
  }
}

TEST_P(ExpertOps, PullTheMissesWithTheMostRows) {
  offer_landings(2, 1);
  const std::vector<Route> routes = {{1, 1}, {3, 1}, {5, 1}, {7, 1}, {9, 1}, {5, 1}, {9, 1}, {5, 1}, {2, 1}};
  expect_agreement(routed_layer(routes, routes), kNarrowError, 1);
  ASSERT_EQ(host_.pulls.size(), 2U);
  EXPECT_EQ(host_.pulls[0].expert, 5);
  EXPECT_EQ(host_.pulls[1].expert, 9);
  EXPECT_EQ(host_.computed, 4U);
}

TEST_P(ExpertOps, StreamWhatWideBatchesLack) {
  // The longer batch gives some experts more rows than one block takes.
  for (const auto& [rows, nth] : {std::pair{17, 1}, {17, 3}, {17, 0}, {520, 4}}) {
    cache_every(nth);
    expect_agreement(layers(rows), kWideError);
  }
  EXPECT_EQ(host_.computed, 0);
}

TEST_P(ExpertOps, SendForLikelyExpertsWhetherOrNotTheyAreUsed) {
  cache_every(4);
  host_.guesses = {11, 4, 1, 10, 3, 9, 7, 6, 5, 2};
  for (const int rows : {17, 520}) expect_agreement(layers(rows), kWideError);

  std::vector<Route> routes;
  for (int row = 0; row < 20; ++row) routes.insert(routes.end(), {{2, 0.25f}, {1, 0.5f}, {4, 0.25f}});
  std::set<int> streamed;
  host_.choose_kept = [&](int /*bank*/, std::span<const int> experts) {
    streamed.insert(experts.begin(), experts.end());
    return std::vector<Placement>();
  };
  expect_agreement(routed_layer(routes, routes), kWideError);
  EXPECT_TRUE(streamed.contains(1) && streamed.contains(2) && !streamed.contains(4));
}

TEST_P(ExpertOps, LeaveTheHostThoseOfAWideBatchWithFewRows) {
  cache_every(4);
  std::vector<Route> routes;
  for (int row = 0; row < 20; ++row) routes.insert(routes.end(), {{2, 0.25f}, {1, 0.5f}, {4, 0.25f}});
  routes[3].expert = 7;
  routes[19].expert = routes[31].expert = 5;
  host_.share_of_link = 0.3f;
  expect_agreement(routed_layer(routes, routes), kNarrowError);
  EXPECT_EQ(host_.computed, 3U);

  for (const float share : {0.001f, 0.1f}) {
    host_.share_of_link = share;
    host_.computed = 0;
    expect_agreement(layers(40), kNarrowError);
    EXPECT_GT(host_.computed, 0U);
  }
}

TEST_P(ExpertOps, SendForWhatTheNextRouterMakesOfThisLayersInput) {
  cache_every(4);
  host_.guesses = {1, 2, 3};
  host_.share_of_link = 0.01f;
  std::vector<int> streamed;
  host_.choose_kept = [&](int bank, std::span<const int> experts) {
    if (bank == 1) streamed.assign(experts.begin(), experts.end());
    return std::vector<Placement>();
  };
  expect_agreement(foreseeable_layers(40, {4, 8, 10}, {0, 1}), kNarrowError);
  EXPECT_EQ(streamed, std::vector{10});
  EXPECT_EQ(host_.guessed_banks, std::vector{0});

  // What was sent for a layer that does not come next is not taken for another's.
  expect_agreement(foreseeable_layers(40, {1, 2, 10}, {0, 0, 1}), kNarrowError);
}

TEST_P(ExpertOps, LeaveABusyHostNothingOfALongChunk) {
  cache_every(4);
  std::vector<Route> routes;
  for (int row = 0; row < 4096; ++row) routes.insert(routes.end(), {{2, 0.25f}, {1, 0.5f}, {4, 0.25f}});
  routes[3].expert = 7;
  host_.share_of_link = 0.3f;
  expect_agreement(routed_layer(routes, routes, true), kWideError);
  EXPECT_EQ(host_.computed, 0U);
  expect_agreement(routed_layer(routes, routes, false), kNarrowError);
  EXPECT_EQ(host_.computed, 1U);
}

TEST_P(ExpertOps, KeepAStreamedExpertInASlotThatTheSameBatchReads) {
  cache_every(2);
  std::vector<Host::Pull> kept;
  host_.choose_kept = [&](int bank, std::span<const int> experts) {
    const Placement placement = replace_first(bank, experts.back());
    kept.push_back({bank, placement.expert, placement.slot});
    return std::vector{placement};
  };
  expect_agreement(layers(40), kWideError);
  ASSERT_EQ(kept.size(), 2U);
  for (const Host::Pull& each : kept) EXPECT_TRUE(is_whole(each));

  host_.choose_kept = {};
  const std::vector<Route> routes{{2, 0.25f}, {kept[0].expert, 0.5f}, {4, 0.25f}};
  expect_agreement(routed_layer(routes, routes), kNarrowError);
  EXPECT_EQ(host_.computed, 0);
}

// Copies that are asked for during a pass go out a few at a time, so some are still kept back when it ends.
TEST_P(ExpertOps, LandEveryCopyThatIsAskedForInALull) {
  constexpr int kCopies = 20;
  std::vector<std::uint8_t> sent(kCopies * kDeviceAlignment);
  for (std::size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<std::uint8_t>(i % 251);
  ASSERT_TRUE(card().pin(sent));
  std::uint8_t* to = card().reserve(sent.size()).data();
  CopyTicket last = 0;
  host_.in_lull = [&] {
    for (std::size_t at = 0; at < sent.size(); at += kDeviceAlignment) {
      last = card().copy_in_background(to + at, &sent[at], kDeviceAlignment);
    }
  };
  while (host_.in_lull) expect_agreement(layers(1), kNarrowError, 1);
  EXPECT_EQ(last, kCopies);
  EXPECT_LT(card().landed(), last);

  card().await(last);
  std::vector<std::uint8_t> landed(sent.size());
  card().download(landed.data(), to, landed.size());
  EXPECT_EQ(landed, sent);
  card().unpin(sent);
}

TEST_P(ExpertOps, CarryOnAfterTheHostFails) {
  host_.before_compute = [] { throw std::runtime_error("planted"); };
  EXPECT_THROW(expect_agreement(layers(1), kNarrowError, 1), std::runtime_error);
  host_.before_compute = {};
  expect_agreement(layers(1), kNarrowError, 1);
}

TEST_P(ExpertOps, RouteBestFirstWithTiesToTheLowerExpert) {
  std::vector<float> scores(700, -3.0f);
  scores[699] = scores[33] = std::log(3.0f);
  scores[512] = -0.0f;
  scores[600] = 0.0f;
  const std::vector<Route> routes = routes_of(scores, 4);
  const std::vector<Route> expected{{33, 0.375f}, {699, 0.375f}, {512, 0.125f}, {600, 0.125f}};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(routes[i].expert, expected[i].expert);
    EXPECT_NEAR(routes[i].weight, expected[i].weight, 1e-6);
  }
}

TEST_P(ExpertOps, RouteToManyExpertsThatOneThreadHolds) {
  const std::vector<int> expected{485, 5, 101, 6, 37, 69, 229};
  std::vector<float> scores(512, 0.0f);
  for (std::size_t rank = 0; rank < expected.size(); ++rank) scores[expected[rank]] = 9.0f - static_cast<float>(rank);
  scores[69] = scores[37];
  std::vector<int> experts;
  for (const Route& route : routes_of(scores, 7)) experts.push_back(route.expert);
  EXPECT_EQ(experts, expected);
}

TEST_P(ExpertOps, RouteToRealExpertsEvenFromNaN) {
  std::set<int> experts;
  for (const Route& route : routes_of({NAN, -NAN, -INFINITY, NAN, -NAN}, 5)) experts.insert(route.expert);
  EXPECT_EQ(experts, (std::set{0, 1, 2, 3, 4}));
}

class ImpatientCard : public ExpertOps {
 protected:
  std::chrono::milliseconds patience() const override { return std::chrono::milliseconds(1); }
};
VARVE_ON_EACH_CARD(ImpatientCard);

TEST_P(ImpatientCard, FailsThePassWhenTheHostStalls) {
  // The host stalls until the card has run to the end of the pass without it.
  bool card_finished = false;
  const Twins::Setup watched = [&](Device& device, SyntheticData& data) {
    Trial trial = layers(1)(device, data);
    host_.before_compute = [&, last = trial.outputs.back().values] {
      gpu::Driver& driver = card().driver();
      const gpu::Stream stream = driver.create_stream();
      for (float value = NAN; std::isnan(value); std::this_thread::yield()) {
        driver.copy(&value, last, sizeof(value), stream);
        driver.synchronize(stream);
      }
      card_finished = true;
    };
    return trial;
  };
  EXPECT_THROW(expect_agreement(watched, kNarrowError, 1), Error);
  EXPECT_TRUE(card_finished);
}

}  // namespace
}  // namespace varve::testing
