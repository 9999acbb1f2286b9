// A chat's ids are the same whether or not its history is rendered again.

#include <random>

#include <gtest/gtest.h>

#include "support/byte_model.h"
#include "support/shared_data.h"

namespace baton::chat {
namespace {

constexpr std::string_view kChatMl = R"(
{%- set ns = namespace(asked=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.asked = loop.index0 %}{% endif %}{% endfor %}
{%- for m in messages %}<|start|>{{ m.role }}
{{ m.reasoning if loop.index0 > ns.asked }}{{ m.content }}{{ m.tool_calls|tojson if m.tool_calls }}<|end|>
{% endfor %})";

// An agent's conversation, whose texts hold an ordinary added token and a control token.
class Agent {
 public:
  explicit Agent(unsigned seed) : random_(seed) {
    conversation_.tools = {value_or_throw(parser_.parse(
        R"({"type": "function", "function": {"name": "f", "description": "Reads.", "parameters":
            {"type": "object", "properties": {"a": {"type": "string", "description": "b"}}}}})"))};
    conversation_.messages = {{"system", {new_text()}}, {"user", {new_text()}}};
    for (int turn = 0; turn < 12; ++turn) go_on();
  }

  void go_on() {
    std::vector<Message>& messages = conversation_.messages;
    messages.push_back({.role = "assistant", .text_parts = {new_text()}, .reasoning = "Hm."});
    if (random_() % 5 == 0) return messages.push_back({"user", {new_text()}});
    const std::string_view id = conversation_.keep(fmt::format("call{:05}", messages.size()));
    messages.back().tool_calls = {
        {id, "f", {}, conversation_.keep(fmt::format(R"({{"a": "{}"}})", id))}};
    messages.push_back({.role = "tool", .text_parts = {new_text()}, .tool_call_id = id});
  }

  void edit() {
    conversation_.messages[random_() % conversation_.messages.size()].text_parts = {new_text()};
  }

  // Returns false if the template refuses the conversation.
  bool expect_the_same_ids(const Model& model, std::string_view salt = "") const {
    Conversation fitted = conversation_;
    model.fit(fitted);
    const auto whole = catching([&] { return model.render(fitted, {}); });
    const auto resumed = catching([&] { return model.encode_chat(fitted, {}, salt); });
    EXPECT_EQ(resumed.has_value(), whole.has_value());
    if (!resumed || !whole) return false;
    EXPECT_TRUE(resumed->ids.to_vector() ==
                model.tokenizer().encode(whole->text, whole->plain).value());
    EXPECT_TRUE(whole->text.ends_with(resumed->end.text));
    return true;
  }

 private:
  std::string_view new_text() {
    std::string text;
    for (std::size_t words = random_() % 600; words > 0; --words)
      text +=
          std::array{"some ", "words\n", "and ", "more ", "é ", "<b>", "<|end|>"}[random_() % 7];
    return conversation_.keep(text + '.');
  }

  std::mt19937 random_;
  JsonParser parser_;
  Conversation conversation_;
};

std::unique_ptr<Model> load_model(const std::filesystem::path& chat_template,
                                  std::size_t cache_bytes = 128 << 20) {
  return load_byte_model({"<|start|>", "<|end|>"},
                         {.template_file = chat_template, .cache_bytes = cache_bytes}, {"<b>"});
}

class History : public testing::Test {
 protected:
  std::unique_ptr<Model> load(std::size_t cache_bytes = 128 << 20) const {
    folder_.write("chat.jinja", std::string(kChatMl));
    return load_model(folder_.path() / "chat.jinja", cache_bytes);
  }

  test::TempDir folder_;
};

TEST_F(History, GivesTheSameIdsAsItGrowsAndIsEditedWithAnySizeOfCache) {
  for (const std::size_t cache_bytes : {0, 100'000, 1'000'000, 100'000'000}) {
    const auto model = load(cache_bytes);
    std::array agents{Agent(1), Agent(2)};
    for (int turn = 0; turn < 50; ++turn) {
      Agent& agent = agents.at(turn % 2);
      turn % 7 == 6 ? agent.edit() : agent.go_on();
      ASSERT_TRUE(agent.expect_the_same_ids(*model));
      EXPECT_LE(model->cache_stats().held_bytes, cache_bytes);
    }
    if (cache_bytes > 1'000'000) EXPECT_GT(model->cache_stats().skipped_bytes, 1'000'000U);
  }
}

TEST_F(History, IsSkippedOnlyUnderItsOwnSalt) {
  const auto model = load();
  Agent agent(1);
  for (int turn = 0; turn < 8; ++turn) agent.go_on();
  for (const char* salt : {"ours", "theirs"}) agent.expect_the_same_ids(*model, salt);
  EXPECT_EQ(model->cache_stats().skipped_bytes, 0U);
  agent.expect_the_same_ids(*model, "ours");
  EXPECT_GT(model->cache_stats().skipped_bytes, 0U);
}

TEST_F(History, CountsTowardsTheLimitOnAPromptsTextThoughItIsSkipped) {
  const auto model = load();
  Conversation conversation;
  for (int turn = 0; turn < 50; ++turn)
    conversation.messages.push_back({"user", {conversation.keep(fmt::format("{:4000}", turn))}});
  model->encode_chat(conversation, {}, "");
  ASSERT_LT(model->encode_chat(conversation, {}, "").end.text.size(), 100'000U);
  const Budget budget({.text_bytes = 100'000}, "the test");
  EXPECT_THROW(model->encode_chat(conversation, {}, ""), OverBudget);
}

TEST(PublishedTemplates, GiveTheSameIdsAndMostAreResumed) {
  const auto folder = test::shared_data("templates");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "../shared/data is not here";
  int rendered = 0;
  int resumed = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".jinja") continue;
    SCOPED_TRACE(entry.path().filename());
    const auto model = load_model(entry.path());
    Agent agent(3);
    bool renders = true;
    for (int turn = 0; turn < 14; ++turn) {
      turn == 10 ? agent.edit() : agent.go_on();
      renders = agent.expect_the_same_ids(*model) && renders;
    }
    rendered += renders ? 1 : 0;
    resumed += model->cache_stats().skipped_bytes > 0 ? 1 : 0;
  }
  EXPECT_EQ(rendered, 56);
  EXPECT_EQ(resumed, 50);
}

}  // namespace
}  // namespace baton::chat
