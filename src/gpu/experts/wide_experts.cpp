#include "gpu/experts/wide_experts.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "gpu/kernels/experts.h"

namespace varve::gpu {
namespace {

MissShares::Batch batch_of(const Experts& op) {
  return op.rows < kLongRows ? MissShares::Batch::kShort : MissShares::Batch::kLong;
}

}  // namespace

WideExperts::WideExperts(Products& products, Uploader& uploader, SlotTable& slots, ExpertHost& host)
    : products_(products),
      queue_(products.queue()),
      uploader_(uploader),
      slots_(slots),
      host_(host),
      stream_(queue_.driver(), queue_.stream()),
      ready_for_host_(queue_.driver().create_event()),
      counts_(queue_.driver()),
      routes_(queue_.driver()),
      host_inputs_(queue_.driver()),
      host_outputs_(queue_.driver()) {
  constexpr std::size_t kUsualHostRows = 512;  // growing takes milliseconds, in the middle of a layer
  const std::size_t floats = kUsualHostRows * slots.banks().front().shape.down.rows;
  host_inputs_.resize(floats);
  host_outputs_.resize(floats);
}

void WideExperts::begin_pass(std::span<std::uint8_t> scratch) {
  scratch_ = scratch;
  staging_bytes_ = 0;
  guesses_.clear();
}

void WideExperts::launch(const Experts& op, const HalfRows& input) {
  const Arena::Scope scope(queue_.scratch());
  const bool first_of_pass = staging_bytes_ == 0;
  if (first_of_pass) staging_bytes_ = ring_bytes(op);
  const Scratch scratch = take_scratch(op, input);
  if (queue_.measuring()) return;
  if (first_of_pass) stream_.begin(scratch_.last(staging_bytes_));

  request_counts(op, scratch);
  feed_forward(op.shared, scratch.input, {op.rows}, 0, scratch.shared);  // keeps the card busy while the host plans
  guess_until_counted(slots_.banks()[op.bank.index]);
  order_turns(op, op.host_is_busy && op.rows >= kLongRows ? 0 : MissShares::most_host_rows(op.rows * op.used));
  place_pairs(op, scratch);
  const auto feed_card = [&, begun = begin_on_card(op.bank, scratch)] { finish_on_card(op, scratch, begun); };
  card_end_ == turns_.size() ? feed_card() : compute_on_host(op, scratch, feed_card);
  queue_.launch(kSumWideExperts, {op.rows}, 0, {op, scratch.places, scratch.routed.out, scratch.shared.out});
}

// It is borrowed from the cache, so it holds only what a fast link brings during a layer's arithmetic.
std::size_t WideExperts::ring_bytes(const Experts& op) const {
  constexpr double kRowsThatHideACopy = 320;  // of one expert
  std::size_t all = 0, largest = 0;
  for (const ExpertBank& bank : slots_.banks()) {
    all += bank.experts * bank.shape.record_bytes();
    largest = std::max(largest, round_up(bank.shape.record_bytes(), kDeviceAlignment));
  }
  const double part = std::clamp(op.rows * op.used / (kRowsThatHideACopy * op.bank.experts), 0.125, 0.75);
  const auto bytes = static_cast<std::size_t>(part * static_cast<double>(all)) / slots_.banks().size();
  return std::max(round_up(bytes, kDeviceAlignment), 3 * largest);
}

WideExperts::Scratch WideExperts::take_scratch(const Experts& op, const HalfRows& input) {
  Arena& arena = queue_.scratch();
  const int pairs = op.rows * op.used, width = op.shared.gate.columns;
  return {.input = input,
          .shared = take_buffers(op.shared, op.rows),
          .routed = take_buffers(op.bank.shape, pairs),
          .counts = arena.take<std::int32_t>(op.bank.experts),
          .first_places = arena.take<std::int32_t>(op.bank.experts),
          .places = arena.take<std::int32_t>(pairs),
          .input_rows = arena.take<std::int32_t>(pairs),
          .runs = arena.take<RowRun>(op.bank.experts + pairs / kMatmulRows),
          .from_host = arena.take<float>(static_cast<std::size_t>(MissShares::most_host_rows(pairs)) * width)};
}

WideExperts::Buffers WideExperts::take_buffers(const FeedForward& net, int rows) {
  const auto take = [&](const Matrix& matrix) { return products_.take_half_rows(rows, matrix.rows); };
  return {take(net.gate), take(net.up), take(net.up), take(net.down)};
}

void WideExperts::feed_forward(const FeedForward& net, const HalfRows& input, const Products::Rows& rows, int first_row,
                               const Buffers& buffers) {
  using Part = MatmulArgs::Part;
  const auto own = [&](const HalfRows& all) { return all.from_row(first_row, net.gate.rows); };
  products_.matmul(input, rows, std::array{Part{net.gate, nullptr, buffers.gate}, Part{net.up, nullptr, buffers.up}});
  queue_.launch(kGateHidden, {ceil_div(rows.rows, kRowWarps)}, 0,
                {rows.rows, net.gate.rows, own(buffers.gate), own(buffers.up), own(buffers.hidden)});
  products_.matmul(buffers.hidden, {rows.rows, rows.runs}, std::array{Part{net.down, nullptr, buffers.out}});
}

void WideExperts::request_counts(const Experts& op, const Scratch& scratch) {
  Driver& driver = queue_.driver();
  const std::span counts = counts_.resize(op.bank.experts);
  const std::span routes = routes_.resize(static_cast<std::size_t>(op.rows) * op.used);
  driver.zero(scratch.counts, counts.size_bytes(), queue_.stream());
  queue_.launch(kCountPairs, {ceil_div(op.rows * op.used, kCountPairs.threads)}, 0,
                {op.routes, op.rows, op.used, scratch.counts, scratch.places});
  driver.copy(counts.data(), scratch.counts, counts.size_bytes(), queue_.stream());
  driver.copy(routes.data(), op.routes, routes.size_bytes(), queue_.stream());
  driver.record(ready_for_host_, queue_.stream());
}

void WideExperts::guess(const ExpertBank& bank, const std::function<bool()>& link_has_room) {
  if (std::exchange(guessed_bank_, bank.index) != bank.index && !guesses_.empty()) {
    stream_.release(guesses_.back().end);  // they were for a layer that did not come
    guesses_.clear();
  }
  const std::size_t earlier = guesses_.size();
  const std::vector<int> likeliest = forecast_.covers(bank.index) ? forecast_.experts() : host_.likeliest(bank.index);
  for (const int expert : likeliest) {
    if (slots_.slot(bank.index, expert) != nullptr) continue;
    if (bank.store != nullptr && !bank.store->at_hand(bank.index, expert)) continue;
    if (std::ranges::count(std::span(guesses_).first(earlier), expert, &Turn::expert) > 0) continue;
    Turn turn{expert};
    if (!link_has_room() || !send(bank, turn)) break;
    guesses_.push_back(turn);
  }
}

// The link would otherwise pause if it were done before the host, and until the next layer has been launched.
bool WideExperts::guess_for_next(const Experts& op) {
  const int next = op.bank.index + 1;
  if (!forecast_.covers(next) || slots_.banks()[next].store != nullptr) return false;
  const ExpertStream::Position start = stream_.sent();
  guess(slots_.banks()[next], [&] { return stream_.sent() - start < stream_.capacity() / 4; });
  return stream_.sent() > start;
}

// The card is still busy with the layer's other ops, and the link would be idle. Only a little is under way at any
// time, since the experts that turn out to be needed will queue behind it.
void WideExperts::guess_until_counted(const ExpertBank& bank) {
  turns_.clear();
  for (int expert = 0; expert < bank.experts; ++expert) {
    if (const std::uint8_t* record = slots_.slot(bank.index, expert)) turns_.push_back({expert, record});
  }
  cached_end_ = turns_.size();

  Driver& driver = queue_.driver();
  const std::size_t most_under_way = 2 * std::max(stream_.batch_bytes(), bank.shape.record_bytes());
  guess(bank, [&] {
    while (!driver.reached(ready_for_host_)) {
      if (stream_.sent() - stream_.landed() < most_under_way) return true;
    }
    return false;
  });
  turns_.insert(turns_.end(), guesses_.begin(), guesses_.end());
  guesses_.clear();
  sent_end_ = turns_.size();
  driver.synchronize(ready_for_host_);
  forecast_.collect();
}

void WideExperts::order_turns(const Experts& op, int most_host_rows) {
  std::array<bool, kMaxExperts> has_turn{};
  for (const Turn& turn : turns_) has_turn.at(turn.expert) = true;
  for (int expert = 0; expert < op.bank.experts; ++expert) {
    if (!has_turn.at(expert) && counts_[expert] > 0) turns_.push_back({expert});
  }
  const std::span unsent = std::span(turns_).subspan(sent_end_);
  const auto rows_of = [this](const Turn& turn) { return counts_[turn.expert]; };
  std::ranges::sort(unsent, std::greater(), rows_of);
  std::vector<int> rows(unsent.size());
  std::ranges::transform(unsent, rows.begin(), rows_of);

  const auto in_copies = [&](std::size_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(op.bank.shape.record_bytes());
  };
  card_end_ = turns_.size() - shares_.for_host({.rows = rows,
                                                .backlog = in_copies(stream_.sent() - stream_.landed()),
                                                .row_return = in_copies(sizeof(float) * op.shared.down.rows),
                                                .link_share = host_.link_share(),
                                                .most_host_rows = most_host_rows,
                                                .batch = batch_of(op)});
  if (const ExpertBank& bank = slots_.banks()[op.bank.index]; bank.store != nullptr) order_by_place(bank);
  std::ranges::sort(std::span(turns_).subspan(card_end_), {}, &Turn::expert);  // as the host takes them
}

// What waits for the disk goes last. The host takes none of that: the link is faster than any disk.
void WideExperts::order_by_place(const ExpertBank& bank) {
  const std::span unsent = std::span(turns_).subspan(sent_end_);
  std::array<ExpertStore::Place, kMaxExperts> places{};
  for (const Turn& turn : unsent) places.at(turn.expert) = bank.store->place(bank.index, turn.expert);
  const auto place_of = [&](const Turn& turn) { return places.at(turn.expert); };
  const auto is_not_kept = [](ExpertStore::Place place) { return place != ExpertStore::Place::kKept; };
  card_end_ =
      turns_.size() - std::ranges::partition(std::span(turns_).subspan(card_end_), is_not_kept, place_of).size();
  std::ranges::stable_sort(unsent.first(card_end_ - sent_end_), {}, place_of);
  std::vector<int> experts(unsent.size());
  std::ranges::transform(unsent, experts.begin(), &Turn::expert);
  bank.store->expect(bank.index, experts);
}

void WideExperts::place_pairs(const Experts& op, const Scratch& scratch) {
  first_places_.assign(op.bank.experts, 0);
  int pairs = card_pairs_ = 0;
  for (std::size_t i = 0; i < turns_.size(); ++i) {
    first_places_[turns_[i].expert] = pairs;
    pairs += counts_[turns_[i].expert];
    if (i < card_end_) card_pairs_ = pairs;
  }
  uploader_.upload<std::int32_t>(scratch.first_places, first_places_);
  queue_.launch(kPlacePairs, {ceil_div(pairs, kPlacePairs.threads)}, 0,
                {op.routes, op.rows, op.used, scratch.first_places, scratch.places, scratch.input_rows});

  const int host_pairs = pairs - card_pairs_, width = op.shared.gate.columns;
  if (host_pairs == 0) return;
  float* inputs = host_inputs_.resize(static_cast<std::size_t>(host_pairs) * width).data();
  queue_.launch(kCopyRows, {host_pairs}, 0, {host_pairs, width, 1, scratch.input_rows + card_pairs_, op.input, inputs});
  queue_.driver().record(ready_for_host_, queue_.stream());
}

bool WideExperts::send(const ExpertBank& bank, Turn& turn) {
  const ExpertBank& attached = slots_.banks()[bank.index];  // which may have another store
  turn.record = attached.store != nullptr ? stored_.send(attached, turn.expert)
                                          : stream_.send({bank.record(turn.expert), bank.shape.record_bytes()});
  turn.end = stream_.sent();
  return turn.record != nullptr;
}

void WideExperts::send_what_fits(const ExpertBank& bank) {
  while (sent_end_ < card_end_ && send(bank, turns_[sent_end_])) ++sent_end_;
}

std::size_t WideExperts::end_of_those_before(ExpertStream::Position end) const {
  const std::span sent = std::span(turns_).first(sent_end_);
  return std::ranges::upper_bound(sent, end, {}, &Turn::end) - sent.begin();
}

// The link refills a third of the ring while the card works on the rest.
std::size_t WideExperts::end_of_group(std::size_t first) const {
  return end_of_those_before(turns_[first].end + stream_.capacity() / 3);
}

std::size_t WideExperts::begin_on_card(const ExpertBank& bank, const Scratch& scratch) {
  std::size_t end = end_of_those_before(stream_.landed());
  send_what_fits(bank);
  if (sent_end_ < card_end_) end = std::min(end, end_of_group(cached_end_));
  compute_turns(bank, std::span(turns_).first(end), scratch);  // before any of their slots changes hands
  return end;
}

void WideExperts::finish_on_card(const Experts& op, const Scratch& scratch, std::size_t done) {
  const std::span turns = std::span(turns_).first(card_end_);
  host_.observe(op.bank.index, routes_.span(), op.used);
  std::vector<int> streamed;
  for (const Turn& turn : turns.subspan(cached_end_)) streamed.push_back(turn.expert);
  const std::vector<Placement> placements = host_.keep_streamed(op.bank.index, streamed);
  const auto finish_with = [&](std::span<const Turn> group) {
    if (group.empty()) return;
    keep(op.bank, group, placements);
    stream_.release(group.back().end);
    send_what_fits(op.bank);
  };
  finish_with(turns.subspan(cached_end_, done - cached_end_));

  while (done < turns.size()) {
    const std::span group = turns.subspan(done, end_of_group(done) - done);
    stream_.acquire(group.back().end);
    compute_turns(op.bank, group, scratch);
    finish_with(group);
    done += group.size();
  }
}

void WideExperts::compute_turns(const ExpertBank& bank, std::span<const Turn> turns, const Scratch& scratch) {
  std::vector<RowRun> runs;
  for (const Turn& turn : turns) {
    for (int row = 0; row < counts_[turn.expert]; row += kMatmulRows) {
      runs.push_back(
          {turn.record, first_places_[turn.expert] + row, std::min(counts_[turn.expert] - row, kMatmulRows)});
    }
  }
  if (runs.empty()) return;
  const int first = runs.front().first, pairs = runs.back().first + runs.back().count - first;
  uploader_.upload<RowRun>(scratch.runs, runs);
  feed_forward(bank.shape.as_offsets(), scratch.input, {pairs, {scratch.runs, runs.size()}, scratch.input_rows}, first,
               scratch.routed);
}

void WideExperts::keep(const ExpertBank& bank, std::span<const Turn> turns, std::span<const Placement> placements) {
  CopyRecordsArgs args{.pieces = static_cast<std::int32_t>(bank.shape.record_bytes() / CopyRecordsArgs::kPieceBytes)};
  const int blocks = ceil_div(args.pieces, kCopyRecords.threads);
  int count = 0;
  const auto copy = [&] { queue_.launch(kCopyRecords, {blocks, std::exchange(count, 0)}, 0, args); };
  for (const auto [expert, slot] : placements) {
    const auto turn = std::ranges::find(turns, expert, &Turn::expert);
    if (turn == turns.end()) continue;
    args.copies[count++] = {slot, turn->record};
    slots_.set(bank.index, expert, slot);
    if (count == std::ssize(args.copies)) copy();
  }
  copy();
}

void WideExperts::compute_on_host(const Experts& op, const Scratch& scratch, const std::function<void()>& chore) {
  const int width = op.shared.down.rows;
  const std::span outputs = host_outputs_.resize(host_inputs_.span().size());
  std::vector<Miss> misses;
  for (const Turn& turn : std::span(turns_).subspan(card_end_)) {
    for (int row = 0; row < counts_[turn.expert]; ++row) {
      misses.push_back({turn.expert, &host_inputs_[misses.size() * width], &outputs[misses.size() * width]});
    }
  }
  queue_.driver().synchronize(ready_for_host_);
  ExpertStream::Position own_end = 0;
  bool link_went_on = false;
  host_.compute_beside(op.bank, misses, [&] {
    chore();
    own_end = stream_.sent();
    link_went_on = guess_for_next(op);
  });
  shares_.learn(batch_of(op), stream_.landed() >= own_end, link_went_on);

  fetch_mapped(queue_, scratch.from_host, outputs.data(), outputs.size_bytes());
  products_.to_halves(scratch.from_host, static_cast<int>(misses.size()), width,
                      scratch.routed.out.from_row(card_pairs_, width));
}

}  // namespace varve::gpu
