#include "baton/api/prompts.h"

#include "baton/base/clock.h"

namespace baton::api {
namespace {

void gather_text(Json value, bool is_text, std::string& text) {
  if (is_text) text += value.string().value_or("");
  for (const Json& item : value.items()) gather_text(item, is_text, text);
  for (const auto& [key, member] : value.members())
    gather_text(member, key == "content" || key == "text" || key == "arguments", text);
}

// What `render` gives for the conversation, or else for a fully mended one, which then replaces it.
template <class Render>
auto mending_if_refused(chat::Conversation& conversation, const chat::Model& model, Render render) {
  auto prompt = catching([&] { return render(conversation); });
  // A format's refusal names a field, and a failure of the tokenizer does not.
  if (prompt || !model.takes_chats() || prompt.error().param.empty())
    return value_or_throw(std::move(prompt));
  chat::Conversation mended = conversation;
  mended.is_mended = false;
  model.mend_fully(mended);
  if (!mended.is_mended) throw Failure(prompt.error());
  auto second = catching([&] { return render(mended); });
  // The first refusal is about what the client sent.
  if (!second) throw Failure(prompt.error());
  conversation = std::move(mended);
  return std::move(*second);
}

}  // namespace

// A tenant's name has no space.
std::string cache_scope(const JsonFields& body, std::string_view tenant) {
  return fmt::format("{} {}", tenant, read_cache_salt(body));
}

chat::PromptText render_chat(chat::Conversation& conversation, const chat::Model& model,
                             const std::tm& now) {
  return mending_if_refused(
      conversation, model, [&](const chat::Conversation& each) { return model.render(each, now); });
}

std::vector<Prompt> make_prompts(Input& input, const chat::Model& model, std::string_view scope,
                                 const std::optional<generation::Constraint>& answer) {
  std::vector<Prompt> prompts;
  const auto add_text = [&](PromptIds ids) -> Prompt& {
    if (input.add_special_tokens) ids = model.tokenizer().with_special_tokens(ids);
    return prompts.emplace_back(std::move(ids));
  };
  for (const auto& raw : input.raw_prompts) {
    if (const auto* text = std::get_if<std::string_view>(&raw)) {
      add_text(model.encode_text(*text, scope));
    } else {
      prompts.push_back({PromptIds(std::get<std::vector<TokenId>>(raw))});
    }
  }
  if (auto& conversation = input.conversation) {
    auto [ids, end] = mending_if_refused(*conversation, model, [&](const chat::Conversation& each) {
      return model.encode_chat(each, local_time(), scope);
    });
    Prompt& prompt = add_text(std::move(ids));
    prompt.plan = model.plan_reply(*conversation, end);
    prompt.constraint = model.constrain(*conversation, prompt.plan, answer);
  }
  return prompts;
}

std::string text_of_prompt(const RawPrompt& prompt, const chat::Model& model) {
  if (const auto* text = std::get_if<std::string_view>(&prompt)) return std::string(*text);
  const auto& ids = std::get<std::vector<TokenId>>(prompt);
  for (const TokenId id : ids) Budget::charge_copy(model.tokenizer().bytes(id).size());
  return model.tokenizer().decode(ids, /*skip_special=*/false);
}

void require_text(const Input& input) {
  if (!input.media_field.empty())
    reject_field(input.media_field, "is not text, and only text can be tokenized");
}

std::vector<TokenId> read_prompt_ids(const JsonFields& body, const chat::Model& model,
                                     std::string_view tenant, EngineRoute route) {
  Input input = read_input(chat_or_completion(body), body, model, route);
  if (input.raw_prompts.size() > 1) body.reject("prompt", "must be one prompt");
  require_text(input);
  return make_prompts(input, model, cache_scope(body, tenant))[0].ids.to_vector();
}

bool has_typed_control_tokens(const chat::Conversation& conversation, const chat::Model& model,
                              std::string_view scope) {
  const chat::PromptText prompt = model.render(conversation, local_time());
  return model.encode(prompt, scope).to_vector() !=
         model.encode({.text = prompt.text, .cuts = prompt.cuts}, scope).to_vector();
}

std::size_t count_text_tokens(const JsonFields& chat, const chat::Model& model,
                              std::string_view scope) {
  std::string text = chat["tools"].is_array() ? chat["tools"].text() : "";
  gather_text(chat["messages"], false, text);
  gather_text(chat["prompt"], true, text);
  return model.count_tokens(text, scope);
}

}  // namespace baton::api
