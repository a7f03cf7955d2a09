#pragma once

#include <array>
#include <vector>

#include "app/bench/peaks.h"
#include "engine/executor.h"
#include "ops/profile.h"

namespace varve::bench {

/// Passes calls on to an executor, and times drafting, the trunk's pass and rewinding apart.
class RoundPhases final : public Executor {
 public:
  explicit RoundPhases(Executor& executor) : executor_(executor) {}

  /// Forgets the calls so far. If the device adds to `profile`, each phase takes its own stages out of that.
  void restart(Profile* profile);
  /// What a round took on average, of `seconds` in all.
  void print_times(double seconds, int rounds) const;
  void print_stages(const Peaks& peaks, int rounds) const;

  Limits limits() const override { return executor_.limits(); }
  std::unique_ptr<Snapshot> save(const Reader& reader) override { return executor_.save(reader); }
  std::unique_ptr<Reader> open(const Snapshot* from) override { return executor_.open(from); }
  Parked park(std::size_t most_bytes) override { return executor_.park(most_bytes); }
  std::string encode(const Snapshot& snapshot, int part) override { return executor_.encode(snapshot, part); }
  std::vector<std::unique_ptr<Snapshot>> take_marks(Reader& reader) override { return executor_.take_marks(reader); }
  std::unique_ptr<Snapshot> decode(int length, std::string_view last) override {
    return executor_.decode(length, last);
  }
  void decode_part(Snapshot& snapshot, int part, std::string_view bytes) override {
    executor_.decode_part(snapshot, part, bytes);
  }
  void draft(std::span<const DraftStart> starts, const GuessSink& sink) override;
  std::span<const TokenChoice> forward(std::span<const Run> batch) override;
  void rewind(std::span<const KeptRun> runs) override;

 private:
  struct Phase {
    const char* name;
    Profile profile;
    std::vector<double> host_seconds;  // of each call: those that no stage has
  };
  enum { kDrafting, kPass, kRewind };

  template <class Call>
  void time(Phase& phase, const Call& call);

  Executor& executor_;
  Profile* profile_ = nullptr;
  std::array<Phase, 3> phases_{{{"drafting"}, {"the pass"}, {"rewinding"}}};
};

}  // namespace varve::bench
