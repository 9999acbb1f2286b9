#include "baton/engines/model_identity.h"

#include <gtest/gtest.h>

namespace baton::engines {
namespace {

// A token is a byte, and 300 is a whole word.
ExpectedModel model_of_bytes() {
  ExpectedModel model;
  for (TokenId id = 0; id < 256; ++id) model.note_token(id, std::string(1, static_cast<char>(id)));
  model.note_token(256, "<s>");
  model.note_token(300, " the");
  return model;
}

TEST(ModelIdentity, AVocabularyIsTheSameHoweverTheSampleIsCut) {
  std::vector<TokenId> ids(kVocabularySample.begin(), kVocabularySample.end());
  EXPECT_FALSE(find_difference(model_of_bytes(), {.sample_ids = ids}));
  ids.erase(ids.begin(), ids.begin() + 3);
  ids.insert(ids.begin(), {256, 300});
  std::erase(ids, ' ');
  EXPECT_FALSE(find_difference(model_of_bytes(), {.sample_ids = ids}));

  ++ids.back();
  EXPECT_TRUE(find_difference(model_of_bytes(), {.sample_ids = ids}));
  EXPECT_TRUE(find_difference(model_of_bytes(), {.sample_ids = {9000, 9001}}));
}

TEST(ModelIdentity, WhatEitherSideDoesNotTellIsNoCause) {
  EXPECT_FALSE(find_difference({}, {.type = "gpt_oss", .sample_ids = {1}}));
  ExpectedModel ours = model_of_bytes();
  ours.type = "qwen3";
  EXPECT_FALSE(find_difference(ours, {}));
}

TEST(ModelIdentity, OnlyAnotherFamilysTypeIsACause) {
  const std::vector<std::pair<ExpectedModel, ReportedModel>> alike{
      {{"qwen3"}, {"qwen3_moe"}},
      {{"qwen3_moe"}, {"Qwen3moe"}},
      {{"qwen4_moe"}, {"qwen4_exp"}},
      {{"gemma3_text"}, {"gemma3"}},
      {{"deepseek_v32"}, {"deepseek_v3"}},
      {{"llava", "llama"}, {"llama"}},
      {{"kimi_k2", "", {"DeepseekV3ForCausalLM"}}, {"deepseek_v3", {"DeepseekV3ForCausalLM"}}}};
  for (const auto& [ours, theirs] : alike) EXPECT_FALSE(find_difference(ours, theirs)) << ours.type;
  EXPECT_TRUE(find_difference({"qwen3"}, {"qwen2"}));
  EXPECT_TRUE(find_difference({"gpt_oss"}, {"gpt_neox"}));
  EXPECT_EQ(
      find_difference({"qwen3", "", {"Qwen3ForCausalLM"}}, {"gpt_oss", {"GptOssForCausalLM"}}),
      "its model type is gpt_oss, and the model's config.json says qwen3");
}

}  // namespace
}  // namespace baton::engines
