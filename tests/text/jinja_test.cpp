#include <gmock/gmock.h>

#include "records.h"
#include "text/jinja/template.h"

namespace varve::jinja {
namespace {

using ::testing::HasSubstr;

std::string render(std::string_view source) { return Template(source).render({}); }

std::string error_of(std::string_view source) {
  return testing::error_of([&] { render(source); });
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST(Jinja, AgreesWithPythonsJinja2) {
  const List records = testing::expected_records("templates.jsonl");
  ASSERT_GT(records.size(), 70);
  for (std::size_t i = 1; i < records.size(); ++i) {
    const Value source = records[i].mapping().get("template");
    const Value output = records[i].mapping().get("output");
    SCOPED_TRACE(source.string());
    std::string got;
    const std::string error = testing::error_of([&] { got = Template(source.string()).render(records[0].mapping()); });
    EXPECT_EQ(error == "no error", output.is_given()) << error;
    EXPECT_EQ(got, output.is_given() ? output.string() : "");
  }
}

TEST(Jinja, IgnoresAByteOrderMarkAndGenerationTags) {
  EXPECT_EQ(render("\xEF\xBB\xBF{% generation %}a{% endgeneration %}"), "a");
}

TEST(Jinja, ErrorsNameTheirLine) {
  EXPECT_EQ(error_of("a\n{{ 1 +\n}}"), "line 3: expected an expression, found '}}'");
  EXPECT_EQ(error_of("{# \n #}\n{{ 'a\n"), "line 3: a string is never closed");
  EXPECT_EQ(error_of("{% for a in b %}\n\n"), "line 2: expected 'endfor' before the end");
  EXPECT_EQ(error_of("{% include 'a' %}"), "line 1: unexpected 'include'");
  EXPECT_EQ(error_of("{% macro m() %}\n{{ a.b }}{% endmacro %}\n{{ m() }}"), "line 2: an undefined value has no 'b'");
}

TEST(Jinja, RaiseExceptionKeepsItsOwnWords) {
  EXPECT_THROW(render("{{ raise_exception('No.') }}"), Refusal);
  EXPECT_EQ(error_of("{{ raise_exception('No ' ~ 3) }}"), "No 3");
}

TEST(Jinja, DeepNestingIsRefused) {
  constexpr int kDeep = 20'000;
  for (const std::string& source : {
           "{{ " + repeated("(", kDeep) + "1 }}",
           "{{ " + repeated("not ", kDeep) + "1 }}",
           "{{ " + repeated("-", kDeep) + "1 }}",
           "{{ 1" + repeated(" + 1", kDeep) + " }}",
           "{{ a" + repeated("|trim", kDeep) + " }}",
           repeated("{% if a %}", kDeep),
           std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
           std::string("{% set n = namespace(a=0) %}{% for i in range(999) %}{% set n.a = [n.a] %}{% endfor %}"),
       }) {
    EXPECT_THAT(error_of(source), HasSubstr("nested more than")) << source.substr(0, 40);
  }
  EXPECT_THAT(testing::error_of([] { from_json(repeated("[", kDeep)); }), HasSubstr("nested more than"));
}

TEST(Jinja, RunawaySizeAndTimeAreRefused) {
  EXPECT_THAT(error_of("{{ 'abcdefgh' * 1000 * 1000000 }}"), HasSubstr("larger than"));
  EXPECT_THAT(error_of("{% for i in range(999) %}{{ 'abcdefgh' * 1000 * 1000 }}{% endfor %}"),
              HasSubstr("larger than"));
  EXPECT_THAT(error_of("{% set n = namespace(a=0) %}{% for i in range(99) %}{% set n.a = [n.a, n.a] %}{% endfor %}"),
              HasSubstr("larger than"));
  EXPECT_THAT(error_of("{{ range(10 ** 12) }}"), HasSubstr("more than 100000 items"));
  EXPECT_THAT(error_of("{{ 2 ** 64 }}"), HasSubstr("too large"));
  EXPECT_THAT(error_of("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% break %}{% endfor %}{% endfor %}"),
              HasSubstr("steps"));
}

}  // namespace
}  // namespace varve::jinja
