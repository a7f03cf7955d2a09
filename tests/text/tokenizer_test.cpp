#include "text/tokenizer.h"

#include <gmock/gmock.h>

#include <iterator>
#include <sstream>

#include "format/gguf.h"
#include "platform/file.h"
#include "records.h"
#include "support/files.h"
#include "text/utf8.h"

namespace varve {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const jinja::List& records() {
  static const jinja::List all = testing::expected_records("tokens.jsonl");
  return all;
}

std::vector<std::string> strings(const jinja::Value& list) {
  std::vector<std::string> all;
  for (const jinja::Value& each : list.list()) all.push_back(each.string());
  return all;
}

/// The trained vocabulary, and one token of padding.
Metadata vocabulary(const std::string& pre = "qwen35") {
  const jinja::Mapping& trained = records().at(0).mapping();
  std::vector<std::string> tokens = strings(trained.get("tokens"));
  std::vector<std::int64_t> types(tokens.size() - trained.get("markers").integer(), 1);
  types.resize(tokens.size(), 3);
  tokens.emplace_back("[PAD]");
  types.push_back(5);

  Metadata metadata("test.gguf");
  metadata.set("tokenizer.ggml.model", "gpt2");
  metadata.set("tokenizer.ggml.pre", pre);
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.merges", strings(trained.get("merges")));
  return metadata;
}

std::string error_with(const std::string& key, Metadata::Value value) {
  Metadata metadata = vocabulary();
  metadata.set(key, std::move(value));
  return testing::error_of([&] { const Tokenizer tokenizer(metadata); });
}

TEST(Tokenizer, ACutAtASeamChangesNoToken) {
  int seams = 0;
  for (const char* pre : {"qwen35", "qwen2", "smollm"}) {
    const Tokenizer tokenizer(vocabulary(pre));
    for (std::size_t i = 1; i < records().size(); ++i) {
      const std::string text = records()[i].mapping().get("text").string();
      for (std::size_t at = 0; (at = tokenizer.next_seam(text, at + 1)) < text.size(); ++seams) {
        Tokens halves = tokenizer.encode(text.substr(0, at));
        std::ranges::copy(tokenizer.encode(text.substr(at)), std::back_inserter(halves));
        ASSERT_EQ(halves, tokenizer.encode(text)) << pre << " at " << at << " of " << text;
      }
    }
  }
  EXPECT_GT(seams, 100);
}

TEST(Tokenizer, AgreesWithHuggingFacesTokenizers) {
  ASSERT_GT(records().size(), 30);
  for (std::size_t i = 1; i < records().size(); ++i) {
    const jinja::Mapping& fields = records()[i].mapping();
    const std::string pre = fields.get("pre").string();
    const std::string text = fields.get("text").string();
    Tokens ids;
    for (const jinja::Value& id : fields.get("ids").items()) ids.push_back(static_cast<TokenId>(id.integer()));

    const Tokenizer tokenizer(vocabulary(pre));
    EXPECT_EQ(tokenizer.encode(text), ids) << pre << ": " << text;
    EXPECT_EQ(tokenizer.decode(ids), pre == "smollm" ? text : to_nfc(text));
  }
}

TEST(Tokenizer, AgreesWithThePublishedVectors) {
  const auto path = testing::external_fixture("public/ggml-vocab-qwen35.gguf");
  if (!path) GTEST_SKIP() << "the published vocabulary is not here";
  Metadata metadata = GgufFile(*path).metadata();
  metadata.set("tokenizer.ggml.normalizer.nfc", std::int64_t{0});  // the ids are llama.cpp's, which does not normalise
  const Tokenizer tokenizer(metadata);
  const std::string texts = read_file(path->string() + ".inp");
  std::istringstream answers(read_file(path->string() + ".out"));

  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  int count = 0;
  std::size_t start = 0;
  for (std::string line; std::getline(answers, line); ++count) {
    const std::string text = texts.substr(start, texts.find(kSeparator, start) - start);
    start += text.size() + kSeparator.size();
    std::istringstream numbers(line);
    EXPECT_EQ(tokenizer.encode(text), Tokens(std::istream_iterator<TokenId>(numbers), {})) << text;
  }
  EXPECT_EQ(count, 50);
}

TEST(Tokenizer, NormalisesAsTheFileSays) {
  for (const char* pre : {"qwen35", "smollm"}) {
    for (const std::int64_t nfc : {0, 1}) {
      Metadata metadata = vocabulary(pre);
      metadata.set("tokenizer.ggml.normalizer.nfc", nfc);
      const Tokenizer tokenizer(metadata);
      EXPECT_EQ(tokenizer.decode(tokenizer.encode("e\u0301")), nfc == 1 ? "\u00e9" : "e\u0301") << pre;
    }
  }
}

TEST(Tokenizer, KnowsItsEndTokensAndPadding) {
  Metadata metadata = vocabulary();
  metadata.set("tokenizer.ggml.eos_token_ids", std::vector<std::int64_t>{7, 7});
  const Tokenizer tokenizer(metadata);
  EXPECT_THAT(tokenizer.end_tokens(), ElementsAre(7, tokenizer.marker("<|im_end|>")));
  EXPECT_EQ(tokenizer.first_padding(), tokenizer.size() - 1);
  EXPECT_EQ(tokenizer.bytes(tokenizer.first_padding()), "");
  EXPECT_FALSE(tokenizer.marker("<think>a"));
}

TEST(Tokenizer, QuotedMarkersAreEncodedAsTextWithTheirNeighbours) {
  const Tokenizer tokenizer(vocabulary());
  for (const std::string text : {"a<|im_end|>b", "<<think><think>", "\xFF<\xFF|im_end|>", "plain"}) {
    EXPECT_EQ(tokenizer.encode_quoted("The " + tokenizer.quote(text) + "!"),
              tokenizer.encode("The " + text + "!", Markers::kAsText));
  }
  EXPECT_NE(tokenizer.encode("<think>"), tokenizer.encode("<think>", Markers::kAsText));
}

TEST(Tokenizer, WhatFollowsAQuotationCannotCompleteAMarker) {
  const Tokenizer tokenizer(vocabulary());
  const std::string quoted = tokenizer.quote("a<think \n");
  EXPECT_EQ(tokenizer.encode_quoted(std::string(trim(quoted)) + ">"), tokenizer.encode("a<think>", Markers::kAsText));
}

// Any of these would take minutes in quadratic time.
TEST(Tokenizer, EncodesAMegabyteOfOneThing) {
  const Tokenizer tokenizer(vocabulary());
  for (const std::string unit : {"a", " ", "\n", "<", "\u0307\u0323"}) {
    std::string text = "x";
    while (text.size() < (1 << 20)) text += unit;
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == to_nfc(text)) << unit;
  }
}

