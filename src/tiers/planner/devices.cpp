// Which devices run the model, and which layers each takes.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "tiers/planner/cpu_layers.h"
#include "tiers/planner/layouts.h"

namespace varve {
namespace {

void check_lists(const PlanOptions& options, int layers) {
  const std::size_t named = options.device.cards.size();
  if (options.vram_gib.size() > 1 && options.vram_gib.size() != named) {
    fail("--vram-gib has {0} numbers, so --device must name {0} cards. A fraction takes a point, as in 11.5",
         options.vram_gib.size());
  }
  if (std::cmp_greater(named, layers)) fail("--device names {} cards, but the model has {} layers", named, layers);
  if (options.split.empty()) return;
  if (options.split.size() != named) {
    fail("--split takes a number of layers for each card that --device names, as in --device gpu:0,gpu:1 --split {},{}",
         layers / 2, layers - layers / 2);
  }
  const std::int64_t sum = std::accumulate(options.split.begin(), options.split.end(), std::int64_t{0});
  if (sum != layers) fail("--split adds up to {} layers, but the model has {}", sum, layers);
}

std::optional<double> vram_limit(const PlanOptions& options, std::size_t seat) {
  if (options.vram_gib.empty()) return std::nullopt;
  return options.vram_gib[std::min(seat, options.vram_gib.size() - 1)];
}

/// Seats on one card divide its memory, in proportion to what they ask for if that is too much.
std::vector<Seat> named_seats(const Machine& machine, const PlanOptions& options) {
  const std::vector<int>& named = options.device.cards;
  const int cards = static_cast<int>(machine.cards.size());
  const auto wanted_by = [&](std::size_t seat) {
    return static_cast<double>(capped(machine.cards[named[seat]].free_bytes, vram_limit(options, seat)));
  };
  std::vector<Seat> seats;
  for (const int index : named) {
    if (cards == 0) fail("there is no gpu:{}: {}. Try --device cpu", index, machine.no_card_reason);
    if (index >= cards) fail("there is no gpu:{}: the last card is gpu:{}", index, cards - 1);
    const Card& card = machine.cards[index];
    if (!card.fault.empty()) fail("cannot use gpu:{}: {}", index, card.fault);
    double wanted = 0;
    for (std::size_t seat = 0; seat < named.size(); ++seat) wanted += named[seat] == index ? wanted_by(seat) : 0;
    const auto free = static_cast<double>(card.free_bytes);
    const std::optional<double> gib =
        wanted > free ? std::ldexp(free * wanted_by(seats.size()) / wanted, -30) : vram_limit(options, seats.size());
    seats.push_back({index, vram_budget(card, gib), options.split.empty() ? 0 : options.split[seats.size()]});
  }
  return seats;
}

Layout assess_alone(const Planning& planning, const Seat& seat) {
  return assess(planning, {{seat.card, seat.budget, planning.model.layer_count()}});
}

/// `seats` are the roomiest first, which wins a tie. If none fits, it is the first's.
Layout fastest_alone(const Planning& planning, const std::vector<Seat>& seats) {
  Layout best = assess_alone(planning, seats.front());
  for (const Seat& seat : std::span(seats).subspan(1)) {
    Layout layout = assess_alone(planning, seat);
    if (layout.fits() && (!best.fits() || layout.faster_than(best))) best = std::move(layout);
  }
  return best;
}

std::vector<Seat> roomiest_first(std::vector<Seat> seats) {
  std::ranges::stable_sort(seats, std::greater(), &Seat::budget);
  return seats;
}

std::string comparison(const Layout& layout, const Layout& alone) {
  return message("predicted speeds against gpu:{} alone: {:.2f} in decoding, {:.2f} for a prompt of 4K, {:.2f} for 32K",
                 alone.seats.front().card, alone.window / layout.window, alone.short_prompt / layout.short_prompt,
                 alone.long_prompt / layout.long_prompt);
}

/// Adds the stages and says so.
void take(Planning& planning, const Layout& layout, std::string why_these, std::string why_this_split = "") {
  add_cpu_layers(planning, layout);
  std::string names, split;
  if (planning.placed_layers() > 0) {
    names = planning.machine.cpu;
    split = message("{} on cpu", planning.placed_layers());
  }
  add_stages(planning, layout.seats);
  for (const Seat& seat : layout.seats) {
    names += (names.empty() ? "" : " + ") + planning.machine.cards[seat.card].name;
    split += message("{}{} on gpu:{}", split.empty() ? "" : ", then ", seat.layers, seat.card);
  }
  planning.note("device", planning.plan.devices() + ", " + names, std::move(why_these));
  if (planning.plan.stages.size() > 1) planning.note("layers", split, std::move(why_this_split));
}

void take_with_cpu(Planning& planning, const Layout& layout, const Layout& on_cards) {
  take(planning, layout,
       on_cards.fits() ? message("with all layers in VRAM, there would be room for only {} tokens", on_cards.context)
                       : "the model is too large for the VRAM",
       message("the CPU takes as few as leave room for a context of {} tokens", layout.context));
}

void take_cpu(Planning& planning, std::string reason) {
  const Bytes budget = left_of(ram_budget(planning.machine, planning.options), planning.model.whole().expert_bytes);
  planning.add_stage(std::nullopt, planning.model.layer_count(), budget);
  planning.note("device", "cpu, " + planning.machine.cpu, std::move(reason));
}

void take_named_cards(Planning& planning) {
  const std::vector<int>& named = planning.options.device.cards;
  const std::vector<Seat> seats = named_seats(planning.machine, planning.options);
  const Layout alone = fastest_alone(planning, roomiest_first(seats));
  const bool given = !planning.options.split.empty();
  const Layout layout = given ? assess(planning, seats) : best_split(planning, seats, alone);
  if (const auto rest = with_layers_on_cpu(planning, seats, true, layout))
    return take_with_cpu(planning, *rest, layout);
  if (!layout.fits()) fail("cannot use gpu:{}: {}", *layout.short_card, layout.shortage);

  // The prediction takes each seat for a card and a link of its own.
  const bool compared = alone.fits() && std::set(named.begin(), named.end()).size() == named.size();
  const std::string reason = given ? "as asked" : "the best split";
  take(planning, layout, "as asked", compared ? reason + "; " + comparison(layout, alone) : reason);
  if (compared && (layout.window > alone.window || layout.short_prompt > alone.short_prompt)) {
    planning.plan.warnings.push_back(
        message("gpu:{} alone is predicted to be faster at decoding or at short prompts", alone.seats.front().card));
  }
}

/// What a split must match: `fastest`, with the best times of any card alone.
Layout bar_for(const Planning& planning, Layout fastest, const std::vector<Seat>& seats) {
  for (const Seat& seat : seats) {
    const Layout alone = assess_alone(planning, seat);
    if (!alone.fits()) continue;
    fastest.window = std::min(fastest.window, alone.window);
    fastest.short_prompt = std::min(fastest.short_prompt, alone.short_prompt);
  }
  return fastest;
}

/// Tries each further card, before and after those that it has. Until the model fits, any card is a gain.
Layout widened(const Planning& planning, const Layout& alone, const std::vector<Seat>& seats) {
  const Layout bar = bar_for(planning, alone, seats);
  Layout best = alone;
  for (const Seat& seat : seats) {
    if (seat.card == alone.seats.front().card || std::ssize(best.seats) == planning.model.layer_count()) continue;
    std::vector<Seat> behind = best.seats, ahead = best.seats;
    behind.push_back(seat);
    ahead.insert(ahead.begin(), seat);
    if (seat.card < best.seats.front().card) std::swap(behind, ahead);  // a tie goes to the order of their numbers
    Layout wider = best_split(planning, behind, bar);
    if (Layout other = best_split(planning, ahead, bar); is_better(other, wider, bar)) wider = std::move(other);
    if (bar.fits() && !wider.matches(bar)) continue;
    if (!best.fits() || is_better(wider, best, bar)) best = std::move(wider);
  }
  return best;
}

void take_best_cards(Planning& planning) {
  const std::vector<Card>& cards = planning.machine.cards;
  if (cards.empty()) return take_cpu(planning, "no card: " + planning.machine.no_card_reason);
  const auto seat_on = [&](int card) { return Seat{card, vram_budget(cards[card], vram_limit(planning.options, 0))}; };
  std::vector<Seat> seats;
  for (int card = 0; card < std::ssize(cards); ++card) {
    if (cards[card].fault.empty()) seats.push_back(seat_on(card));
  }
  if (!seats.empty()) {
    seats = roomiest_first(seats);
    const Layout alone = fastest_alone(planning, seats), layout = widened(planning, alone, seats);
    if (const auto rest = with_layers_on_cpu(planning, seats, false, layout))
      return take_with_cpu(planning, *rest, layout);
    if (layout.fits() && layout.seats.size() > 1) {
      return take(planning, layout,
                  alone.fits() ? "the best of the sets and orders tried" : "no card can hold it alone",
                  alone.fits() ? comparison(layout, alone) : "the best split");
    }
    if (layout.fits()) {
      return take(planning, layout,
                  cards.size() == 1   ? "the only card"
                  : seats.size() == 1 ? "the only usable card"
                                      : "predicted to be the fastest, and to gain nothing from another without a loss");
    }
  }
  for (int card = 0; card < std::ssize(cards); ++card) {
    const std::string& fault = cards[card].fault;
    planning.plan.warnings.push_back(message("not using gpu:{}, so the model will be slow: {}", card,
                                             fault.empty() ? assess_alone(planning, seat_on(card)).shortage : fault));
  }
  take_cpu(planning, "no card can run this model");
}

}  // namespace

void choose_devices(Planning& planning) {
  check_lists(planning.options, planning.model.layer_count());
  switch (planning.options.device.kind) {
    case DeviceChoice::Kind::kAuto:
      return take_best_cards(planning);
    case DeviceChoice::Kind::kCpu:
      return take_cpu(planning, "as asked");
    case DeviceChoice::Kind::kGpu:
      return take_named_cards(planning);
  }
}

}  // namespace varve
