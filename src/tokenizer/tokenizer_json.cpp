#include <unordered_map>

#include "baton/base/file.h"

#include "component.h"
#include "readers.h"
#include "vocabulary_files.h"

namespace baton::tokenizer {
namespace {

// Old files leave it out.
std::string_view model_type(const JsonFields& model) {
  if (const auto type = model.string("type")) return *type;
  if (model["vocab"].is_array()) return "Unigram";
  return model["max_input_chars_per_word"].is_set() ? "WordPiece" : "BPE";
}

void check_is_plain_bpe(const JsonFields& model) {
  if (model_type(model) != "BPE") refuse(model);
  if (!model["merges"].is_array()) model.reject("merges", "is required");
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.string(key).value_or("").empty()) refuse(model, key);
  }
  if (model.number("dropout", 0, 1).value_or(0) > 0) model.reject("dropout", "is not supported");
}

Vocabulary read_vocabulary(const JsonFields& model) {
  if (!model["vocab"].is_object()) model.reject("vocab", "must be an object");
  return read_ids(model["vocab"], "'model.vocab'");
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

// Throws if the file has a component that we cannot run.
void check_components(const JsonFields& file, const JsonFields& model) {
  const bool is_byte_level = read_pre_tokenizer(file).byte_level;
  const bool has_words = model_type(model) == "WordPiece" ||
                         (model_type(model) == "Unigram" && model["unk_id"].is_set());
  if (!has_words || is_byte_level) check_is_plain_bpe(model);
  std::ignore = Normalizer(file);
  read_decoder(file, {});
}

// A Unigram model lists its tokens in the order of their ids, each with a score.
Vocabulary read_any_vocabulary(const JsonFields& model) {
  if (!model["vocab"].is_array()) return read_vocabulary(model);
  TokenStrings tokens;
  for (TokenId id = 0; const Json& entry : model["vocab"].items()) {
    const std::vector<Json> pair = entry.items();
    tokens.set(id++, pair.empty() ? "" : pair[0].string().value_or(""));
  }
  return Vocabulary(std::move(tokens));
}

Pipeline read_pipeline(const Json& root, const TokenizerConfig& config) {
  if (!root["model"].is_object()) throw_invalid("'model' must be an object");
  const JsonFields file(root);
  const JsonFields model = *file.object("model");
  const Result<> supported = catching([&] { check_components(file, model); });
  if (!supported && !model["vocab"].is_set()) throw Failure(supported.error());
  const Vocabulary vocabulary = read_any_vocabulary(model);
  std::vector<AddedToken> added =
      config.merge_added_tokens(read_added_tokens(file, vocabulary), vocabulary);
  if (!supported)
    return Pipeline::of_unsupported(supported.error().message, vocabulary.tokens(),
                                    std::move(added));

  Pipeline pipeline{.normalizer = Normalizer(file), .pre_tokenizer = read_pre_tokenizer(file)};
  if (model_type(model) == "BPE") {
    pipeline.model = Bpe(vocabulary, read_merges(model, vocabulary),
                         read_options(model, vocabulary, pipeline.pre_tokenizer.byte_level));
  } else {
    const auto read = model_type(model) == "Unigram" ? read_unigram : read_word_piece;
    pipeline.word_model = read(model, vocabulary);
  }
  pipeline.decoder = read_decoder(file, pipeline.set_tokens(vocabulary.tokens(), std::move(added)));
  for_each_component(file, "post_processor", "processors",
                     [&](std::string_view type, const JsonFields& fields) {
                       read_post_processor(type, fields, pipeline);
                     });
  return pipeline;
}

}  // namespace

Pipeline read_tokenizer_json(const std::filesystem::path& path, const TokenizerConfig& config) {
  JsonParser parser;
  const Json root = value_or_throw(parser.parse_file(path));
  return naming_file(path, [&] { return read_pipeline(root, config); });
}

}  // namespace baton::tokenizer