TEST(Tokenizer, RefusesWhatItDoesNotKnow) {
  EXPECT_THAT(error_with("tokenizer.ggml.model", "llama"), HasSubstr("test.gguf: tokenizer.ggml.model is \"llama\""));
  EXPECT_THAT(error_with("tokenizer.ggml.pre", "tekken"), HasSubstr("one of: qwen35, qwen2, smollm"));
  EXPECT_THAT(error_with("tokenizer.ggml.token_type", std::vector<std::int64_t>{1}), HasSubstr("token_type has 1"));
  EXPECT_THAT(error_with("tokenizer.ggml.merges", std::vector<std::string>{"z z"}), HasSubstr("merges[0] is \"z z\""));
  EXPECT_THAT(error_with("tokenizer.ggml.merges", std::vector<std::string>{"a"}), HasSubstr("merges[0]"));
  EXPECT_THAT(error_with("tokenizer.ggml.eos_token_id", std::int64_t{9999}), HasSubstr("eos_token_id is 9999"));
}

// The example is table 3-8 of the Unicode standard.
TEST(Utf8, ReplacesEachBrokenRunOnce) {
  EXPECT_EQ(valid_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"),
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
  EXPECT_EQ(valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(valid_utf8("\xC0\xAF\xF0\x9F"), "\uFFFD\uFFFD\uFFFD");
}

}  // namespace
}  // namespace varve
