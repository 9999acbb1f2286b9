#include "decoder.h"

#include <array>
#include <functional>

#include "byte_alphabet.h"
#include "component.h"
#include "pattern.h"
#include "pre_tokenizer.h"
#include "rewriter.h"

namespace baton::tokenizer {
namespace {

using TokenEdit = std::function<std::string(std::string_view token, bool is_first)>;

// The decoders that can run on a stream come in this order: edits to each token, then tokens to
// bytes, then joining, then a strip at the start.
struct Plan {
  std::vector<TokenEdit> edits;
  bool first_differs = false;
  bool byte_level = false;
  bool byte_fallback = false;
  bool fused = false;
  std::string strip_character;
  std::uint32_t strip_count = 0;
};

std::string replace_all(std::string_view text, const Pattern& pattern, std::string_view content) {
  Rewriter rewriter(text);
  pattern.for_each_match(text, [&](ByteRange match) { rewriter.replace(match, content); });
  rewriter.finish_pass();
  return std::string(rewriter.text());
}

TokenEdit replace(const JsonFields& fields) {
  return
      [pattern = Pattern::read(fields), content = std::string(fields.required_string("content"))](
          std::string_view token, bool) { return replace_all(token, pattern, content); };
}

TokenEdit metaspace(const JsonFields& fields) {
  return [marker = Pattern::literal(std::string(fields.required_string("replacement"))),
          prepends = read_prepend_scheme(fields) != PrependScheme::never](std::string_view token,
                                                                          bool is_first) {
    return replace_all(token, marker, is_first && prepends ? "" : " ");
  };
}

TokenEdit word_piece(const JsonFields& fields) {
  return
      [prefix = std::string(fields.string("prefix").value_or("##")),
       cleans = fields.boolean("cleanup").value_or(true)](std::string_view token, bool is_first) {
        const bool continues = !is_first && token.starts_with(prefix);
        const std::string_view text = token.substr(continues ? prefix.size() : 0);
        constexpr auto kClitics =
            std::to_array<std::string_view>({".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"});
        const auto begins_it = [&](std::string_view clitic) { return text.starts_with(clitic); };
        const bool joins =
            is_first || continues || (cleans && std::ranges::any_of(kClitics, begins_it));
        return std::string(joins ? "" : " ").append(text);
      };
}

struct Strip {
  explicit Strip(const JsonFields& fields)
      : character(fields.required_string("content")),
        start(fields.integer("start", 0).value_or(0)),
        stop(fields.integer("stop", 0).value_or(0)) {
    if (character.empty()) fields.reject("content", "must be a character");
  }

  std::string operator()(std::string_view token, bool /*is_first*/) const {
    const std::size_t size = character.size();
    for (auto n = start; n > 0 && token.starts_with(character); --n) token.remove_prefix(size);
    for (auto n = stop; n > 0 && token.ends_with(character); --n) token.remove_suffix(size);
    return std::string(token);
  }

  std::string character;
  std::uint32_t start;
  std::uint32_t stop;
};

void add_to_plan(std::string_view type, const JsonFields& fields, Plan& plan) {
  const bool sees_tokens = !plan.fused && !plan.byte_fallback;
  if (type == "Fuse") {
    plan.fused = true;
  } else if (type == "Strip" && plan.fused && plan.strip_count == 0) {
    const Strip strip(fields);
    if (strip.stop > 0) fields.reject("stop", "must be 0 once the tokens are joined");
    plan.strip_character = strip.character;
    plan.strip_count = strip.start;
  } else if (!sees_tokens) {
    fields.reject("type", fmt::format("is '{}', which is not supported this late", type));
  } else if (type == "ByteLevel") {
    plan.byte_level = plan.fused = true;
  } else if (type == "ByteFallback") {
    plan.byte_fallback = true;
  } else if (type == "Replace") {
    plan.edits.push_back(replace(fields));
  } else if (type == "Strip") {
    plan.edits.emplace_back(Strip(fields));
  } else if (type == "Metaspace" || type == "WordPiece") {
    plan.edits.push_back(type == "Metaspace" ? metaspace(fields) : word_piece(fields));
    plan.first_differs = true;
  } else {
    refuse(fields);
  }
}

std::pair<TokenKind, std::string> decode_token(const Plan& plan, std::string_view spelling,
                                               bool is_first) {
  if (spelling.empty()) return {TokenKind::none, ""};
  std::string text(spelling);
  for (const TokenEdit& edit : plan.edits) text = edit(text, is_first);
  if (plan.byte_level) return {TokenKind::bytes, spelled_bytes(text).value_or(text)};
  if (const auto byte = fallback_byte(text); byte && plan.byte_fallback) {
    return {TokenKind::fallback_byte, std::string(1, *byte)};
  }
  return {TokenKind::text, text};
}

Decoder apply_plan(const Plan& plan, const TokenStrings& spellings) {
  Decoder decoder{.strip_character = plan.strip_character, .strip_count = plan.strip_count};
  for (TokenId id = 0; id < spellings.size(); ++id) {
    const auto [kind, text] = decode_token(plan, spellings[id], false);
    decoder.kinds.push_back(kind);
    decoder.texts.set(id, text);
    if (!plan.first_differs) continue;
    std::string first = decode_token(plan, spellings[id], true).second;
    if (first != text) decoder.first_texts.emplace(id, std::move(first));
  }
  return decoder;
}

}  // namespace

Decoder read_decoder(const JsonFields& file, const TokenStrings& spellings) {
  Plan plan;
  for_each_component(
      file, "decoder", "decoders",
      [&](std::string_view type, const JsonFields& fields) { add_to_plan(type, fields, plan); });
  Decoder decoder = apply_plan(plan, spellings);
  if (!file["decoder"].is_set()) decoder.separator = " ";
  return decoder;
}

Decoder byte_level_decoder(const TokenStrings& spellings) {
  return apply_plan({.byte_level = true}, spellings);
}

}  // namespace baton::tokenizer
