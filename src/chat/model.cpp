#include "baton/chat/model.h"

#include <algorithm>

#include "baton/base/file.h"

namespace baton::chat {
namespace {

// Written as a string, or as an object with `content`.
std::optional<std::string_view> token_text(Json token) {
  return token.is_object() ? token["content"].string() : token.string();
}

jinja::Variables named_tokens(const JsonFields& config) {
  jinja::Variables tokens;
  for (const char* name : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                           "cls_token", "mask_token"}) {
    if (const auto text = token_text(config[name]))
      tokens.emplace_back(name, jinja::Value::string(*text));
  }
  return tokens;
}

// Written as a string, or as a list of named templates.
std::optional<std::string_view> embedded_template(const JsonFields& config) {
  for (const Json& entry : config["chat_template"].items()) {
    if (entry["name"].string() == "default") return entry["template"].string();
  }
  return config["chat_template"].string();
}

}  // namespace

Model::Model(const std::filesystem::path& model_dir)
    : tokenizer_(value_or_throw(tokenizer::Tokenizer::load(model_dir))),
      config_(value_or_throw(generation::ModelConfig::load(model_dir))) {
  std::filesystem::path template_file = model_dir / "tokenizer_config.json";
  std::optional<std::string> source;
  jinja::Variables tokens;
  read_json_file(template_file, [&](const JsonFields& config) {
    source = embedded_template(config);
    tokens = named_tokens(config);
    const auto eos = tokenizer_.find(token_text(config["eos_token"]).value_or(""));
    if (eos && std::ranges::count(config_.eos_ids, *eos) == 0) config_.eos_ids.push_back(*eos);
  });

  if (const auto own_file = model_dir / "chat_template.jinja"; std::filesystem::exists(own_file)) {
    template_file = own_file;
    source = value_or_throw(read_file(own_file));
  }
  if (!source) return;
  auto parsed = ChatTemplate::parse(*source, std::move(tokens));
  if (!parsed)
    throw_invalid("{}: chat template: {}", template_file.string(), parsed.error().message);
  template_.emplace(std::move(*parsed));
}

Result<std::vector<TokenId>> Model::encode_chat(const Conversation& conversation,
                                                const std::tm& now) const {
  if (!template_)
    return fail(ErrorKind::invalid, "this model has no chat template; use /v1/completions");
  const auto rendered = template_->render(conversation, now);
  if (!rendered) return std::unexpected(rendered.error());
  return tokenizer_.encode(rendered->text, rendered->user_text);
}

Result<std::vector<TokenId>> Model::encode_text(std::string_view text) const {
  auto ids = tokenizer_.encode(text);
  if (ids) tokenizer_.add_special_tokens(*ids);
  return ids;
}

}  // namespace baton::chat
