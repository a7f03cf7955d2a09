// Any text as a template: it is refused with an Error, or renders the same every time.

#include "base/error.h"
#include "fuzz/fuzz_target.h"
#include "platform/file.h"
#include "support/files.h"
#include "text/jinja/json.h"
#include "text/jinja/template.h"

namespace varve::testing {
namespace {

constexpr std::string_view kVariables = R"({
  "add_generation_prompt": true, "tools": [{"function": {"name": "f", "parameters": {"a": [1, 2.5, null]}}}],
  "messages": [{"role": "system", "content": " Größe "}, {"role": "user", "content": "a,b"},
               {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]},
               {"role": "tool", "content": "湖"}]})";

}  // namespace

std::vector<std::string> fuzz_seeds() {
  std::vector<std::string> seeds = {read_file(fixture("agent-template.jinja"))};
  const std::string records = read_file("tests/text/expected/templates.jsonl");
  for (std::size_t at = records.find('\n') + 1; at < records.size(); at = records.find('\n', at) + 1) {
    const jinja::Value record = jinja::from_json(records.substr(at, records.find('\n', at) - at));
    seeds.push_back(record.mapping().get("template").string());
  }
  return seeds;
}

void fuzz_one(std::string_view input) {
  static const jinja::Value variables = jinja::from_json(kVariables);
  try {
    const jinja::Template program(input);
    const std::string output = program.render(variables.mapping());
    const bool tells_time = input.find("strftime_now") != input.npos;
    require(tells_time || program.render(variables.mapping()) == output, "rendering leaves no trace");
  } catch (const Error& error) {
    require(*error.what() != '\0' || dynamic_cast<const jinja::Refusal*>(&error) != nullptr, "a refusal says why");
  }
}

}  // namespace varve::testing
