#include "app/config/strata_file.h"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <utility>

#include "app/config/reading.h"
#include "app/config/spelling.h"
#include "base/error.h"
#include "text/numbers.h"

namespace varve::config {
namespace {

using enum Fate;

/// Settings that Varve has nothing for. A name that ends in * stands for all that start so. The first row to fit
/// counts.
struct Row {
  Fate fate;
  std::string_view names;
  std::string_view as_varve = "";  // the value, in JSON, at which one asks for what Varve does anyway
  std::string_view note = "";
};

constexpr Row kRows[] = {
    {kNeedless,
     "exe tokenizer --pack hip_ordinal arch gpus_asked ui_budget_work_gib engine_ready_s --stats "
     "expert_profile_save expert_profile_save_every codex_compaction_cache before_load_* "
     "vram_elastic vram_segment_mib --vision"},
    {kUnsupported, "replicas", "1"},
    {kUnsupported, "fit_max_tokens tool_call_recovery", "true"},
    {kUnsupported, "anthropic_thinking", R"("on_request")"},
    {kUnsupported, "effort_position", R"("start")"},
    {kUnsupported, "undeclared_tool_calls", R"("call")"},
    {kUnsupported, "repeat_stop_tokens", "0"},
    {kUnsupported, "engine_silence_s", "300", "Varve ends when a card has not answered for 300 s"},
    {kUnsupported,
     "open_browser prevent_sleep api_monitor answer_room reasoning_loop_recovery reasoning_close_retry "
     "tool_markup_retry env_to_user codex_thread_titles return_progress",
     "false"},
    {kUnsupported,
     "replica_* sampling.* --embd-gguf --rope-* --yarn-* --control-vector* --cvec-* "
     "--dump-routing --peer-device --expert-cache-device* --remote-expert-opt env.STRATA_ROUTE_PRIOR "
     "env.STRATA_WATCHDOG_S env.STRATA_ENGINE_STALL_S"},

    {kPlanned, "gpu_order", R"("as_given")", "cards take layers in the order written"},
    {kPlanned, "split_skip_if_fits", "false"},
    {kPlanned,
     "pool_cores --kv-resident --kv-grow --no-kv-grow --expert-cache* --adapt-* --pcie-* --pool-* --host-core "
     "--aux-cpus --mmap-experts --resident-experts --ple-* --prefill --short-read --spec --spec-* "
     "--suffix-draft --mtp-* --lookup-* --prompt-cache* --conversation-cache-* --batch-* --pipeline-windows "
     "--draft-* --dflash-* --trim-stage-weights env.STRATA_*"},
    {kUnsupported, "env.*", "", "set it before starting Varve"},
};

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

const Row* row_for(const std::string& name) {
  const auto fits = [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  };
  const Row* row =
      std::ranges::find_if(kRows, [&](const Row& r) { return std::ranges::any_of(words_of(r.names), fits); });
  return row != std::end(kRows) ? row : nullptr;
}

template <class Number>
Number number_in(const std::string& text, const std::string& name, const char* kind) {
  if (const std::optional<Number> number = number_within<Number>(text)) return *number;
  fail("{} must be {}, not \"{:.40}\"", name, kind, text);
}

}  // namespace

bool Entry::is_blank() const { return value.is_string() ? text().empty() : value.empty(); }

std::string Entry::text() const {
  if (name.starts_with("--") && value == true) fail("{} needs a value", name);
  return text_of(value, name);
}

double Entry::number() const { return number_in<double>(text(), name, "a number"); }

std::vector<int> Entry::integers() const {
  std::string all = joined(texts_of(value, name), " ");
  std::ranges::replace(all, ',', ' ');
  std::vector<int> integers;
  for (const std::string& word : words_of(all)) integers.push_back(number_in<int>(word, name, "whole numbers"));
  return integers;
}

StrataFile::StrataFile(const Json& file, Report& report) : report_(report) {
  for (const auto& [key, value] : file.items()) {
    if (value.is_null()) continue;
    if (key == "args") {
      add_flags(value);
    } else if (key == "env" || key == "sampling") {
      if (!value.is_object()) fail("{} must be an object, not {}", key, value.type_name());
      for (const auto& [name, member] : value.items()) add(key + "." + name, member);
    } else {
      add(key, value);
    }
  }
}

void StrataFile::add(std::string name, Json value) {
  if (value.is_null()) return;
  if (std::erase_if(entries_, [&](const Entry& entry) { return entry.name == name; }) > 0) report_.add(kRepeated, name);
  entries_.push_back({std::move(name), std::move(value)});
}

void StrataFile::add_flags(const Json& args) {
  if (!args.is_array()) fail("args must be a list of strings, not {}", args.type_name());
  const std::vector<std::string> words = texts_of(args, "args");
  for (auto word = words.begin(); word != words.end();) {
    if (!word->starts_with("--")) fail("args must start with a flag, such as --native");
    const std::size_t cut = word->find_first_of("= ");
    const auto next = std::find_if(word + 1, words.end(), [](const std::string& w) { return w.starts_with("--"); });
    std::vector<std::string> values(word + 1, next);
    if (cut != std::string::npos) values.insert(values.begin(), word->substr(cut + 1));
    add(word->substr(0, cut), values.empty() ? Json(true) : values.size() == 1 ? Json(values[0]) : Json(values));
    word = next;
  }
}

std::optional<Entry> StrataFile::take(std::initializer_list<std::string_view> names) {
  std::optional<Entry> first;
  for (const std::string_view name : names) {
    asked_for_.emplace_back(name);
    const auto found = std::ranges::find(entries_, name, &Entry::name);
    if (found == entries_.end()) continue;
    if (first) {
      report_.add(kOverridden, found->name, "by " + first->name);
    } else {
      first = std::move(*found);
    }
    entries_.erase(found);
  }
  return first;
}

void StrataFile::report_the_rest() const {
  for (const Entry& entry : entries_) {
    if (const Row* row = row_for(entry.name)) {
      const bool needless = to_text(entry.value) == row->as_varve;
      report_.add(needless ? kNeedless : row->fate, entry.name, std::string(needless ? "" : row->note));
    } else {
      const std::string meant = likely_meant(entry.name, asked_for_);
      report_.add(kUnknown, entry.name, meant.empty() ? "" : meant + "?");
    }
  }
}

}  // namespace varve::config
