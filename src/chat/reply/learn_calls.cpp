#include "reply/learn_calls.h"

#include <vector>

#include "baton/base/json.h"
#include "baton/base/text.h"

#include "reply/pieces.h"

namespace baton::chat {
namespace {

using Body = CallSyntax::Body;

constexpr std::size_t kNowhere = std::string_view::npos;

// What stands around the calls and between them. Each call runs from its name, or from its object's
// brace, to the end of its arguments.
struct Gaps {
  std::string_view before;
  std::string_view between;  // empty if there is one call
  std::string_view after;
};

// Finds where the first call at or after `from` lies, and fills in what it shows of the syntax.
using FindCall = std::optional<ByteRange> (*)(std::string_view, std::size_t from, CallSyntax&);

// The JSON object that begins at `at`.
std::optional<std::string_view> object_at(std::string_view text, std::size_t at) {
  JsonParser parser;
  for (std::size_t end = text.find('}', at); end != kNowhere; end = text.find('}', end + 1)) {
    if (parser.parse(text.substr(at, end + 1 - at))) return text.substr(at, end + 1 - at);
  }
  return std::nullopt;
}

std::optional<ByteRange> find_object(std::string_view text, std::size_t from, CallSyntax& syntax) {
  const std::size_t name = text.find(fmt::format("\"{}\"", kSampleTool), from);
  for (std::size_t at = from; name != kNowhere && (at = text.find('{', at)) < name; ++at) {
    const auto object = object_at(text, at);
    if (!object || at + object->size() < name) continue;
    JsonParser parser;
    syntax = {.body = Body::object, .name_key = ""};
    for (const auto& [key, value] : parser.parse(*object)->members()) {
      if (value.string() == kSampleTool) syntax.name_key = key;
      if (value.text() == kSampleArguments && key != kSampleTool) syntax.arguments_key = key;
    }
    return ByteRange{at, at + object->size()};
  }
  return std::nullopt;
}

std::optional<ByteRange> find_json(std::string_view text, std::size_t from, CallSyntax& syntax) {
  const std::size_t name = text.find(kSampleTool, from);
  const std::size_t brace = text.find('{', name);
  const auto object = object_at(text, brace);
  if (!object) return std::nullopt;
  const std::size_t name_end = name + kSampleTool.size();
  syntax = {.name_close = std::string(text.substr(name_end, brace - name_end))};
  return ByteRange{name, brace + object->size()};
}

// The four texts between the sample's name, keys and values.
std::optional<std::pair<ByteRange, std::vector<std::string_view>>> split_at_sample(
    std::string_view text, std::size_t from) {
  const std::size_t name = text.find(kSampleTool, from);
  if (name == kNowhere) return std::nullopt;
  std::vector<std::string_view> gaps;
  std::size_t end = name + kSampleTool.size();
  for (const std::string_view word : {"zalpha", "zvalue", "zbeta", "7351"}) {
    const std::size_t at = text.find(word, end);
    if (at == kNowhere) return std::nullopt;
    gaps.push_back(text.substr(end, at - end));
    end = at + word.size();
  }
  return std::pair(ByteRange{name, end}, gaps);
}

std::optional<ByteRange> find_bare(std::string_view text, std::size_t from, CallSyntax& syntax) {
  const auto split = split_at_sample(text, from);
  if (!split) return std::nullopt;
  const auto& [call, gaps] = *split;
  if (!gaps[0].ends_with('{') || !gaps[1].starts_with(':') ||
      !text.substr(call.end).starts_with('}'))
    return std::nullopt;
  syntax = {.body = Body::bare,
            .name_close = std::string(gaps[0].substr(0, gaps[0].size() - 1)),
            .string_quote = std::string(trimmed(gaps[1].substr(1)))};
  return ByteRange{call.begin, call.end + 1};
}

// The attribute is the word in which the text after a string's key differs from a number's.
void learn_key_close(std::string_view of_string, std::string_view of_number, CallSyntax& syntax) {
  if (of_string == of_number) {
    const std::string_view tag = pieces::first(of_string);
    syntax.key_close = tag;
    syntax.value_open = of_string.substr(tag.size());
    return;
  }
  const auto is_letter = [](unsigned char byte) { return std::isalpha(byte) != 0; };
  std::size_t start = std::ranges::mismatch(of_string, of_number).in1 - of_string.begin();
  while (start > 0 && is_letter(of_string[start - 1])) --start;
  const auto word_of = [&](std::string_view text) {
    return std::string(text.begin() + start,
                       std::find_if_not(text.begin() + start, text.end(), is_letter));
  };
  syntax.key_close = of_string.substr(0, start);
  syntax.string_attribute = word_of(of_string);
  syntax.other_attribute = word_of(of_number);
  syntax.value_open = of_string.substr(start + syntax.string_attribute.size());
}

std::optional<ByteRange> find_tagged(std::string_view text, std::size_t from, CallSyntax& syntax) {
  const auto split = split_at_sample(text, from);
  if (!split) return std::nullopt;
  const auto& [call, gaps] = *split;
  const std::size_t pad = gaps[1].ends_with('\n') && gaps[2].starts_with('\n') ? 1 : 0;
  std::string_view key_open = pieces::common_end(gaps[0], gaps[2]);
  key_open.remove_prefix(std::min(key_open.find_first_not_of(kWhiteSpace), key_open.size()));
  const std::string_view value_close = gaps[2].substr(0, gaps[2].size() - key_open.size());
  const std::size_t close_at = text.find(trimmed(value_close), call.end);
  if (key_open.empty() || trimmed(value_close).empty() || close_at == kNowhere ||
      gaps[3].size() <= pad || gaps[1].size() <= pad)
    return std::nullopt;
  syntax = {.body = Body::tagged,
            .name_close = std::string(gaps[0].substr(0, gaps[0].size() - key_open.size())),
            .key_open = std::string(key_open),
            .value_close = std::string(value_close.substr(pad)),
            .pads_values = pad == 1};
  learn_key_close(gaps[1].substr(0, gaps[1].size() - pad), gaps[3].substr(0, gaps[3].size() - pad),
                  syntax);
  const std::size_t end = text.substr(call.end).starts_with(value_close)
                              ? call.end + value_close.size()
                              : close_at + trimmed(value_close).size();
  return ByteRange{call.begin, end};
}

void learn_frame(Gaps gaps, CallSyntax& syntax) {
  if (syntax.body == Body::object && trimmed(gaps.before).ends_with('[') &&
      trimmed(gaps.after).starts_with(']')) {
    syntax.is_list = true;
    syntax.section_open = gaps.before.substr(0, gaps.before.rfind('['));
    syntax.separator = ", ";
    syntax.section_close = gaps.after.substr(gaps.after.find(']') + 1);
    return;
  }
  const std::string joined = fmt::format("{}{}", gaps.after, gaps.before);
  std::string_view between = gaps.between.empty() ? joined : gaps.between;
  std::string_view open = pieces::common_end(gaps.before, between);
  // If each call has two tags around it, the outer one counts as a section of one call. The parser
  // then does without the white space between the two, and without the outer one.
  const bool is_doubled = open == gaps.before && pieces::is_tag(pieces::first(open)) &&
                          pieces::from_last_tag(open) != open;
  if (is_doubled) open.remove_prefix(pieces::first(open).size());
  between.remove_suffix(open.size());
  std::string_view close = pieces::common_start(gaps.after, between);
  if (is_doubled && close != pieces::first(close)) close = pieces::first(close);
  syntax.section_open = gaps.before.substr(0, gaps.before.size() - open.size());
  syntax.call_open = open;
  syntax.call_close = close;
  syntax.separator = between.substr(close.size());
  syntax.section_close = gaps.after.substr(close.size());
  // A section needs a marker, and so does a call's beginning.
  if (trimmed(syntax.call_open).empty() && syntax.body != Body::object)
    syntax.call_open = std::exchange(syntax.section_open, "");
  if (trimmed(syntax.call_open).empty()) syntax.call_open.clear();
}

}  // namespace

std::optional<CallSyntax> learn_calls(std::string_view written) {
  for (const FindCall find : {find_object, find_json, find_bare, find_tagged}) {
    CallSyntax syntax;
    const auto first = find(written, 0, syntax);
    if (!first) continue;
    const auto second = find(written, first->end, syntax);
    learn_frame({written.substr(0, first->begin),
                 second ? written.substr(first->end, second->begin - first->end) : "",
                 written.substr(second.value_or(*first).end)},
                syntax);
    // Without a marker, any answer could be taken for a call.
    if (trimmed(syntax.opener()).size() < 3) return std::nullopt;
    return syntax;
  }
  return std::nullopt;
}

}  // namespace baton::chat
