#include "tokenizer_config.h"

#include "baton/base/json_fields.h"

namespace baton::chat {
namespace {

// Written as a string, or as an object with `content`.
std::optional<std::string_view> token_text(Json token) {
  return token.is_object() ? token["content"].string() : token.string();
}

void add_special_tokens(Json object, jinja::Variables& tokens) {
  for (const auto& [name, token] : object.members()) {
    const auto text = token_text(token);
    if (text && name.ends_with("_token")) tokens.emplace_back(name, jinja::Value::string(*text));
  }
}

// Written as a string, or as a list of named templates.
std::optional<TemplateSources> read_templates(Json field) {
  std::optional<std::string> standard(field.string());
  std::optional<std::string> with_tools;
  for (const Json& entry : field.items()) {
    if (entry["name"].string() == "default") standard = entry["template"].string();
    if (entry["name"].string() == "tool_use") with_tools = entry["template"].string();
  }
  if (!standard) return std::nullopt;
  return TemplateSources{*standard, with_tools};
}

}  // namespace

TokenizerConfig TokenizerConfig::load(const std::filesystem::path& model_dir) {
  TokenizerConfig config;
  const auto read_tokens = [&](const JsonFields& root) {
    if (const auto eos = token_text(root["eos_token"])) config.eos_token = *eos;
    add_special_tokens(root.json(), config.special_tokens);
    add_special_tokens(root["extra_special_tokens"], config.special_tokens);
  };
  // The older file comes first, so that the newer one overrides it.
  read_json_file_if_present(model_dir / "special_tokens_map.json", read_tokens);
  read_json_file(model_dir / "tokenizer_config.json", [&](const JsonFields& root) {
    read_tokens(root);
    config.templates = read_templates(root["chat_template"]);
  });
  return config;
}

}  // namespace baton::chat
