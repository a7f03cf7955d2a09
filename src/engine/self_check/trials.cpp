#include "engine/self_check/trials.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/half.h"
#include "engine/self_check/image_trial.h"
#include "ops/accelerator.h"
#include "ops/block_draft.h"
#include "ops/page_stub.h"

namespace varve::self_check {
namespace {

using enum WeightType;

// Rounding leaves a third of these or less.
constexpr double kFloatLimit = 1e-3, kHalfLimit = 5e-3, kInt8Limit = 0.02, kExpertLimit = 0.04;

constexpr int kFewRows = 3, kManyRows = 13, kWideRows = kNarrowRows + 3;
constexpr int kWidth = 256, kStreams = 4, kHidden = 64, kExperts = 6, kUsed = 2;
constexpr int kContext = 200, kPages = 4, kRotaryDims = 64, kBudget = 16;
constexpr float kEpsilon = 1e-6F;

float* rows_of(SyntheticData& data, int rows, int width) { return data.floats(static_cast<std::size_t>(rows) * width); }

/// Adds an output that starts as NaN.
float* result(PreparedTrial& trial, SyntheticData& data, std::string name, int rows, int width, double limit) {
  float* values = data.place(std::vector<float>(static_cast<std::size_t>(rows) * width, NAN));
  trial.outputs.push_back({std::move(name), values, rows, width, limit});
  return values;
}

Residual residual_of(PreparedTrial& trial, SyntheticData& data, int rows, int streams) {
  const Residual residual{rows_of(data, rows, streams * kWidth), rows, streams, kWidth};
  trial.outputs.push_back({"residual", residual.values, rows, streams * kWidth, kFloatLimit});
  return residual;
}

/// One sequence's rows after kContext tokens. Its new state is an output.
Batch batch_of(PreparedTrial& trial, SyntheticData& data, int rows, std::size_t state_bytes,
               const std::vector<std::uint8_t*>& pages = {nullptr}) {
  Segment segment{.rows = rows, .start = kContext, .pages = data.place(pages)};
  if (const int floats = static_cast<int>(state_bytes / sizeof(float)); floats > 0) {
    segment.state_in = reinterpret_cast<std::uint8_t*>(data.floats(floats));
    segment.state_out = reinterpret_cast<std::uint8_t*>(result(trial, data, "state", 1, floats, kHalfLimit));
  }
  return {rows,
          1,
          kPages * kPageTokens,
          data.place(std::vector{segment}),
          data.place(std::vector<std::int32_t>(rows)),
          data.floats(static_cast<std::size_t>(rows) * kRotaryDims, 0.7F),
          kRotaryDims};
}

PreparedTrial projections(Device& device, SyntheticData& data, int rows) {
  constexpr int kOutputs = 24;
  PreparedTrial trial;
  const float* input = rows_of(data, rows, kWidth);
  std::vector<Project> ops;
  for (const WeightTypeInfo& format : kWeightTypes) {
    if (ops.empty() || ops.back().count == kMaxProjections) ops.push_back({rows, input});
    const double limit = rows <= kNarrowRows && is_quantised(format.type) ? kInt8Limit : kHalfLimit;
    Project& op = ops.back();
    op.parts[op.count++] = {data.matrix(format.type, kOutputs, kWidth),
                            result(trial, data, format.name, rows, kOutputs, limit)};
  }
  trial.issue = [&device, ops] {
    for (const Project& op : ops) device.project(op);
  };
  return trial;
}

PreparedTrial long_projection(Device& device, SyntheticData& data, int rows) {
  constexpr int kColumns = 4096, kOutputs = 16;
  PreparedTrial trial;
  const Project op{
      rows,
      rows_of(data, rows, kColumns),
      1,
      {{data.matrix(WeightType::F16, kOutputs, kColumns), result(trial, data, "F16", rows, kOutputs, kHalfLimit)}}};
  trial.issue = [&device, op] { device.project(op); };
  return trial;
}

PreparedTrial row_ops(Device& device, SyntheticData& data, int rows) {
  PreparedTrial trial;
  const auto out = [&](const char* name, int width) { return result(trial, data, name, rows, width, kFloatLimit); };
  const float *first = rows_of(data, rows, kWidth), *second = rows_of(data, rows, kWidth);
  const SwiGlu gate{rows, kWidth, first, second, out("SwiGLU", kWidth)};
  const CopyRows copy{rows, kWidth, 2, nullptr, first, out("copy", 2 * kWidth)};
  const ResidualWrite write{residual_of(trial, data, rows, kStreams), {first, rows_of(data, rows, kStreams)}};
  const NormRead read{residual_of(trial, data, rows, 1), {second}, kEpsilon, data.floats(kWidth), out("norm", kWidth)};
  trial.issue = [=, &device] {
    device.swiglu(gate);
    device.copy_rows(copy);
    device.residual_write(write);
    device.norm_read(read);
  };
  return trial;
}

PreparedTrial hyper_reads(Device& device, SyntheticData& data, int rows) {
  PreparedTrial trial;
  std::vector<HyperRead> ops;
  for (const WeightType type : {BF16, Q8_0}) {
    ops.push_back({residual_of(trial, data, rows, kStreams),
                   {rows_of(data, rows, kWidth), rows_of(data, rows, kStreams)},
                   kEpsilon,
                   data.hyper_weights(type, kStreams, kWidth, 32),
                   result(trial, data, info_of(type).name, rows, kWidth, kHalfLimit),
                   result(trial, data, "stream weights", rows, kStreams, kHalfLimit)});
  }
  trial.issue = [&device, ops] {
    for (const HyperRead& op : ops) device.hyper_read(op);
  };
  return trial;
}

PreparedTrial delta_net(Device& device, SyntheticData& data, int rows) {
  constexpr int kHeads = 2;
  PreparedTrial trial;
  DeltaNet op{.key_heads = 1, .value_heads = kHeads, .epsilon = kEpsilon};
  op.batch = batch_of(trial, data, rows, op.state_bytes());
  op.convolution = rows_of(data, op.channels(), kConvolutionTaps);
  op.decay = data.floats(kHeads, 0.02F, -0.1F);
  op.alpha_bias = data.floats(kHeads);
  op.norm = data.floats(kDeltaHeadSize);
  op.qkv = rows_of(data, rows, op.channels());
  op.z = rows_of(data, rows, kHeads * kDeltaHeadSize);
  op.alpha = rows_of(data, rows, kHeads);
  op.beta = rows_of(data, rows, kHeads);
  op.out = result(trial, data, "output", rows, kHeads * kDeltaHeadSize, kHalfLimit);
  trial.issue = [&device, op] { device.delta_net(op); };
  return trial;
}

PreparedTrial ngram_mix(Device& device, SyntheticData& data, int rows) {
  constexpr int kAll = kStreams * kWidth;
  PreparedTrial trial;
  NgramMix op{.residual = residual_of(trial, data, rows, kStreams), .dilation = 2, .epsilon = kEpsilon};
  op.batch = batch_of(trial, data, rows, op.state_bytes());
  op.key_norm = op.query_norm = op.convolution_norm = data.floats(kAll, 0.2F, 1);
  op.convolution = rows_of(data, kAll, kNgramTaps);
  op.key = rows_of(data, rows, kAll);
  op.value = rows_of(data, rows, kWidth);
  trial.issue = [&device, op] { device.ngram_mix(op); };
  return trial;
}

/// Small halves are good as scales, and their bytes as codes.
std::vector<Half> random_page(SyntheticData& data, const KvLayout& kv) {
  const std::size_t count = kv.end(true) / sizeof(Half);
  std::vector<Half> page(count);
  std::ranges::transform(kv.type == KvType::kInt8 ? data.host_floats(count, 0.003F, 0.015F) : data.host_floats(count),
                         page.begin(), [](float value) { return to_half(value); });
  return page;
}

std::uint8_t* stub_for(Device& device, SyntheticData& data, const KvLayout& kv, const std::vector<Half>& page) {
  auto* in_ram = static_cast<std::uint8_t*>(device.allocate_mapped(kv.end(true)));
  std::memcpy(in_ram, page.data(), kv.end(true));
  std::vector<StubPart> stub(1);
  std::memcpy(stub[0].block_keys, in_ram + kv.block_keys(), sizeof(StubPart::block_keys));
  for (std::size_t at = 0; at < kv.block_keys(); at += kPageFrameBytes)
    stub[0].frames[at / kPageFrameBytes] = in_ram + at;
  return reinterpret_cast<std::uint8_t*>(data.place(stub)) + kStubMark;
}

/// With `stubbed`, a card finds the first page in RAM.
std::vector<std::uint8_t*> pages_of(PreparedTrial& trial, Device& device, SyntheticData& data, const KvLayout& kv,
                                    bool stubbed) {
  stubbed &= dynamic_cast<Accelerator*>(&device) != nullptr;
  std::vector<std::uint8_t*> pages;
  for (int i = 0; i < kPages; ++i) {
    const std::vector<Half> page = random_page(data, kv);
    pages.push_back(stubbed && i == 0 ? stub_for(device, data, kv, page)
                                      : reinterpret_cast<std::uint8_t*>(data.place(page)));
    if (stubbed) trial.hot_parts.push_back(data.arena().take<std::uint8_t>(kv.end(true)));
  }
  return pages;
}

PreparedTrial indexer(Device& device, SyntheticData& data, int rows) {
  constexpr int kHeads = 2;
  constexpr double kOneNearTie = 1.5 / kBudget;
  PreparedTrial trial;
  SelectBlocks op{{.rotary_dims = kRotaryDims}, {0, KvType::kF16, 1, 64}, kHeads, kBudget, kEpsilon};
  op.batch = batch_of(trial, data, rows, op.state_bytes(), pages_of(trial, device, data, op.kv, false));
  op.query_norm = op.key_norm = data.floats(kIndexHeadSize, 0.1F, 1);
  op.queries = rows_of(data, rows, kHeads * kIndexHeadSize);
  op.raw_keys = rows_of(data, rows, kIndexHeadSize);
  op.blocks = reinterpret_cast<std::int32_t*>(result(trial, data, "blocks", rows, kBudget, kOneNearTie));
  trial.outputs.back().choices = true;
  trial.issue = [&device, op] { device.select_blocks(op); };
  return trial;
}

/// Only Qwen's heads select blocks.
enum class Reads { kAll, kBlocks, kBlocksInRam };

Trial attention(KvType type, int head_size, int batch_rows, Reads reads) {
  const bool stubbed = reads == Reads::kBlocksInRam;
  const auto prepare = [=](Device& device, SyntheticData& data, int rows) {
    constexpr int kHeads = 2;
    PreparedTrial trial;
    Attend op{.kv = {0, type, 1, head_size}, .heads = kHeads, .budget = kBudget, .epsilon = kEpsilon};
    op.batch = batch_of(trial, data, rows, 0, pages_of(trial, device, data, op.kv, stubbed));
    op.query_norm = op.key_norm = data.floats(head_size, 0.1F, 1);
    op.queries_gates = rows_of(data, rows, kHeads * op.query_stride());
    op.keys = rows_of(data, rows, head_size);
    op.values = rows_of(data, rows, head_size);
    std::vector<std::int32_t> blocks(static_cast<std::size_t>(rows) * kBudget);
    for (int i = 0; i < std::ssize(blocks); ++i) blocks[i] = 3 * (i % kBudget) + i / kBudget % 3;
    if (reads != Reads::kAll) op.blocks = data.place(blocks);
    op.out = result(trial, data, "output", rows, kHeads * head_size, kHalfLimit);
    trial.issue = [&device, op] { device.attend(op); };
    return trial;
  };
  return {message("attention with {} heads of {}{}", type == KvType::kInt8 ? "int8" : "f16", head_size,
                  stubbed ? " in RAM" : ""),
          batch_rows, prepare};
}

/// The block attends to the cells that are stored just before it, among older ones.
PreparedTrial block_drafter(Device& device, SyntheticData& data, int rows) {
  constexpr int kHeads = 2, kWindow = 100, kGroup = 16, kShifts = 2 * kWidth / kGroup;
  constexpr CellRing kRing{1, 1, kWindow};
  PreparedTrial trial;
  const auto out = [&](const char* name) { return result(trial, data, name, rows, kWidth, kHalfLimit); };
  const auto heads = [&](int count) { return rows_of(data, rows, count * kCellHeadSize); };
  const BlockRows block{1, rows};
  const float *input = rows_of(data, rows, kWidth), *norm = data.floats(kWidth, 0.1F, 1);
  Half* ring = data.halves(kRing.bytes() / sizeof(Half));
  std::vector<std::int32_t> indices;
  std::vector<CellPlace> places;
  for (int row = rows; row-- > 0;) places.push_back({ring, kContext - 1 - indices.emplace_back(row)});

  const TapResidual tap{residual_of(trial, data, rows, kStreams),
                        {input, rows_of(data, rows, kStreams)},
                        rows,
                        data.place(indices),
                        out("taps"),
                        kWidth};
  const Convolution convolution{kWidth, kGroup, rows_of(data, 2, kWidth), rows_of(data, rows, kShifts), kShifts, input};
  const Convolve convolve{block, convolution, out("convolution")};
  const ConvolvedRead read{block, convolution, residual_of(trial, data, rows, 1).values, kEpsilon, norm, out("norm")};
  const StoreCells store{kRing, rows, kEpsilon, data.place(places), heads(1), norm, heads(1), heads(1)};
  const AttendBlocks attend{block,
                            kRing,
                            0,
                            kHeads,
                            kWindow,
                            kEpsilon,
                            data.place(std::vector{BlockContext{ring, 0, kContext}}),
                            heads(1),
                            norm,
                            norm,
                            heads(kHeads),
                            heads(1),
                            heads(1),
                            out("attention")};
  static_assert(kHeads * kCellHeadSize == kWidth);
  constexpr int kVocabulary = 5000, kWords = 2 * kCandidates;
  constexpr double kNoneMissing = 0.5 / kWords;
  const FindCandidates find{
      rows, kVocabulary, rows_of(data, rows, kVocabulary),
      reinterpret_cast<DraftCandidate*>(result(trial, data, "candidates", rows, kWords, kNoneMissing))};
  trial.outputs.back().choices = true;
  trial.issue = [=, &ops = device.block_draft_ops()] {
    ops.tap_residual(tap);
    ops.convolve(convolve);
    ops.convolved_read(read);
    ops.store_cells(store);
    ops.attend_blocks(attend);
    ops.find_candidates(find);
  };
  return trial;
}

/// Each row is drawn from in another way.
PreparedTrial sampling(Device& device, SyntheticData& data, int rows) {
  constexpr int kVocabulary = 5000, kWords = sizeof(TokenChoice) / sizeof(float);
  constexpr double kNoneMissing = 0.5;
  const std::vector<Adjustment> adjustments{{.token = 77, .bias = 9, .repetition = 1.1F}};
  const std::vector<SampleRow> ways{{.adjustments = data.place(adjustments), .adjustment_count = 1, .logprobs = true},
                                    {.temperature = 0.8F, .noise = 1, .logprobs = true},
                                    {.temperature = 1, .top_k = 20, .top_p = 0.8F, .noise = 2, .logprobs = true}};
  require(std::ssize(ways) == rows, "there is a row for each way");
  PreparedTrial trial;
  auto* choices = reinterpret_cast<TokenChoice*>(data.floats(static_cast<std::size_t>(rows) * kWords));
  for (const TokenChoice* choice = choices; choice < choices + rows; ++choice) {
    trial.outputs.push_back({"token", &choice->token, 1, 1, kNoneMissing, true});
    trial.outputs.push_back({"probabilities", &choice->confidence, 1, 2, kFloatLimit});
    trial.outputs.push_back(
        {"likeliest tokens", &choice->likeliest[kMaxLikeliest - 1].token, 1, 1, kNoneMissing, true});
  }
  const Sample op{.rows = rows,
                  .vocabulary = kVocabulary,
                  .logits = data.floats(static_cast<std::size_t>(rows) * kVocabulary, 3),
                  .settings = data.place(ways),
                  .logprobs = true,
                  .choices = choices};
  trial.issue = [&device, op] { device.sample(op); };
  return trial;
}

/// With kAlike, all rows choose the same experts, which are on the card.
enum class Routes { kRandom, kAlike };

const float* scores_of(SyntheticData& data, int rows, Routes routes) {
  if (routes == Routes::kRandom) return rows_of(data, rows, kExperts);
  constexpr std::array<float, kExperts> kRow{2, 0, 1};
  std::vector<float> scores;
  for (int row = 0; row < rows; ++row) scores.insert(scores.end(), kRow.begin(), kRow.end());
  return data.place(scores);
}

/// A layer for each bank. Their scores are given, so that no rounding changes a route.
PreparedTrial expert_layers(Device& device, SyntheticData& data, int rows, std::span<const ExpertBank> banks,
                            Routes choice) {
  PreparedTrial trial;
  const FeedForward shared = data.feed_forward({Q8_0, Q8_0, Q8_0}, kWidth, kHidden);
  std::vector<std::pair<RouteRows, Experts>> ops;
  for (const ExpertBank& bank : banks) {
    auto* routes = data.arena().take<Route>(static_cast<std::size_t>(rows) * kUsed);
    ops.emplace_back(RouteRows{rows, kExperts, kUsed, scores_of(data, rows, choice), routes},
                     Experts{rows, kUsed, bank, shared, rows_of(data, rows, kWidth), routes, data.floats(rows),
                             result(trial, data, info_of(bank.shape.gate.type).name, rows, kWidth, kExpertLimit)});
  }
  trial.issue = [&device, ops] {
    for (const auto& [routing, mixing] : ops) {
      device.route(routing);
      device.experts(mixing);
    }
  };
  return trial;
}

/// As many launches as a model has follow the first miss. A driver that cannot take them all without waiting for the
/// card keeps the host from answering.
PreparedTrial long_pass(Device& device, SyntheticData& data, int rows, const ExpertBank& bank) {
  constexpr int kLaunches = 800;
  PreparedTrial trial;
  const float* input = rows_of(data, rows, kWidth);
  const Project scoring{rows,
                        input,
                        2,
                        {{data.matrix(F32, kExperts, kWidth), rows_of(data, rows, kExperts)},
                         {data.matrix(F32, 1, kWidth), data.floats(rows)}}};
  auto* routes = data.arena().take<Route>(static_cast<std::size_t>(rows) * kUsed);
  const RouteRows routing{rows, kExperts, kUsed, scoring.parts[0].out, routes};
  const Experts mixing{rows,
                       kUsed,
                       bank,
                       data.feed_forward({Q8_0, Q8_0, Q8_0}, kWidth, kHidden),
                       input,
                       routes,
                       scoring.parts[1].out,
                       result(trial, data, "experts", rows, kWidth, kExpertLimit)};
  const ResidualWrite step{residual_of(trial, data, 1, 1), {input}};
  trial.issue = [=, &device] {
    device.mixture(scoring, routing, mixing);
    for (int i = 0; i < kLaunches; ++i) device.residual_write(step);
  };
  return trial;
}

}  // namespace

SmallBanks::SmallBanks(Device& device) {
  std::size_t bytes = 0;
  for (const WeightTypeInfo& format : kWeightTypes) {
    const WeightType down = format.block_weights <= kHidden ? format.type : IQ4_NL;
    const FeedForward shape = SyntheticData::feed_forward_shape({format.type, format.type, down}, kWidth, kHidden);
    banks_.push_back({static_cast<int>(banks_.size()), kExperts, shape});
    bytes += kExperts * shape.record_bytes();
  }
  pages_ = Pages(bytes);
  SyntheticData data(device, {});
  std::uint8_t* next = pages_.data();
  for (ExpertBank& bank : banks_) {
    const std::span records(next, kExperts * bank.shape.record_bytes());
    data.fill_experts(bank.shape, records);
    bank.records = records.data();
    next += records.size();
  }
}

std::vector<Trial> trials(std::span<const ExpertBank> banks, bool reads_pinned) {
  const auto experts_of = [](std::span<const ExpertBank> some, Routes routes = Routes::kRandom) {
    return
        [=](Device& device, SyntheticData& data, int rows) { return expert_layers(device, data, rows, some, routes); };
  };
  std::vector<Trial> all{{"row ops", kFewRows, row_ops},
                         {"row ops", kWideRows, row_ops},
                         {"projections", kManyRows, projections},
                         {"hyper-connections", kManyRows, hyper_reads}};
  for (const int rows : {kFewRows, kWideRows}) {
    all.insert(all.end(), {{"projections", rows, projections},
                           {"hyper-connections", rows, hyper_reads},
                           {"DeltaNet", rows, delta_net},
                           {"n-gram mix", rows, ngram_mix},
                           {"indexer", rows, indexer}});
    if (rows == kFewRows) all.push_back({"experts", rows, experts_of(banks)});
    if (reads_pinned) all.push_back(attention(KvType::kF16, kAttentionHeadSize, rows, Reads::kBlocksInRam));
  }
  for (const KvType type : {KvType::kF16, KvType::kInt8}) {
    all.insert(all.end(), {attention(type, 64, kFewRows, Reads::kAll), attention(type, 128, kFewRows, Reads::kAll),
                           attention(type, kAttentionHeadSize, kFewRows, Reads::kBlocks),
                           attention(type, kAttentionHeadSize, kWideRows, Reads::kAll)});
  }
  all.push_back({"a long projection", kWideRows, long_projection});
  all.push_back(image_trial({10, 8}, 2, 72));
  all.push_back({"a block drafter", kFewRows, block_drafter});
  all.push_back({"sampling", kFewRows, sampling});
  all.push_back({"a long pass with misses", kFewRows,
                 [&bank = banks.back()](Device& device, SyntheticData& data, int rows) {
                   return long_pass(device, data, rows, bank);
                 },
                 2});
  // Each format's wide product has a loop for up to 32 rows, one for up to 64 and one for more. A projection that is
  // too small to fill the card never takes the last.
  all.push_back({"projections", 33, projections});
  all.push_back({"experts", 65, experts_of(banks, Routes::kAlike)});
  // One format is enough for the misses. The second run reads what the first has kept on the card, which leaves none
  // for a later trial.
  all.push_back({"experts", kWideRows, experts_of(banks.last(1)), 2});
  return all;
}

}  // namespace varve::self_check
