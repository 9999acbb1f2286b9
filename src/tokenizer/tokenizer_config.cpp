#include "tokenizer_config.h"

#include <set>
#include <unordered_map>

namespace baton::tokenizer {
namespace {

// Written as a string, or as an object with `content`. Anything else gives no content.
AddedToken read_special_token(Json value) {
  return {
      .id = kNoToken,
      .content = std::string((value.is_object() ? value["content"] : value).string().value_or("")),
      .special = true,
      .normalized = value["normalized"].boolean() == true,
      .single_word = value["single_word"].boolean() == true,
      .lstrip = value["lstrip"].boolean() == true,
      .rstrip = value["rstrip"].boolean() == true};
}

void read_special_tokens(Json file, bool overrides, TokenizerConfig& config) {
  const auto add_named = [&](std::string_view name, Json value) {
    if (!overrides && config.named.contains(std::string(name))) return;
    const bool is_token = value.string() || value["content"].string();
    config.named[std::string(name)] =
        is_token ? std::optional(read_special_token(value)) : std::nullopt;
  };
  for (const auto& [name, value] : file.members()) {
    if (name.ends_with("_token")) add_named(name, value);
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const auto& [name, value] : file[key].members()) add_named(name, value);
    if (!overrides) continue;
    for (const Json& value : file[key].items()) config.unnamed.push_back(read_special_token(value));
  }
}

void read_token_list(const JsonFields& root, TokenizerConfig& config) {
  const auto list = root.object("added_tokens_decoder");
  if (!list) return;
  config.has_token_list = true;
  for (const auto& [key, value] : list->json().members()) {
    const auto id = parse_whole<TokenId>(key);
    if (!id || *id < 0 || *id > kMaxTokenId)
      root.reject("added_tokens_decoder", fmt::format("has '{}', which is no id", excerpt(key)));
    config.listed[*id] = read_added_token(JsonFields(value, list->path_of(key)), *id);
  }
}

// added_tokens.json has only spellings and ids. A token is special if another file says so.
void read_old_token_list(const JsonFields& root, TokenizerConfig& config) {
  std::set<std::string_view> specials;
  for (const auto& [name, token] : config.named) {
    if (token) specials.insert(token->content);
  }
  for (const AddedToken& token : config.unnamed) specials.insert(token.content);
  for (const auto& [content, value] : root.json().members()) {
    const auto id = value.integer();
    if (!id || *id < 0 || *id > kMaxTokenId) root.reject(excerpt(content), "must be a token's id");
    const bool special = specials.contains(content);
    config.listed[static_cast<TokenId>(*id)] = {.id = static_cast<TokenId>(*id),
                                                .content = std::string(content),
                                                .special = special,
                                                .normalized = !special};
  }
}

void read_class_name(Json file, TokenizerConfig& config) {
  std::string_view name = file["tokenizer_class"].string().value_or("");
  if (name.ends_with("Fast")) name.remove_suffix(4);
  const bool is_generic = name == "PreTrainedTokenizer" || name == "TokenizersBackend";
  if (!name.empty() && !is_generic) config.class_name = name;
}

void read_class_arguments(Json file, TokenizerConfig& config) {
  config.is_code = file["auto_map"].is_array() || file["auto_map"]["AutoTokenizer"].is_set();
  config.split_regex = file["pretokenize_regex"].string();
  config.add_bos_token = file["add_bos_token"].boolean();
  config.add_eos_token = file["add_eos_token"].boolean();
  config.add_prefix_space = file["add_prefix_space"].boolean();
  config.legacy = file["legacy"].boolean();
}

}  // namespace

AddedToken read_added_token(const JsonFields& fields, TokenId id) {
  const bool special = fields.boolean("special").value_or(false);
  return {.id = id,
          .content = std::string(fields.required_string("content")),
          .special = special,
          .normalized = fields.boolean("normalized").value_or(!special),
          .single_word = fields.boolean("single_word").value_or(false),
          .lstrip = fields.boolean("lstrip").value_or(false),
          .rstrip = fields.boolean("rstrip").value_or(false)};
}

