#include "normalizer.h"

#include <algorithm>

#include "baton/base/base64.h"

#include "character_map.h"
#include "component.h"
#include "normal_form.h"
#include "pattern.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

using Step = Normalizer::Step;

Step replace(Pattern pattern, std::string_view content) {
  return [pattern = std::move(pattern), content = std::string(content)](Rewriter& rewriter) {
    const std::string_view text = rewriter.text();
    pattern.for_each_match(text, [&](ByteRange match) {
      // In `tokenizers` a replacement stands for the last character of its match.
      if (match.begin == 0 && match.end > character_at(text, 0).size) rewriter.lose_start();
      rewriter.replace(match, content);
    });
  };
}

Step prepend(std::string_view prefix) {
  return [prefix = std::string(prefix)](Rewriter& rewriter) {
    if (!rewriter.text().empty()) rewriter.replace({0, 0}, prefix);
  };
}

Step strip(bool left, bool right) {
  return [left, right](Rewriter& rewriter) {
    const std::string_view text = rewriter.text();
    const std::size_t begin = left ? spaces().skip(text, 0) : 0;
    const std::size_t end = right ? std::max(begin, spaces().skip_back(text)) : text.size();
    if (begin > 0) rewriter.replace({0, begin}, "");
    if (end < text.size()) rewriter.replace({end, text.size()}, "");
  };
}

Step lowercase() {
  return [pairs = lowercase_pairs()](Rewriter& rewriter) {
    const std::string_view text = rewriter.text();
    for (std::size_t at = 0; at < text.size();) {
      const auto [code, size] = character_at(text, at);
      std::string lowered;
      auto pair = std::ranges::lower_bound(pairs, std::pair(code, U'\0'));
      for (; pair != pairs.end() && pair->first == code; ++pair) append_utf8(pair->second, lowered);
      if (!lowered.empty()) rewriter.replace({at, at + size}, lowered);
      at += size;
    }
  };
}

Step pad_with_spaces(CharacterSet set) {
  return [pattern = Pattern::run_of(ranges_of(set))](Rewriter& rewriter) {
    pattern.for_each_match(rewriter.text(), [&](ByteRange match) {
      rewriter.replace(match, fmt::format(" {} ", slice(rewriter.text(), match)));
    });
  };
}

void add_bert_steps(const JsonFields& fields, std::vector<Step>& steps) {
  const auto each = [](const CodeRanges& set, std::string_view content) {
    return replace(Pattern::run_of(set), content);
  };
  if (fields.boolean("clean_text").value_or(true)) {
    steps.push_back(each(ranges_of(CharacterSet::bert_control), ""));
    steps.push_back(each(ranges_of(CharacterSet::space) & ~CodeRanges(' ', ' '), " "));
  }
  if (fields.boolean("handle_chinese_chars").value_or(true))
    steps.push_back(pad_with_spaces(CharacterSet::bert_chinese));
  const bool lowers = fields.boolean("lowercase").value_or(true);
  if (fields.boolean("strip_accents").value_or(lowers)) {
    steps.emplace_back(NormalForm(/*composed=*/false, /*compatibility=*/false));
    steps.push_back(each(ranges_of(CharacterSet::bert_accent), ""));
  }
  if (lowers) steps.push_back(lowercase());
}

Step read_step(std::string_view type, const JsonFields& fields) {
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return NormalForm(type.ends_with('C'), type.contains('K'));
  }
  if (type == "Replace") return replace(Pattern::read(fields), fields.required_string("content"));
  if (type == "Prepend") return prepend(fields.required_string("prepend"));
  if (type == "Strip") {
    return strip(fields.boolean("strip_left").value_or(true),
                 fields.boolean("strip_right").value_or(true));
  }
  if (type == "StripAccents") return replace(Pattern::run_of(ranges_of(CharacterSet::accent)), "");
  if (type == "Lowercase") return lowercase();
  if (type == "Precompiled")
    return CharacterMap(decode_base64(fields.required_string("precompiled_charsmap")).value_or(""));
  refuse(fields);
}

}  // namespace

Normalizer::Normalizer(const JsonFields& file) {
  for_each_component(file, "normalizer", "normalizers",
                     [&](std::string_view type, const JsonFields& fields) {
                       if (type == "BertNormalizer") return add_bert_steps(fields, steps_);
                       steps_.push_back(read_step(type, fields));
                     });
}

bool Normalizer::has_only_normal_forms() const {
  return std::ranges::all_of(steps_,
                             [](const Step& step) { return step.target<NormalForm>() != nullptr; });
}

void Normalizer::apply(Rewriter& rewriter) const {
  for (const Step& step : steps_) {
    step(rewriter);
    rewriter.finish_pass();
  }
}

}  // namespace baton::tokenizer
