#include "model/host_rows.h"

#include <algorithm>
#include <cmath>

#include "cpu/worker_pool.h"
#include "model/table_rows.h"
#include "model/weights.h"

namespace varve {

HostRows::HostRows(const ModelFile& file, const ModelConfig& config, cpu::WorkerPool& pool)
    : config_(config), pool_(pool), embedding_(file.tensor(kEmbeddingTensor)) {
  if (config.ngram) ngrams_ = std::make_shared<NgramRows>(config.ngram->hash, file.tensor(kNgramTensor), pool);

  const RotaryConfig& rotary = config.rotary;
  for (int pair = 0; pair < rotary.dims / 2; ++pair) {
    const int axis = pair % 3;  // the axes take turns while their sections last; time has the rest
    pairs_.push_back({pair < 3 * rotary.sections[axis] ? axis : 0, rotary.frequency(pair)});
  }
}

void HostRows::clear() {
  runs_.clear();
  tokens_.clear();
  positions_.clear();
  own_embeddings_.clear();
}

void HostRows::add(const TokenRun& run, Cursor cursor) {
  require(!run.tokens.empty(), "a run has tokens");
  require(run.positions.empty() || run.positions.size() == run.tokens.size(), "every token has a position, or none");
  const std::size_t first = tokens_.size();
  runs_.push_back({first, run.tokens.size(), cursor, run.upcoming});
  for (std::size_t row = 0; row < run.tokens.size(); ++row) {
    const TokenId token = run.tokens[row];
    require(token >= 0 && token < config_.vocabulary, "tokens are in the vocabulary");
    const int next = cursor.next_position;
    tokens_.push_back(token);
    positions_.push_back(run.positions.empty() ? Position{next, next, next} : run.positions[row]);
    cursor.advance(token, positions_.back());
  }

  own_embeddings_.resize(tokens_.size());
  for (const OwnEmbeddings& own : run.embeddings) {
    const std::size_t rows = own.values.size() / config_.width;
    require(own.first_row >= 0 && own.first_row + rows <= run.tokens.size(), "embeddings are for rows of their run");
    for (std::size_t row = 0; row < rows; ++row) {
      own_embeddings_[first + own.first_row + row] = &own.values[row * config_.width];
      if (config_.ngram) tokens_[first + own.first_row + row] = config_.ngram->image_token;
    }
  }
}

void HostRows::advance(Cursor& cursor, int first, int rows) const {
  for (int row = first; row < first + rows; ++row) cursor.advance(tokens_[row], positions_[row]);
}

/// Waking the workers would cost a narrow pass more than they save.
template <class Body>
void HostRows::for_each_row(int rows, const Body& body) const {
  if (rows > kNarrowRows) {
    pool_.for_each(rows, body);
  } else {
    for (int row = 0; row < rows; ++row) body(row);
  }
}

void HostRows::write_rotary(int first, int rows, float* out) const {
  const double amplitude = config_.rotary.amplitude();
  for_each_row(rows, [&](int row) {
    float* cosine = out + static_cast<std::size_t>(row) * config_.rotary.dims;
    float* sine = cosine + pairs_.size();
    for (const RotaryPair& pair : pairs_) {
      const double angle = positions_[first + row][pair.axis] * pair.frequency;
      *cosine++ = static_cast<float>(amplitude * std::cos(angle));
      *sine++ = static_cast<float>(amplitude * std::sin(angle));
    }
  });
}

void HostRows::write_embeddings(float* out) const {
  const std::size_t width = config_.width;
  for_each_row(size(), [&](int row) {
    const std::span<float> values(out + row * width, width);
    if (own_embeddings_[row] != nullptr) {
      std::copy_n(own_embeddings_[row], width, values.begin());
    } else {
      look_up_row(embedding_, tokens_[row], values);
    }
  });
}

void HostRows::write_ngrams(float* out) {
  const auto turn = pool_.take_turn();
  NgramRows& ngrams = *ngrams_;
  const std::size_t width = ngrams.width();
  for (const Run& run : runs_) {
    ngrams.read(run.start.recent, tokens_of(run), {out + run.first_row * width, run.rows * width});
  }
}

void HostRows::expect(const Cursor& cursor, std::span<const TokenId> tokens) {
  if (ngrams_) ngrams_->fetch(cursor.recent, tokens);
}

void HostRows::read_ahead() {
  if (!ngrams_) return;
  ngrams_->cancel_reading_ahead();
  for (const Run& run : runs_) ngrams_->read_ahead(run.start.recent, tokens_of(run));
}

void HostRows::read_upcoming() {
  for (const Run& run : runs_) ngrams_->read_ahead(tokens_of(run), run.upcoming);
}

void HostRows::page_in_embeddings() const { page_in(embedding_, pool_); }

}  // namespace varve
