#include <unordered_map>

#include "baton/base/file.h"

#include "component.h"
#include "pipeline.h"

namespace baton::tokenizer {
namespace {

void check_is_plain_bpe(const JsonFields& model) {
  // Old files leave the type out.
  if (model.string("type").value_or("BPE") != "BPE") refuse(model);
  if (!model["merges"].is_array()) model.reject("merges", "is required: only BPE is supported");
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.string(key).value_or("").empty()) refuse(model, key);
  }
  if (model.number("dropout", 0, 1).value_or(0) > 0) model.reject("dropout", "is not supported");
}

Vocabulary read_vocabulary(const JsonFields& model) {
  if (!model["vocab"].is_object()) model.reject("vocab", "must be an object");
  TokenStrings tokens;
  for (const auto& [token, value] : model["vocab"].members()) {
    const auto id = value.unsigned_integer();
    if (!id || *id > kMaxTokenId || !tokens[static_cast<TokenId>(*id)].empty()) {
      model.reject("vocab", fmt::format("must give '{}' an id of its own from 0 to {}",
                                        excerpt(token), kMaxTokenId));
    }
    tokens.set(static_cast<TokenId>(*id), token);
  }
  return Vocabulary(std::move(tokens));
}

// A merge is written as "a b" or as ["a", "b"]. Anything else gives empty strings.
std::pair<std::string_view, std::string_view> merge_parts(const Json& merge) {
  if (const auto text = merge.string(); text && text->contains(' ')) {
    return {text->substr(0, text->find(' ')), text->substr(text->find(' ') + 1)};
  }
  const std::vector<Json> parts = merge.items();
  if (parts.size() != 2) return {};
  return {parts[0].string().value_or(""), parts[1].string().value_or("")};
}

std::vector<Merge> read_merges(const JsonFields& model, const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  for (const Json& item : model.array("merges")) {
    if (item.string().value_or("").starts_with("#version")) continue;
    const auto [left, right] = merge_parts(item);
    const auto id_of = [&](std::string_view token) {
      if (const auto id = vocabulary.find(token)) return *id;
      model.reject("merges", fmt::format("entry {} needs '{}', which is not in the vocabulary",
                                         merges.size(), excerpt(token)));
    };
    merges.push_back({id_of(left), id_of(right), id_of(std::string(left).append(right)),
                      static_cast<std::uint32_t>(merges.size())});
  }
  return merges;
}

BpeOptions read_options(const JsonFields& model, const Vocabulary& vocabulary, bool byte_level) {
  BpeOptions options{.byte_level = byte_level,
                     .ignore_merges = model.boolean("ignore_merges").value_or(false),
                     .byte_fallback = model.boolean("byte_fallback").value_or(false),
                     .fuse_unknown = model.boolean("fuse_unk").value_or(false)};
  if (const auto unknown = model.string("unk_token")) options.unknown = vocabulary.find(*unknown);
  return options;
}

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

// `tokenizers` does not go by the ids in this list: a token keeps the id that it has in the
// model, and the others are numbered in turn from the count of the model's tokens.
std::vector<AddedToken> read_added_tokens(const JsonFields& file, const Vocabulary& vocabulary) {
  TokenId next_id = 0;
  for (TokenId id = 0; id < vocabulary.tokens().size(); ++id) {
    if (!vocabulary.tokens()[id].empty()) ++next_id;
  }
  std::vector<AddedToken> tokens;
  std::unordered_map<std::string_view, std::size_t> places;
  for (const JsonFields& fields : file.objects("added_tokens")) {
    const std::string_view content = fields.required_string("content");
    if (content.empty()) continue;
    const auto [place, is_new] = places.emplace(content, tokens.size());
    if (is_new) {
      const auto id = vocabulary.find(content);
      tokens.push_back({.id = id ? *id : next_id++});
    }
    tokens[place->second] = read_added_token(fields, tokens[place->second].id);
  }
  return tokens;
}

void wrap(Pipeline& pipeline, std::span<const TokenId> before, std::span<const TokenId> after) {
  pipeline.ids_before.insert(pipeline.ids_before.begin(), before.begin(), before.end());
  pipeline.ids_after.insert(pipeline.ids_after.end(), after.begin(), after.end());
}

void read_template(const JsonFields& fields, Pipeline& pipeline) {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
  int sequences = 0;
  for (const JsonFields& item : fields.objects("single")) {
    const auto token = item.object("SpecialToken");
    if (!token) {
      ++sequences;
      continue;
    }
    const auto tokens = fields.object("special_tokens");
    const auto entry = tokens ? tokens->object(token->required_string("id")) : std::nullopt;
    if (!entry) token->reject("id", "is not among the special_tokens");
    for (const TokenId id : entry->token_ids("ids", pipeline.special.size())) {
      (sequences == 0 ? before : after).push_back(id);
    }
  }
  if (sequences != 1) fields.reject("single", "must hold the sequence once");
  wrap(pipeline, before, after);
}

// Reads a field such as ["<s>", 0].
TokenId read_named_id(const JsonFields& fields, std::string_view key, std::size_t size) {
  const std::vector<Json> pair = fields.array(key);
  const auto id = pair.size() == 2 ? pair[1].unsigned_integer() : std::nullopt;
  if (!id || *id >= size) fields.reject(key, "must hold a token and its id");
  return static_cast<TokenId>(*id);
}

void read_post_processor(std::string_view type, const JsonFields& fields, Pipeline& pipeline) {
  if (type == "TemplateProcessing") {
    read_template(fields, pipeline);
  } else if (type == "RobertaProcessing" || type == "BertProcessing") {
    const std::size_t size = pipeline.special.size();
    wrap(pipeline, std::array{read_named_id(fields, "cls", size)},
         std::array{read_named_id(fields, "sep", size)});
  } else if (type != "ByteLevel") {  // which changes only offsets
    refuse(fields);
  }
}

Pipeline read_pipeline(const Json& root) {
  if (!root["model"].is_object()) throw_invalid("'model' must be an object");
  const JsonFields file(root);
  const JsonFields model = *file.object("model");
  check_is_plain_bpe(model);

  Pipeline pipeline{.normalizer = Normalizer(file), .pre_tokenizer = read_pre_tokenizer(file)};
  const Vocabulary vocabulary = read_vocabulary(model);
  pipeline.model = Bpe(vocabulary, read_merges(model, vocabulary),
                       read_options(model, vocabulary, pipeline.pre_tokenizer.byte_level));
  pipeline.decoder = read_decoder(
      file, pipeline.set_tokens(vocabulary.tokens(), read_added_tokens(file, vocabulary)));
  for_each_component(file, "post_processor", "processors",
                     [&](std::string_view type, const JsonFields& fields) {
                       read_post_processor(type, fields, pipeline);
                     });
  return pipeline;
}

}  // namespace

Pipeline read_tokenizer_json(const std::filesystem::path& path) {
  JsonParser parser;
  const Json root = value_or_throw(parser.parse_file(path));
  return naming_file(path, [&] { return read_pipeline(root); });
}

}  // namespace baton::tokenizer
