// The luckiest of all tokens is also the luckiest of those kept, if it is kept. If not, all that are kept rank before
// it, and the draw is repeated among those that do. Each repeat leaves half of the weight on average.

#include "gpu/kernels/sample_parts.h"

namespace varve::gpu {
namespace {

/// A row's settings, and its share of the arguments.
struct Row {
  VARVE_DEVICE Row(const SampleArgs& args, int index)
      : settings(args.op.settings[index]),
        vocabulary(args.op.vocabulary),
        parts(args.parts()),
        logits(args.op.logits + static_cast<size_t>(index) * vocabulary),
        summaries(args.summaries + index * parts),
        list(args.lists + static_cast<size_t>(index) * vocabulary),
        list_length(args.list_lengths + index) {
    if (args.plain) settings = {.top_k = kMaxLikeliest, .logprobs = settings.logprobs};
  }

  SampleRow settings;
  int vocabulary;
  int parts;
  const float* logits;
  PartSummary* summaries;
  RankKey* list;
  int32_t* list_length;
};

VARVE_DEVICE int own_part() { return block_x() * (kSliceTokens / kPartTokens) + warp_index(); }
VARVE_DEVICE int own_token(int i) { return own_part() * kPartTokens + i * kWarpLanes + lane_index(); }

/// The scores of this thread's tokens. The whole block calls it, once.
VARVE_DEVICE void load_scores(const Row& row, float (&scores)[kLaneTokens]) {
  const int end = minimum(row.vocabulary, row.settings.first_padding);
  VARVE_UNROLL
  for (int i = 0; i < kLaneTokens; ++i) scores[i] = own_token(i) < end ? row.logits[own_token(i)] : kImpossible;
  if (row.settings.allowed != nullptr) {
    VARVE_UNROLL
    for (int i = 0; i < kLaneTokens; ++i) {
      if (own_token(i) < end && !row.settings.allows(own_token(i))) scores[i] = kImpossible;
    }
  }
  if (row.settings.adjustment_count == 0) return;

  float* slice = shared_memory<SampleShared>()->scores;
  VARVE_UNROLL
  for (int i = 0; i < kLaneTokens; ++i) slice[own_token(i) % kSliceTokens] = scores[i];
  block_barrier();
  const Adjustment* adjustments = as_global(row.settings.adjustments);
  for (int i = thread_index(); i < row.settings.adjustment_count; i += kScanThreads) {
    const Adjustment adjustment = adjustments[i];
    if (adjustment.token / kSliceTokens != block_x()) continue;
    float& score = slice[adjustment.token % kSliceTokens];
    score = adjustment.score(score);
  }
  block_barrier();
  VARVE_UNROLL
  for (int i = 0; i < kLaneTokens; ++i) scores[i] = slice[own_token(i) % kSliceTokens];
}

/// What a block can learn of a whole row from its summaries and its list.
template <int kThreads>
class Survey {
 public:
  VARVE_DEVICE explicit Survey(const Row& row) : row_(row) {}

  VARVE_DEVICE RankKey first() {
    return over_parts(RankKey{0}, [](const PartSummary& part) { return part.first; }, Higher{});
  }
  VARVE_DEVICE float total_weight(const Scales& scales) {
    const auto weight = [&](const PartSummary& part) { return part.weight * scales.weight(score_of(part.first)); };
    return over_parts(0.0f, weight, Sum{});
  }
  VARVE_DEVICE RankKey luckiest() {
    const Draw draw = over_parts(no_draw(), [](const PartSummary& part) { return part.draw; }, Luckier{});
    return key_of(draw.score, draw.token);
  }
  /// No token below this is among the top-k, since as many parts begin with a higher one.
  VARVE_DEVICE RankKey top_k_floor() {
    return team_.threshold(row_.summaries, row_.parts, row_.settings.top_k,
                           [](const PartSummary& part) { return part.first; });
  }

  // These need the list.
  VARVE_DEVICE RankKey top_k_threshold() {
    return team_.threshold(row_.list, *row_.list_length, row_.settings.top_k, [](RankKey key) { return key; });
  }
  VARVE_DEVICE RankKey next_after(RankKey last) {
    return over_list(RankKey{0}, [&](RankKey key) { return key < last ? key : 0; }, Higher{});
  }
  /// In fixed point, so that the order of the list does not matter.
  VARVE_DEVICE float weight_from(RankKey least, const Scales& scales) {
    constexpr float kOne = 0x1p40f;
    const auto weight = [&](RankKey key) {
      return key >= least ? static_cast<uint64_t>(scales.weight(score_of(key)) * kOne) : 0;
    };
    return static_cast<float>(over_list(uint64_t{0}, weight, Sum{})) / kOne;
  }
  VARVE_DEVICE RankKey luckiest_from(RankKey least) {
    const auto luck = [&](RankKey key) {
      return key >= least ? draw_of(row_.settings, score_of(key), token_of(key)) : no_draw();
    };
    const Draw draw = over_list(no_draw(), luck, Luckier{});
    return key_of(draw.score, draw.token);
  }

