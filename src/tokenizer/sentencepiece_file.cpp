// A SentencePiece model of the BPE kind. The field numbers are those of sentencepiece_model.proto.

#include <bit>
#include <cmath>

#include "baton/base/file.h"

#include "protobuf.h"
#include "readers.h"
#include "vocabulary_files.h"

namespace baton::tokenizer {
namespace {

enum class PieceType : std::uint8_t { normal = 1, unknown = 2, control = 3, user_defined = 4 };

struct ScoredPiece {
  std::string_view text;
  float score = 0;
  PieceType type = PieceType::normal;
};

// The defaults are the format's own.
struct SentencePieceModel {
  std::vector<ScoredPiece> pieces;
  bool is_bpe = false;
  bool space_is_suffix = false;
  bool byte_fallback = false;
  std::uint64_t bos_id = 1;
  std::uint64_t eos_id = 2;
  bool has_normalizer_spec = false;
  bool maps_characters = false;
  bool add_dummy_prefix = true;
  bool removes_extra_spaces = true;
  bool escapes_spaces = true;
};

ScoredPiece read_scored_piece(std::string_view message) {
  ScoredPiece piece;
  for (const ProtobufField& field : read_protobuf(message)) {
    if (field.number == 1) piece.text = field.bytes;
    if (field.number == 2)
      piece.score = std::bit_cast<float>(static_cast<std::uint32_t>(field.value));
    if (field.number == 3) piece.type = static_cast<PieceType>(field.value);
  }
  if (piece.text.empty() || !is_utf8(piece.text) || std::isnan(piece.score))
    throw_invalid("a piece must have a text in UTF-8 and a score");
  return piece;
}

void read_trainer_spec(std::string_view message, SentencePieceModel& model) {
  for (const ProtobufField& field : read_protobuf(message)) {
    if (field.number == 3) model.is_bpe = field.value == 2;
    if (field.number == 24) model.space_is_suffix = field.value != 0;
    if (field.number == 35) model.byte_fallback = field.value != 0;
    if (field.number == 41) model.bos_id = field.value;
    if (field.number == 42) model.eos_id = field.value;
  }
}

void read_normalizer_spec(std::string_view message, SentencePieceModel& model) {
  model.has_normalizer_spec = true;
  for (const ProtobufField& field : read_protobuf(message)) {
    if (field.number == 2) model.maps_characters = !field.bytes.empty();
    if (field.number == 3) model.add_dummy_prefix = field.value != 0;
    if (field.number == 4) model.removes_extra_spaces = field.value != 0;
    if (field.number == 5) model.escapes_spaces = field.value != 0;
  }
}

SentencePieceModel read_model_proto(std::string_view content) {
  SentencePieceModel model;
  for (const ProtobufField& field : read_protobuf(content)) {
    if (field.number == 1) model.pieces.push_back(read_scored_piece(field.bytes));
    if (field.number == 2) read_trainer_spec(field.bytes, model);
    if (field.number == 3) read_normalizer_spec(field.bytes, model);
  }
  // It comes last.
  if (!model.has_normalizer_spec) throw_invalid("it is cut short, or is no SentencePiece model");
  return model;
}

// Empty if we can run it.
std::string_view find_unsupported(const SentencePieceModel& model) {
  if (!model.is_bpe) return "only SentencePiece models of the kind BPE are supported";
  if (model.maps_characters) return "SentencePiece's table of character mappings is not supported";
  if (model.removes_extra_spaces || model.space_is_suffix || !model.escapes_spaces)
    return "this SentencePiece model's handling of white space is not supported";
  return "";
}

// SentencePiece joins the pair that gives the highest score, and of equal ones the leftmost. Runs
// of spaces have equal scores, and putting the longer first makes the leftmost run grow.
std::vector<Merge> merges_by_score(std::span<const ScoredPiece> pieces) {
  TokenStrings normal;
  std::vector<TokenId> order;
  for (TokenId id = 0; std::cmp_less(id, pieces.size()); ++id) {
    if (pieces[id].type != PieceType::normal) continue;
    normal.set(id, pieces[id].text);
    order.push_back(id);
  }
  std::ranges::sort(order, std::greater(), [&](TokenId id) {
    return std::tuple(pieces[id].score, pieces[id].text.size(), -id);
  });
  std::vector<std::uint32_t> ranks(pieces.size());
  for (std::uint32_t rank = 0; const TokenId id : order) ranks[id] = rank++;
  std::vector<Merge> merges = derive_merges(Vocabulary(std::move(normal)));
  for (Merge& merge : merges) merge.rank = ranks[merge.result];
  return merges;
}

// As the components of a tokenizer.json.
std::string describe_space_handling(const SentencePieceModel& model,
                                    const TokenizerConfig& config) {
  constexpr std::string_view kMarkSpaces =
      R"({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})";
  const bool prepends = config.add_prefix_space.value_or(model.add_dummy_prefix);
  std::string encoding = fmt::format(R"("normalizer": {})", kMarkSpaces);
  if (prepends && (config.class_name == "LlamaTokenizer" || config.legacy == false)) {
    // Unlike SentencePiece, this class puts no second space before one that is there.
    encoding = fmt::format(R"("pre_tokenizer": {{"type": "Metaspace", "replacement": "▁",
                                                 "split": false, "prepend_scheme": "{}"}})",
                           config.legacy == true ? "always" : "first");
  } else if (prepends) {
    encoding = fmt::format(R"("normalizer": {{"type": "Sequence", "normalizers": [
                                {{"type": "Prepend", "prepend": "▁"}}, {}]}})",
                           kMarkSpaces);
  }
  return fmt::format(R"({{{}, "decoder": {{"type": "Sequence", "decoders": [
                           {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
                           {{"type": "ByteFallback"}}, {{"type": "Fuse"}},
                           {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}}}})",
                     encoding, prepends ? 1 : 0);
}

