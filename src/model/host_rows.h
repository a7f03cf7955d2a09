#pragma once

#include <memory>
#include <span>
#include <vector>

#include "format/model_file.h"
#include "model/cursor.h"
#include "tiers/ngram_rows.h"

namespace varve {

/// The rows of a batch as the host knows them, and what it works out for each: angles, embedding and n-gram rows.
/// Copies share the n-gram table.
class HostRows {
 public:
  HostRows(const ModelFile& file, const ModelConfig& config, cpu::WorkerPool& pool);

  void clear();
  /// Appends a run that starts at `cursor`.
  void add(const TokenRun& run, Cursor cursor);
  int size() const { return static_cast<int>(tokens_.size()); }
  std::span<const Position> positions() const { return positions_; }

  /// Moves `cursor` past some of the rows.
  void advance(Cursor& cursor, int first, int rows) const;

  void write_rotary(int first, int rows, float* out) const;
  void write_embeddings(float* out) const;
  /// A wide pass that is under way may want the workers too, so this takes its turn at them.
  void write_ngrams(float* out);

  /// Says that a narrow run of the next batch may start at `cursor`, with these tokens.
  void expect(const Cursor& cursor, std::span<const TokenId> tokens);
  /// Has the batch's n-gram rows read in the background, before any others.
  void read_ahead();
  /// And after those, the rows of what is to follow its runs.
  void read_upcoming();
  /// Brings the embeddings into memory now, so that the first prompts do not wait for them a page at a time.
  void page_in_embeddings() const;

 private:
  struct RotaryPair {
    int axis;
    double frequency;
  };

  struct Run {
    std::size_t first_row;
    std::size_t rows;
    Cursor start;
    std::span<const TokenId> upcoming;
  };

  std::span<const TokenId> tokens_of(const Run& run) const {
    return std::span(tokens_).subspan(run.first_row, run.rows);
  }
  template <class Body>
  void for_each_row(int rows, const Body& body) const;

  const ModelConfig& config_;
  cpu::WorkerPool& pool_;
  const Tensor& embedding_;
  std::shared_ptr<NgramRows> ngrams_;
  std::vector<RotaryPair> pairs_;

  std::vector<Run> runs_;
  Tokens tokens_;  // as they are hashed
  std::vector<Position> positions_;
  std::vector<const float*> own_embeddings_;  // null for the token's
};

}  // namespace varve