 private:
  template <class T, class Value, class Combine>
  VARVE_DEVICE T over_parts(T none, const Value& value, Combine combine) {
    return team_.reduce(row_.summaries, row_.parts, none, value, combine);
  }
  template <class T, class Value, class Combine>
  VARVE_DEVICE T over_list(T none, const Value& value, Combine combine) {
    return team_.reduce(row_.list, *row_.list_length, none, value, combine);
  }

  const Row& row_;
  Team<kThreads> team_;
};

/// `total` is the weight of all tokens.
VARVE_DEVICE RankKey draw_within_cuts(Survey<kChooseThreads>& survey, const SampleRow& settings, RankKey first,
                                      float total) {
  const Scales scales(settings, first);
  RankKey drawn = 0;
  if (settings.top_k > 0) {
    const RankKey least = survey.top_k_threshold();
    total = survey.weight_from(least, scales);
    drawn = survey.luckiest_from(least);
  } else {
    drawn = survey.luckiest();
  }
  const auto is_cut = [&](RankKey key) {
    return scales.weight(score_of(key)) < settings.min_p ||
           (settings.top_p < 1 && survey.weight_from(key + 1, scales) >= settings.top_p * total);
  };
  while (drawn != first && is_cut(drawn)) drawn = survey.luckiest_from(drawn + 1);
  return drawn;
}

}  // namespace

VARVE_KERNEL(summarise_scores, kSummariseScores) {
  release_next();
  const Row row(args, block_y());
  await_previous();
  if (block_x() == 0 && thread_index() == 0) *row.list_length = 0;
  float scores[kLaneTokens];
  load_scores(row, scores);
  if (own_part() >= row.parts) return;

  PartSummary part{0, 0, no_draw()};
  VARVE_UNROLL
  for (int i = 0; i < kLaneTokens; ++i) part.first = maximum(part.first, key_of(scores[i], own_token(i)));
  part.first = reduce_lanes(part.first, Higher{});

  const Scales scales(row.settings, part.first);
  VARVE_UNROLL
  for (int i = 0; i < kLaneTokens; ++i) part.weight += scales.weight(scores[i]);
  part.weight = warp_sum(part.weight);

  if (row.settings.draws() && row.settings.top_k == 0) {
    VARVE_UNROLL
    for (int i = 0; i < kLaneTokens; ++i)
      part.draw = Luckier{}(part.draw, draw_of(row.settings, scores[i], own_token(i)));
    part.draw = reduce_lanes(part.draw, Luckier{});
  }
  if (lane_index() == 0) row.summaries[own_part()] = part;
}

VARVE_KERNEL(list_contenders, kListContenders) {
  release_next();
  const Row row(args, block_y());
  await_previous();
  if (!(args.plain ? row.settings.logprobs : row.settings.cuts())) return;
  float scores[kLaneTokens];
  load_scores(row, scores);
  Survey<kScanThreads> survey(row);
  const RankKey least = maximum(row.settings.top_k > 0 ? survey.top_k_floor() : survey.luckiest(), RankKey{1});

  uint32_t listed[kLaneTokens];
  int count = 0;
  VARVE_UNROLL
  for (int i = 0; i < kLaneTokens; ++i) {
    listed[i] = ballot(key_of(scores[i], own_token(i)) >= least);
    count += popcount(listed[i]);
  }
  if (count == 0) return;
  int place = shuffle(lane_index() == 0 ? atomic_add(row.list_length, count) : 0, 0);
  const uint32_t lane = 1U << lane_index();
  VARVE_UNROLL
  for (int i = 0; i < kLaneTokens; ++i) {
    if ((listed[i] & lane) != 0) row.list[place + popcount(listed[i] & (lane - 1))] = key_of(scores[i], own_token(i));
    place += popcount(listed[i]);
  }
}

VARVE_KERNEL(choose_token, kChooseToken) {
  release_next();
  const Row row(args, block_x());
  await_previous();
  Survey<kChooseThreads> survey(row);
  const RankKey first = survey.first();
  const float total = survey.total_weight(Scales(row.settings, first));
  int32_t token = TokenChoice::kNone;
  if (is_finite(first)) {
    token = token_of(row.settings.cuts()    ? draw_within_cuts(survey, row.settings, first, total)
                     : row.settings.draws() ? survey.luckiest()
                                            : first);
  }
  if (thread_index() != 0) return;
  TokenChoice& choice = args.op.choices[block_x()];
  choice.token = token;
  choice.confidence = 1 / total;
}

VARVE_KERNEL(rank_likeliest, kRankLikeliest) {
  release_next();
  const Row row(args, block_x());
  await_previous();
  if (!row.settings.logprobs) return;
  Survey<kChooseThreads> survey(row);
  const RankKey first = survey.first();
  const float normaliser = score_of(first) + logarithm(survey.total_weight(Scales(row.settings, first)));

  TokenChoice& choice = args.op.choices[block_x()];
  int count = 0;
  for (RankKey key = first; key != 0 && count < kMaxLikeliest; key = survey.next_after(key), ++count) {
    if (thread_index() == 0) choice.likeliest[count] = {token_of(key), score_of(key) - normaliser};
  }
  if (thread_index() != 0) return;
  choice.likeliest_count = count;
  if (!is_finite(first)) choice.token = TokenChoice::kNone;
  if (const int32_t token = choice.token; token != TokenChoice::kNone) choice.logprob = row.logits[token] - normaliser;
}

}  // namespace varve::gpu
