#include "app/first_run.h"

#include <iostream>

#include "app/hub/pull.h"
#include "app/last_model.h"
#include "app/model_source.h"
#include "app/proposal.h"
#include "platform/terminal.h"
#include "text/utf8.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

/// The end of input is a no.
bool agrees(const Dialogue& dialogue, const std::string& question, bool by_default) {
  if (dialogue.yes) return true;
  if (dialogue.answers == nullptr) return by_default;
  for (std::string line;;) {
    dialogue.out << question << (by_default ? " [Y/n] " : " [y/N] ") << std::flush;
    if (!std::getline(*dialogue.answers, line)) break;
    const std::string answer = to_lower(trim(line));
    if (answer.empty()) return by_default;
    if (answer == "y" || answer == "yes" || answer == "ｙ" || answer == "是") return true;
    if (answer == "n" || answer == "no" || answer == "ｎ" || answer == "否") return false;
  }
  dialogue.out << '\n';
  return false;
}

std::string summary_of(const Machine& machine) {
  std::string text;
  for (const Card& card : machine.cards) {
    if (card.fault.empty()) text += message("{} ({}), ", card.name, byte_count(card.total_bytes));
  }
  return message("{}{} cores, and {} of RAM available", text.empty() ? "no usable graphics card, " : text,
                 machine.cores, byte_count(machine.available_ram_bytes));
}

void describe(const Proposal& proposal, const hub::Settings& settings, std::ostream& out) {
  const hub::CatalogueEntry& model = *proposal.model;
  const auto row = [&](std::string_view subject, const std::string& text) {
    out << message("  {:<8} {}\n", subject, text);
  };
  std::string size = byte_count(model.bytes) + (proposal.at_hand ? ", on this computer already" : "");
  for (const hub::Companion& companion : model.companions) {
    size += message("; {} {}", companion.role, byte_count(companion.file.size));
  }
  if (model.companions.empty() && !proposal.at_hand) size += ", and its image encoder if the publisher has one";
  out << (proposal.at_hand ? "The best model at hand is " : "The best model that fits is ") << model.name << ".\n";
  row("size", size);
  row("licence", model.licence);
  row("plan", proposal.fit.verdict);
  row("from", message("{}/{}", settings.endpoint, model.id.repository));
  row("into", hub::folder_of(settings, model.id).string());
}

fs::path small_model(const hub::Settings& settings, const Dialogue& dialogue) {
  const hub::CatalogueEntry& model = hub::catalogue().back();
  const std::string name = message("{} ({}, {})", model.name, byte_count(model.bytes), model.licence);
  if (!hub::seems_at_hand(settings, model) &&
      !agrees(dialogue, message("Download {}, a small model for trying Varve?", name), true)) {
    fail("there is no model to run; name a file of your own, or one that varve pull lists");
  }
  dialogue.out << "Using " << name << ", which is good only for trying Varve.\n";
  return hub::pull(settings, model);
}

bool is_small_model(const fs::path& model) {
  return model.generic_string().ends_with("/models/" + hub::catalogue().back().id.repository);
}

}  // namespace

fs::path first_model(const Machine& machine, const PlanOptions& options, const hub::Settings& settings,
                     const Dialogue& dialogue) {
  dialogue.out << "This computer has " << summary_of(machine) << ".\n";
  const Proposal proposal = propose_model(machine, options, settings);
  if (proposal.model == &hub::catalogue().back()) {
    dialogue.out << "No model that is fit for work would run well here; varve pull shows why.\n";
    return small_model(settings, dialogue);
  }

  describe(proposal, settings, dialogue.out);
  if (agrees(dialogue, proposal.at_hand ? "Use it, and download what it lacks?" : "Download it?", false)) {
    try {
      return hub::pull(settings, *proposal.model);
    } catch (const Error& error) {
      dialogue.out << "warning: " << proposal.model->name << " could not be fetched: " << error.what() << '\n';
    }
  } else if (dialogue.answers == nullptr) {
    dialogue.out << "There is no terminal to ask on. To get that model, run this again with --yes.\n";
  }
  return small_model(settings, dialogue);
}

fs::path locate_or_propose_model(const ModelOptions& options) {
  if (!options.name.empty()) return resolve_model(options.name);
  if (const std::optional<fs::path> last = last_model(options.state_dir); last && !is_small_model(*last)) return *last;
  return first_model(measure_machine(options.load), options.load, hub::settings_from_environment(),
                     {can_ask_user() ? &std::cin : nullptr, std::cerr, options.yes});
}

}  // namespace varve
