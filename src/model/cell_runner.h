#pragma once

#include <map>
#include <optional>
#include <span>

#include "base/log.h"
#include "model/host_rows.h"
#include "model/sequence.h"
#include "model/shortlist.h"
#include "model/weights.h"
#include "tiers/residence.h"

namespace varve {

/// Consecutive cells of one sequence. Pointers are addresses on the device.
struct CellRun {
  enum class Kind {
    kSilent,       // they only enter the cache, which takes no experts
    kGuessing,     // the last also gives a guess
    kProvisional,  // one cell that gives a guess, and follows the last that did in place of the trunk
  };

  Kind kind;
  int start;
  std::span<const TokenId> tokens;  // each is the one after its cell's position
  std::span<const Position> positions;
  const float* residuals;  // the trunk's, unless provisional
  const std::uint8_t* state_in;
  std::uint8_t* state_out;
  std::span<const SharedBlock> pages;
  int shortlist = Shortlist::kWhole;
};

/// The draft layer's weights on a device, and passes over them.
class CellRunner {
 public:
  /// Loads the layer from `draft_file`, into a residence that is not open yet. It shares the embedding of `trunk_file`,
  /// and the trunk's `head`.
  CellRunner(const ModelFile& trunk_file, const ModelFile& draft_file, const DraftSizes& sizes, const HeadWeights& head,
             Residence& residence, cpu::WorkerPool& pool, const Progress& progress);

  std::size_t state_bytes() const { return weights_.state_bytes; }
  std::size_t page_bytes() const { return weights_.page_bytes; }

  /// A pass takes a run of one kind from each of some sequences. Unless they are silent, it is narrow.
  std::size_t workspace_bytes(std::span<const CellRun> runs);
  void run(std::span<const CellRun> runs, std::span<std::uint8_t> workspace,
           const std::function<void()>& meanwhile = {});
  /// One for each run of the last pass, which was not silent. They last until the next pass on the device.
  const TokenChoice* guesses() const { return guesses_; }
  /// Of the first, if its list was whole.
  std::span<const float> read_logits() { return residence_.receive(logits_, config_.vocabulary); }

 private:
  struct CellShape {
    CellRun::Kind kind;
    PassShape pass;
    int shortlist;

    auto operator<=>(const CellShape&) const = default;
  };

  CellShape shape_of(std::span<const CellRun> runs) const;
  PassNeeds needs_of(const CellShape& shape);
  void send_inputs(std::span<const CellRun> runs, const PassShape& shape, std::size_t input_bytes,
                   const PassInputs& on_device);
  void issue(const CellShape& shape, const CellValues& values);

  const ModelConfig& config_;
  Residence& residence_;
  Device& device_;
  HeadWeights trunk_head_;
  StageWeights weights_;
  std::map<CellShape, PassNeeds> narrow_needs_;
  HostRows rows_;
  TokenChoice* guesses_;  // mapped
  const float* logits_ = nullptr;
};

}  // namespace varve
