#include "engine/self_check/examiner.h"

#include <algorithm>
#include <cmath>

#include "base/relative_error.h"
#include "cpu/reference/reference_device.h"
#include "engine/self_check/trials.h"
#include "gpu/gpu_device.h"

namespace varve::self_check {
namespace {

constexpr std::size_t kMemoryBytes = std::size_t{16} << 20;

double missing_share(std::span<const std::uint32_t> actual, std::span<const std::uint32_t> expected) {
  const auto is_missing = [&](std::uint32_t choice) { return std::ranges::count(actual, choice) == 0; };
  return static_cast<double>(std::ranges::count_if(expected, is_missing)) / static_cast<double>(expected.size());
}

class Examiner final : ExpertHost {
 public:
  explicit Examiner(std::unique_ptr<gpu::Driver> driver)
      : card_(gpu::make_device(std::move(driver))), card_memory_(card_->reserve(kMemoryBytes)) {
    place_experts();
  }

  std::vector<Trial> trials() { return self_check::trials(banks_.banks(), card_->driver().info().reads_pinned); }

  Finding attempt(const Trial& trial) {
    SyntheticData host_data(reference_, host_memory_.bytes());
    const PreparedTrial expected = trial.prepare(reference_, host_data, trial.rows);
    expected.issue();
    const std::optional<std::uint64_t> key = trial.rows <= kNarrowRows ? std::optional(++keys_) : std::nullopt;
    Finding worst;
    for (int run = 0; run < trial.runs; ++run) {
      SyntheticData data(*card_, card_memory_);  // the same addresses each time, so that a recording is replayed
      const PreparedTrial actual = trial.prepare(*card_, data, trial.rows);
      card_->use_hot_parts(actual.hot_parts);
      const Pass pass{actual.issue, key};
      const std::size_t scratch_bytes = card_->scratch_bytes(pass);
      card_->run(pass, {data.arena().take<std::uint8_t>(scratch_bytes), scratch_bytes});
      for (std::size_t i = 0; i < expected.outputs.size(); ++i) {
        const Output& output = expected.outputs[i];
        const double error = output.choices ? worst_row(missing_share, actual.outputs[i].values, output)
                                            : worst_row(relative_error, actual.outputs[i].values, output);
        if (worst.output.empty() || error / output.limit > worst.error / worst.limit) {
          worst = {.output = output.name, .error = error, .limit = output.limit};
        }
        if (worst.error > worst.limit) return worst;
      }
    }
    return worst;
  }

 private:
  /// The card holds every other expert, and has given up the rest as a cache would. Of its misses it pulls one, if it
  /// can, and leaves the others to the host.
  void place_experts() {
    const std::span<const std::uint8_t> records = banks_.records();
    const bool pinned = card_->pin(records);
    copies_ = card_->reserve(records.size()).data();
    card_->upload(copies_, records.data(), records.size());
    card_->attach(banks_.banks(), *this);
    for (const ExpertBank& bank : banks_.banks()) {
      for (int expert = 0; expert < bank.experts; ++expert) card_->set_slot(bank.index, expert, slot_of(bank, expert));
    }
    card_->run({[] {}}, card_memory_);
    for (const ExpertBank& bank : banks_.banks()) {
      for (int expert = 1; expert < bank.experts; expert += 2) {
        card_->set_slot(bank.index, expert, nullptr);
        card_->zero(slot_of(bank, expert), bank.shape.record_bytes());
      }
      std::uint8_t* landing = slot_of(bank, 1);
      if (pinned) card_->offer_landings(bank.index, {&landing, 1}, {link_share()});
    }
  }

  std::uint8_t* slot_of(const ExpertBank& bank, int expert) const {
    return copies_ + (bank.record(expert) - banks_.records().data());
  }

  template <class Value>
  double worst_row(double (*error_of)(std::span<const Value>, std::span<const Value>), const void* on_card,
                   const Output& expected) {
    const std::size_t width = expected.width, bytes = expected.rows * width * sizeof(Value);
    std::vector<Value> got(expected.rows * width), wanted(got.size());
    card_->download(got.data(), on_card, bytes);
    reference_.download(wanted.data(), expected.values, bytes);
    double worst = 0;
    for (std::size_t first = 0; first < got.size(); first += width) {
      worst = std::max(worst, error_of(std::span(got).subspan(first, width), std::span(wanted).subspan(first, width)));
    }
    return worst;
  }

  void compute(const ExpertBank& bank, std::span<const Miss> misses) override {
    const int hidden = bank.shape.gate.rows;
    std::vector<float> gate(hidden), up(hidden), gated(hidden);
    for (const Miss& miss : misses) {
      const FeedForward expert = bank.shape.at(bank.record(miss.expert));
      reference_.project({1, miss.input, 2, {{expert.gate, gate.data()}, {expert.up, up.data()}}});
      reference_.swiglu({1, hidden, gate.data(), up.data(), gated.data()});
      reference_.project({1, gated.data(), 1, {{expert.down, miss.out}}});
    }
  }
  void observe(int /*bank*/, std::span<const Route> /*routes*/, int /*used*/) override {}
  float link_share() override { return 0.5F; }
  std::vector<Placement> keep_streamed(int bank, std::span<const int> experts) override {
    std::vector<Placement> placements;
    for (const int expert : experts) placements.push_back({expert, slot_of(banks_.banks()[bank], expert)});
    return placements;
  }

  cpu::ReferenceDevice reference_;
  Pages host_memory_{kMemoryBytes};
  SmallBanks banks_{reference_};  // outlives the card that pins it
  std::unique_ptr<gpu::GpuDevice> card_;
  std::span<std::uint8_t> card_memory_;
  std::uint8_t* copies_ = nullptr;
  std::uint64_t keys_ = 0;
};

}  // namespace

Examination examine(std::unique_ptr<gpu::Driver> driver) {
  Examiner examiner(std::move(driver));
  Examination examination;
  for (const Trial& trial : examiner.trials()) {
    const std::string name = message("{}, {} rows", trial.name, trial.rows);
    try {
      Finding& finding = examination.findings.emplace_back(examiner.attempt(trial));
      finding.trial = name;
      if (finding.error <= finding.limit) continue;
      examination.fault = std::isinf(finding.error)
                              ? message("{}: no valid result ({})", name, finding.output)
                              : message("{}: off by {:.2f}% ({})", name, 100 * finding.error, finding.output);
    } catch (const Error& error) {
      examination.fault = message("{}: {}", name, error.what());
    }
    break;
  }
  return examination;
}

}  // namespace varve::self_check