TokenizerConfig TokenizerConfig::load(const std::filesystem::path& model_dir) {
  TokenizerConfig config;
  read_json_file_if_present(model_dir / "config.json", [&](const JsonFields& root) {
    config.model_type = root["model_type"].string().value_or("");
    config.model_vocab_size = root["text_config"]["vocab_size"].integer();
    if (!config.model_vocab_size) config.model_vocab_size = root["vocab_size"].integer();
    read_class_name(root.json(), config);
  });
  read_json_file_if_present(model_dir / "tokenizer_config.json", [&](const JsonFields& root) {
    read_class_name(root.json(), config);
    read_class_arguments(root.json(), config);
    read_special_tokens(root.json(), true, config);
    read_token_list(root, config);
  });
  // As in `transformers`, the two older files have the last word until a config lists the tokens.
  read_json_file_if_present(model_dir / "special_tokens_map.json", [&](const JsonFields& root) {
    read_special_tokens(root.json(), !config.has_token_list, config);
  });
  if (config.has_token_list) return config;
  read_json_file_if_present(model_dir / "added_tokens.json",
                            [&](const JsonFields& root) { read_old_token_list(root, config); });
  return config;
}

std::vector<AddedToken> TokenizerConfig::merge_added_tokens(std::vector<AddedToken> own,
                                                            const Vocabulary& vocabulary,
                                                            OnClash on_clash) const {
  std::vector<AddedToken> tokens = std::move(own);
  std::unordered_map<std::string, std::size_t> places;
  std::unordered_map<TokenId, std::size_t> taken;
  TokenId next_id = vocabulary.tokens().size();
  const auto note = [&](std::size_t place) {
    places.emplace(tokens[place].content, place);
    taken[tokens[place].id] = place;
    next_id = std::max(next_id, tokens[place].id + 1);
  };
  for (std::size_t place = 0; place < tokens.size(); ++place) note(place);

  const auto add = [&](AddedToken token) {
    if (token.content.empty() || places.contains(token.content)) return;
    const bool clashes = taken.contains(token.id) || !vocabulary.tokens()[token.id].empty();
    if (const auto known = vocabulary.find(token.content)) {
      token.id = *known;
    } else if (token.id == kNoToken || (clashes && on_clash == OnClash::take_next_id)) {
      // The model has no embedding for such an id, and an engine would crash on it.
      if (model_vocab_size && next_id >= *model_vocab_size) return;
      token.id = next_id;
    }
    // The token that it replaces is dropped below.
    if (taken.contains(token.id)) tokens[taken.at(token.id)].content.clear();
    tokens.push_back(std::move(token));
    note(tokens.size() - 1);
  };
  for (const auto& [id, token] : listed) {
    const auto place = places.find(token.content);
    if (place == places.end()) {
      add(token);
    } else if (has_token_list) {
      // The list's flags count, but a special token stays one.
      AddedToken& known = tokens[place->second];
      const AddedToken before = std::exchange(known, token);
      known.id = before.id;
      known.is_control = known.special = before.special || token.special;
    }
  }
  for (const auto& [name, token] : named) {
    if (token) add(*token);
  }
  for (const AddedToken& token : unnamed) add(token);
  std::erase_if(tokens, [](const AddedToken& token) { return token.content.empty(); });
  return tokens;
}

void TokenizerConfig::name_by_default(const std::string& name, std::string_view spelling) {
  named.try_emplace(name,
                    AddedToken{.id = kNoToken, .content = std::string(spelling), .special = true});
}

void TokenizerConfig::set_bos_and_eos(Pipeline& pipeline, bool adds_bos_by_default) const {
  const auto ids_of = [&](const std::string& name) -> std::vector<TokenId> {
    const auto token = named.contains(name) ? named.at(name) : std::nullopt;
    const auto id = token ? pipeline.vocabulary.find(token->content) : std::nullopt;
    if (!id) return {};
    return {*id};
  };
  if (add_bos_token.value_or(adds_bos_by_default)) pipeline.ids_before = ids_of("bos_token");
  if (add_eos_token.value_or(false)) pipeline.ids_after = ids_of("eos_token");
}

}  // namespace baton::tokenizer
