// vocab.json and merges.txt. They do not say how a text is split: that belongs to the tokenizer's
// class in `transformers`.

#include "baton/base/file.h"

#include "readers.h"
#include "vocabulary_files.h"

namespace baton::tokenizer {
namespace {

// Without a class, `transformers` goes by the model's type.
std::string_view class_of(const TokenizerConfig& config) {
  if (!config.class_name.empty()) return config.class_name;
  if (config.model_type.starts_with("qwen3_5")) return "Qwen3_5Tokenizer";
  return config.model_type.starts_with("qwen") ? "Qwen2Tokenizer" : "GPT2Tokenizer";
}

// False for a class that we do not know.
bool set_up_splitting(const TokenizerConfig& config, Pipeline& pipeline) {
  const std::string_view name = class_of(config);
  const bool adds_space = config.add_prefix_space.value_or(false);
  JsonParser parser;
  if (config.is_code) return false;
  if (name == "GPT2Tokenizer" || name == "CodeGenTokenizer") {
    pipeline.pre_tokenizer = read_pre_tokenizer(JsonFields(value_or_throw(parser.parse(fmt::format(
        R"({{"pre_tokenizer": {{"type": "ByteLevel", "add_prefix_space": {}}}}})", adds_space)))));
    return true;
  }
  if ((name != "Qwen2Tokenizer" && name != "Qwen3_5Tokenizer") || adds_space) return false;
  pipeline.normalizer =
      Normalizer(JsonFields(value_or_throw(parser.parse(R"({"normalizer": {"type": "NFC"}})"))));
  const ScanRules rules{.max_digits = 1, .marks_are_letters = name == "Qwen3_5Tokenizer"};
  pipeline.pre_tokenizer = {
      .steps = {config.split_regex ? isolate_matches(*config.split_regex) : scan(rules)},
      .byte_level = true};
  return true;
}

std::vector<Merge> read_merge_lines(std::string_view content, const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  content = without_byte_order_mark(content);
  for (std::size_t number = 1; !content.empty(); ++number) {
    const std::string_view line = take_line(content);
    if (line.empty() || line.starts_with("#version")) continue;
    const std::size_t space = std::min(line.find(' '), line.size() - 1);
    const std::string_view first = line.substr(0, space);
    const std::string_view second = line.substr(space + 1);
    const auto left = vocabulary.find(first);
    const auto right = vocabulary.find(second);
    const auto result = vocabulary.find(std::string(first).append(second));
    if (!left || !right || !result)
      throw_invalid("line {} must be two tokens of vocab.json that join to a third", number);
    merges.push_back({*left, *right, *result, static_cast<std::uint32_t>(merges.size())});
  }
  return merges;
}

// A file that has lost its last lines still parses, and would silently give other ids. A whole one
// may still leave a few tokens that two others spell and no merge builds.
void require_all_merges(std::span<const Merge> merges, const Vocabulary& vocabulary) {
  std::vector<bool> is_built(vocabulary.tokens().size());
  for (const Merge& merge : merges) is_built[merge.result] = true;
  TokenId unbuilt = 0;
  for (const Merge& possible : derive_merges(vocabulary)) {
    if (!is_built[possible.result]) ++unbuilt;
    is_built[possible.result] = true;
  }
  if (unbuilt > (merges.empty() ? 0 : 8 + vocabulary.tokens().size() / 200))
    throw_invalid("it is cut short: {} tokens of vocab.json have no merge", unbuilt);
}

}  // namespace

Pipeline read_vocab_and_merges(const std::filesystem::path& path, TokenizerConfig& config) {
  Vocabulary vocabulary;
  read_json_file(path, [&](const JsonFields& root) { vocabulary = read_ids(root.json(), "it"); });
  constexpr std::string_view kEndOfText = "<|endoftext|>";
  if (vocabulary.find(kEndOfText)) {
    config.name_by_default("eos_token", kEndOfText);
    config.name_by_default("unk_token", kEndOfText);
    if (!class_of(config).starts_with("Qwen")) config.name_by_default("bos_token", kEndOfText);
  }
  std::vector<AddedToken> added = config.merge_added_tokens({}, vocabulary);

  Pipeline pipeline;
  if (!set_up_splitting(config, pipeline)) {
    return Pipeline::of_unsupported(
        fmt::format("how the class {} splits text is not known", excerpt(class_of(config))),
        vocabulary.tokens(), std::move(added));
  }
  const std::filesystem::path merges_path = path.parent_path() / "merges.txt";
  const std::string content = value_or_throw(read_file(merges_path));
  naming_file(merges_path, [&] {
    const std::vector<Merge> merges = read_merge_lines(content, vocabulary);
    require_all_merges(merges, vocabulary);
    pipeline.model = Bpe(vocabulary, merges, {.byte_level = true});
  });
  pipeline.decoder = byte_level_decoder(pipeline.set_tokens(vocabulary.tokens(), std::move(added)));
  config.set_bos_and_eos(pipeline, false);
  return pipeline;
}

}  // namespace baton::tokenizer
