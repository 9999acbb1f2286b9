#include "pre_tokenizer.h"

#include <algorithm>
#include <limits>

#include "byte_alphabet.h"
#include "component.h"
#include "pattern.h"
#include "scanner.h"

namespace baton::tokenizer {
namespace {

constexpr std::size_t kAnyCount = std::numeric_limits<std::size_t>::max();

// What becomes of a delimiter.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const JsonFields& fields) {
  const std::string_view name = fields.string("behavior").value_or("Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  refuse(fields, "behavior");
}

// Turns the delimiters of a text, and the spans between them, into pieces.
class SpanJoiner {
 public:
  SpanJoiner(std::string_view text, Behavior behavior, PieceSink& out)
      : text_(text), behavior_(behavior), out_(out) {}

  std::size_t end() const { return end_; }

  // The span starts where the last one ended.
  void add_span(std::size_t end, bool is_delimiter) {
    if (!joins_previous(is_delimiter)) finish_piece();
    end_ = end;
    if (is_delimiter && behavior_ == Behavior::removed) begin_ = end;
    after_delimiter_ = is_delimiter;
  }

  void finish_piece() {
    if (end_ > begin_) out_.push(text_.substr(begin_, end_ - begin_));
    begin_ = end_;
  }

 private:
  bool joins_previous(bool is_delimiter) const {
    if (behavior_ == Behavior::merged_with_previous) return is_delimiter && !after_delimiter_;
    if (behavior_ == Behavior::merged_with_next) return !is_delimiter && after_delimiter_;
    return behavior_ == Behavior::contiguous && is_delimiter == after_delimiter_;
  }

  std::string_view text_;
  Behavior behavior_;
  PieceSink& out_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool after_delimiter_ = false;
};

// With `invert`, the delimiters are the spans between the matches.
SplitStep split(Pattern pattern, Behavior behavior, bool invert = false) {
  return [=, pattern = std::move(pattern)](std::string_view text, bool, PieceSink& out) {
    SpanJoiner joiner(text, behavior, out);
    pattern.for_each_match(text, [&](ByteRange match) {
      if (match.begin > joiner.end()) joiner.add_span(match.begin, invert);
      joiner.add_span(match.end, !invert);
    });
    if (text.size() > joiner.end()) joiner.add_span(text.size(), invert);
    joiner.finish_piece();
  };
}

SplitStep split_on(CharacterSet set, Behavior behavior, std::size_t max_count = 1) {
  return split(Pattern::run_of(ranges_of(set), max_count), behavior);
}

struct ScanStep {
  void operator()(std::string_view text, bool /*starts_prompt*/, PieceSink& out) const {
    scanner.split(text, out);
  }

