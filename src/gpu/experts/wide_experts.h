#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "gpu/experts/expert_stream.h"
#include "gpu/experts/miss_shares.h"
#include "gpu/experts/route_forecast.h"
#include "gpu/experts/slot_table.h"
#include "gpu/experts/stored_sends.h"
#include "gpu/launch/products.h"
#include "gpu/mapped_buffer.h"
#include "gpu/uploader.h"
#include "ops/accelerator.h"

namespace varve::gpu {

/// The experts of wide batches. A pair is a row and one of its routes; pairs are sorted by expert, and the experts by
/// when they can be computed: the cached ones, those that cross the link, and last those left to the host.
class WideExperts {
 public:
  WideExperts(Products& products, Uploader& uploader, SlotTable& slots, ExpertHost& host);

  /// The ring for streamed experts outlives an op, so it is the end of the pass's scratch memory.
  void begin_pass(std::span<std::uint8_t> scratch);
  /// How much of it the ops since begin_pass have needed for that.
  std::size_t staging_bytes() const { return staging_bytes_; }
  /// `input` is the op's, as halves.
  void launch(const Experts& op, const HalfRows& input);
  RouteForecast& forecast() { return forecast_; }
  void end_pass() {
    stream_.finish();
    stored_.finish();
  }

 private:
  /// The values of a feed-forward network, for some number of rows.
  struct Buffers {
    HalfRows gate;
    HalfRows up;
    HalfRows hidden;
    HalfRows out;
  };

  /// An op's part of the card's scratch memory.
  struct Scratch {
    HalfRows input;
    Buffers shared;
    Buffers routed;
    std::int32_t* counts;        // of each expert's pairs
    std::int32_t* first_places;  // of each expert's pairs
    std::int32_t* places;        // of each pair
    std::int32_t* input_rows;    // at each place
    RowRun* runs;
    float* from_host;
  };

  struct Turn {
    int expert;
    const std::uint8_t* record = nullptr;  // on the card, once it is cached or sent
    ExpertStream::Position end = 0;        // in the stream
  };

  std::size_t ring_bytes(const Experts& op) const;
  Scratch take_scratch(const Experts& op, const HalfRows& input);
  Buffers take_buffers(const FeedForward& net, int rows);
  void feed_forward(const FeedForward& net, const HalfRows& input, const Products::Rows& rows, int first_row,
                    const Buffers& buffers);

  void request_counts(const Experts& op, const Scratch& scratch);
  void guess(const ExpertBank& bank, const std::function<bool()>& link_has_room);
  /// Whether it sent any.
  bool guess_for_next(const Experts& op);
  void guess_until_counted(const ExpertBank& bank);
  void order_turns(const Experts& op, int most_host_rows);
  void order_by_place(const ExpertBank& bank);
  void place_pairs(const Experts& op, const Scratch& scratch);
  bool send(const ExpertBank& bank, Turn& turn);
  void send_what_fits(const ExpertBank& bank);
  std::size_t end_of_those_before(ExpertStream::Position end) const;
  std::size_t end_of_group(std::size_t first) const;
  /// Launches what needs no waiting, and returns how many turns that is.
  std::size_t begin_on_card(const ExpertBank& bank, const Scratch& scratch);
  void finish_on_card(const Experts& op, const Scratch& scratch, std::size_t done);
  void compute_turns(const ExpertBank& bank, std::span<const Turn> turns, const Scratch& scratch);
  void keep(const ExpertBank& bank, std::span<const Turn> turns, std::span<const Placement> placements);
  void compute_on_host(const Experts& op, const Scratch& scratch, const std::function<void()>& chore);

  Products& products_;
  Queue& queue_;
  Uploader& uploader_;
  SlotTable& slots_;
  ExpertHost& host_;
  ExpertStream stream_;
  StoredSends stored_{stream_};
  MissShares shares_;
  RouteForecast forecast_{products_};
  std::span<std::uint8_t> scratch_;
  std::size_t staging_bytes_ = 0;

  Event ready_for_host_;
  MappedBuffer<std::int32_t> counts_;
  MappedBuffer<Route> routes_;
  MappedBuffer<float> host_inputs_;
  MappedBuffer<float> host_outputs_;

  // One op's plan. The turns before each of these ends are cached, have been sent, and are the card's.
  std::vector<Turn> turns_;
  std::size_t cached_end_ = 0;
  std::size_t sent_end_ = 0;
  std::size_t card_end_ = 0;
  std::vector<std::int32_t> first_places_;  // by expert
  int card_pairs_ = 0;

  std::vector<Turn> guesses_;  // sent before their op has counted its pairs
  int guessed_bank_ = 0;
};

}  // namespace varve::gpu