Pipeline make_sentencepiece_pipeline(const SentencePieceModel& model, TokenizerConfig& config) {
  TokenStrings tokens;
  std::vector<AddedToken> added;
  BpeOptions options{.byte_fallback = model.byte_fallback, .fuse_unknown = true};
  for (TokenId id = 0; const auto& [text, score, type] : model.pieces) {
    const bool special = type == PieceType::control || type == PieceType::unknown;
    if (special || type == PieceType::user_defined)
      added.push_back(
          {.id = id, .content = std::string(text), .special = special, .normalized = !special});
    if (type == PieceType::unknown) options.unknown = id;
    if (type == PieceType::unknown) config.name_by_default("unk_token", text);
    if (std::cmp_equal(id, model.bos_id)) config.name_by_default("bos_token", text);
    if (std::cmp_equal(id, model.eos_id)) config.name_by_default("eos_token", text);
    tokens.set(id++, text);
  }
  const Vocabulary vocabulary(std::move(tokens));
  // InternLM's config, for one, gives its markers the ids of unused pieces.
  added = config.merge_added_tokens(std::move(added), vocabulary, TokenizerConfig::OnClash::rename);
  if (const std::string_view cause = find_unsupported(model); !cause.empty())
    return Pipeline::of_unsupported(std::string(cause), vocabulary.tokens(), std::move(added));

  JsonParser parser;
  const JsonFields components(value_or_throw(parser.parse(describe_space_handling(model, config))));
  Pipeline pipeline{.pre_tokenizer = read_pre_tokenizer(components),
                    .model = Bpe(vocabulary, merges_by_score(model.pieces), options)};
  pipeline.decoder =
      read_decoder(components, pipeline.set_tokens(vocabulary.tokens(), std::move(added)));
  // Only now, since pieces are spelled as they are matched, and must not gain the leading space.
  pipeline.normalizer = Normalizer(components);
  config.set_bos_and_eos(pipeline, true);
  return pipeline;
}

}  // namespace

Pipeline read_sentencepiece(const std::filesystem::path& path, std::string_view content,
                            TokenizerConfig& config) {
  return naming_file(
      path, [&] { return make_sentencepiece_pipeline(read_model_proto(content), config); });
}

}  // namespace baton::tokenizer
