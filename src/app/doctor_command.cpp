#include "app/doctor_command.h"

#include <algorithm>
#include <cstring>

#include "app/bench/peaks.h"
#include "app/doctor_advice.h"
#include "base/stopwatch.h"
#include "engine/devices.h"
#include "gpu/card_rates.h"
#include "platform/memory.h"
#include "platform/pages.h"

namespace varve {
namespace {

void print_row(std::string_view label, std::string_view text) { fmt::print("{:<12}{}\n", label, text); }

std::optional<double> measure_huge_pages() {
  const std::optional<std::uint64_t> before = bytes_in_huge_pages();
  const Pages memory(32 * kHugePageBytes);
  std::memset(memory.data(), 1, memory.size());
  const std::optional<std::uint64_t> after = bytes_in_huge_pages();
  if (!before || !after) return std::nullopt;
  return std::clamp((static_cast<double>(*after) - static_cast<double>(*before)) / static_cast<double>(memory.size()),
                    0.0, 1.0);
}

void print_host(const Machine& machine, std::optional<double> huge_page_share) {
  cpu::WorkerPool pool(machine.cores);
  print_row("CPU", message("{}: {} cores, {} of them performance cores; {}", machine.cpu, machine.cores,
                           machine.performance_cores, cpu::name_of(cpu::best_instruction_set())));
  print_row("RAM", message("{} available of {}; reads {:.1f} GB/s", byte_count(machine.available_ram_bytes),
                           byte_count(machine.ram_bytes), bench::host_read_rate(pool) / 1e9));
  if (huge_page_share) print_row("Huge pages", message("{:.0f}% of a trial", 100 * *huge_page_share));
}

void print_outcome(const self_check::Outcome& outcome, const gpu::CardInfo& info, double seconds) {
  print_row("Self-check", message("{}, in {:.1f} s", outcome.refusal.empty() ? "passed" : "FAILED", seconds));
  for (const self_check::Finding& finding : outcome.findings) {
    print_row("", message("{:<52} off by {:7.4f}% of {:.1f}% allowed", finding.trial, 100 * finding.error,
                          100 * finding.limit));
  }
  if (!outcome.refusal.empty()) return;
  for (std::size_t i = 0; i < self_check::kAbilities.size(); ++i) {
    const self_check::Ability& ability = self_check::kAbilities[i];
    if (!outcome.faults[i].empty()) continue;
    const char* use = outcome.slower[i] ? "not in use" : info.*ability.offered ? "in use" : "not offered";
    print_row("", message("{}: {}{}{}", ability.name, use, outcome.races[i].empty() ? "" : "; ", outcome.races[i]));
  }
  for (const std::string& warning : outcome.warnings()) print_row("", warning);
}

/// Fills in `card`, and returns what the opened driver says of it.
gpu::CardInfo measure_card(int index, const LoadOptions& options, Card& card) {
  constexpr std::size_t kPieceBytes = std::size_t{16} << 20, kMostPieces = 32;  // far more than any card's cache
  const std::unique_ptr<gpu::Driver> driver = gpu::open_driver(index, options.lib_dirs);
  card.free_bytes = driver->free_bytes();
  const std::size_t pieces = std::clamp<std::size_t>(card.free_bytes / 8 / kPieceBytes, 1, kMostPieces);
  const gpu::CardRates rates = gpu::measure_rates(*driver, pieces * kPieceBytes);
  card.link_bytes = static_cast<std::uint64_t>(rates.link);
  print_row("Memory", message("{} free of {}; reads {:.0f} GB/s", byte_count(card.free_bytes),
                              byte_count(card.total_bytes), rates.memory / 1e9));
  print_row("Arithmetic", message("{:.0f} TFLOP/s on halves", rates.arithmetic / 1e12));
  print_row("Link", message("{:.1f} GB/s", rates.link / 1e9));
  return driver->info();
}

Card examine_card(int index, const gpu::CardInfo& listed, const LoadOptions& options) {
  fmt::print("\n");
  print_row(message("gpu:{}", index), message("{} ({}, {} multiprocessors) at {}", listed.name, listed.architecture,
                                              listed.compute_units, listed.pci_address));
  Card card{listed.name, listed.total_bytes};
  try {
    const gpu::CardInfo info = measure_card(index, options, card);
    self_check::Outcome outcome;
    const double seconds = seconds_of([&] { outcome = check_card(index, options); });
    print_outcome(outcome, info, seconds);
    card.fault = outcome.refusal;
  } catch (const Error& error) {
    card.fault = error.what();
  }
  if (!card.fault.empty()) print_row("Unusable", card.fault);
  return card;
}

}  // namespace

int run_doctor(const DoctorOptions& options) {
  Machine machine = measure_host();
  const std::optional<double> huge_page_share = measure_huge_pages();
  print_host(machine, huge_page_share);

  const gpu::CardList list = gpu::list_cards(options.load.lib_dirs);
  for (const std::string& library : list.libraries) print_row("Loaded", library);
  if (list.cards.empty()) {
    print_row("No card", list.problem);
  } else {
    for (const std::string& card : list.skipped) print_row("Skipped", card);
  }
  for (int index = 0; index < std::ssize(list.cards); ++index) {
    machine.cards.push_back(examine_card(index, list.cards[index], options.load));
  }

  const std::vector<std::string> advice = advice_for(machine, huge_page_share);
  if (!advice.empty()) fmt::print("\n");
  for (const std::string& line : advice) print_row("Advice", line);
  const bool all_work = std::ranges::all_of(machine.cards, &std::string::empty, &Card::fault);
  return all_work && (!list.cards.empty() || list.skipped.empty()) ? 0 : 1;
}

}  // namespace varve