  Scanner scanner;
};

const ScanRules* find_scan_rules(std::string_view regex) {
  const auto known = std::ranges::find(known_patterns(), regex, &KnownPattern::regex);
  return known == known_patterns().end() ? nullptr : &known->rules;
}

// Hands on a piece that does not outlive the caller.
void push_temporary(const std::string& piece, PieceSink& out) {
  out.push(piece);
  out.flush();
}

void add_prefix_space(std::string_view text, bool /*starts_prompt*/, PieceSink& out) {
  if (text.starts_with(' ')) return out.push(text);
  push_temporary(" " + std::string(text), out);
}

void spell_in_byte_alphabet(std::string_view text, bool /*starts_prompt*/, PieceSink& out) {
  push_temporary(spell_bytes(text), out);
}

SplitStep mark_spaces(std::string_view marker, PrependScheme scheme) {
  return [marker = std::string(marker), scheme](std::string_view text, bool starts_prompt,
                                                PieceSink& out) {
    const bool prepends =
        scheme == PrependScheme::always || (scheme == PrependScheme::first && starts_prompt);
    std::string marked;
    if (prepends && !text.starts_with(' ') && !text.starts_with(marker)) marked = marker;
    for (const char byte : text) {
      if (byte == ' ') {
        marked += marker;
      } else {
        marked += byte;
      }
    }
    push_temporary(marked, out);
  };
}

void add_metaspace(const JsonFields& fields, std::vector<SplitStep>& steps) {
  const std::string marker(fields.required_string("replacement"));
  steps.push_back(mark_spaces(marker, read_prepend_scheme(fields)));
  if (fields.boolean("split").value_or(true)) {
    steps.push_back(split(Pattern::literal(marker), Behavior::merged_with_next));
  }
}

void add_byte_level(const JsonFields& fields, std::vector<SplitStep>& steps) {
  if (fields.boolean("add_prefix_space").value_or(true)) steps.emplace_back(add_prefix_space);
  if (fields.boolean("use_regex").value_or(true)) steps.push_back(scan(kGpt2Rules));
}

SplitStep read_split(const JsonFields& fields) {
  const Behavior behavior = read_behavior(fields);
  const bool invert = fields.boolean("invert").value_or(false);
  if (const auto* rules = find_scan_rules(fields["pattern"]["Regex"].string().value_or(""))) {
    // Keeping only the matches is the same as isolating them, if they cover every text.
    const bool covers_all = rules->style != ScanRules::Style::deepseek;
    if (behavior == Behavior::isolated || (behavior == Behavior::removed && invert && covers_all)) {
      return scan(*rules);
    }
  }
  return split(Pattern::read(fields), behavior, invert);
}

void add_steps(std::string_view type, const JsonFields& fields, std::vector<SplitStep>& steps) {
  if (type == "Split") {
    steps.push_back(read_split(fields));
  } else if (type == "ByteLevel") {
    add_byte_level(fields, steps);
  } else if (type == "Metaspace") {
    add_metaspace(fields, steps);
  } else if (type == "Digits") {
    const bool individual = fields.boolean("individual_digits").value_or(false);
    steps.push_back(split_on(CharacterSet::digit, Behavior::isolated, individual ? 1 : kAnyCount));
  } else if (type == "Punctuation") {
    steps.push_back(split_on(CharacterSet::punctuation, read_behavior(fields)));
  } else if (type == "CharDelimiterSplit") {
    const std::string delimiter(fields.required_string("delimiter"));
    steps.push_back(split(Pattern::literal(delimiter), Behavior::removed));
  } else if (type == "WhitespaceSplit") {
    steps.push_back(split_on(CharacterSet::space, Behavior::removed));
  } else if (type == "BertPreTokenizer") {
    steps.push_back(split_on(CharacterSet::space, Behavior::removed));
    steps.push_back(split_on(CharacterSet::punctuation, Behavior::isolated));
  } else if (type == "Whitespace") {
    steps.push_back(split_on(CharacterSet::space, Behavior::removed));
    steps.push_back(split_on(CharacterSet::word, Behavior::isolated, kAnyCount));
  } else {
    refuse(fields);
  }
}

}  // namespace

bool PreTokenizer::begins_with_scan() const {
  return !steps.empty() && steps[0].target<ScanStep>() != nullptr;
}

PreTokenizer read_pre_tokenizer(const JsonFields& file) {
  PreTokenizer result;
  for_each_component(file, "pre_tokenizer", "pretokenizers",
                     [&](std::string_view type, const JsonFields& fields) {
                       // A step after ByteLevel sees the spelling, so it has to be made.
                       if (result.byte_level) result.steps.emplace_back(spell_in_byte_alphabet);
                       add_steps(type, fields, result.steps);
                       result.byte_level = type == "ByteLevel";
                     });
  return result;
}

SplitStep scan(const ScanRules& rules) {
  return ScanStep{Scanner(rules)};
}

SplitStep isolate_matches(std::string_view regex) {
  const ScanRules* rules = find_scan_rules(regex);
  return rules != nullptr ? scan(*rules) : split(Pattern::regex(regex), Behavior::isolated);
}

PrependScheme read_prepend_scheme(const JsonFields& metaspace) {
  if (metaspace.boolean("add_prefix_space") == false) return PrependScheme::never;
  const std::string_view name = metaspace.string("prepend_scheme").value_or("always");
  if (name == "never") return PrependScheme::never;
  if (name == "first") return PrependScheme::first;
  if (name == "always") return PrependScheme::always;
  refuse(metaspace, "prepend_scheme");
}

}  // namespace baton::tokenizer
