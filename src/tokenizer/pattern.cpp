#include "pattern.h"

#include <array>
#include <memory>

#include <pcre2.h>

#include "baton/base/error.h"

#include "regex_syntax.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

constexpr std::size_t kMinJitStackBytes = 32 << 10;
constexpr std::size_t kMaxJitStackBytes = 1 << 20;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// What a thread needs to run any regex.
struct MatchState {
  MatchState() {
    if (!data || !stack || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_jit_stack> stack{
      pcre2_jit_stack_create(kMinJitStackBytes, kMaxJitStackBytes, nullptr), pcre2_jit_stack_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

std::string describe_error(int code) {
  std::array<PCRE2_UCHAR, 160> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

std::shared_ptr<const pcre2_code> compile(std::string_view source) {
  const std::string translated = "(*LF)" + to_pcre2_syntax(source);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(code_units(translated), translated.size(), PCRE2_UTF | PCRE2_MULTILINE, &error,
                    &offset, nullptr),
      pcre2_code_free);
  if (!code) throw_invalid("the regex '{}' is invalid: {}", excerpt(source), describe_error(error));
  // Where executable memory is forbidden this fails, and pcre2_match interprets the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return code;
}

std::optional<ByteRange> search(const pcre2_code& code, std::string_view text, std::size_t from) {
  thread_local const MatchState state;
  const int status = pcre2_match(&code, code_units(text), text.size(), from, PCRE2_NO_UTF_CHECK,
                                 state.data.get(), state.context.get());
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) throw_invalid("the text cannot be tokenized: regex {}", describe_error(status));
  const PCRE2_SIZE* const offsets = pcre2_get_ovector_pointer(state.data.get());
  return ByteRange{offsets[0], offsets[1]};
}

std::optional<ByteRange> find_run(const CodeSet& set, std::size_t max_count, std::string_view text,
                                  std::size_t at) {
  std::size_t begin = at;
  std::size_t count = 0;
  while (at < text.size() && count < max_count) {
    const Character character = character_at(text, at);
    if (set.contains(character.code)) {
      if (count++ == 0) begin = at;
    } else if (count > 0) {
      break;
    }
    at += character.size;
  }
  if (count == 0) return std::nullopt;
  return ByteRange{begin, at};
}

}  // namespace

Pattern Pattern::literal(std::string text) {
  return Pattern([needle = std::move(text)](std::string_view haystack,
                                            std::size_t from) -> std::optional<ByteRange> {
    const std::size_t at = haystack.find(needle, from);
    if (at == std::string_view::npos) return std::nullopt;
    return ByteRange{at, at + needle.size()};
  });
}

Pattern Pattern::regex(std::string_view source) {
  return Pattern([code = compile(source)](std::string_view text, std::size_t from) {
    return search(*code, text, from);
  });
}

Pattern Pattern::run_of(const CodeRanges& set, std::size_t max_count) {
  return Pattern([members = CodeSet(set), max_count](std::string_view text, std::size_t from) {
    return find_run(members, max_count, text, from);
  });
}

Pattern Pattern::read(const JsonFields& component) {
  if (const auto pattern = component.object("pattern")) {
    if (const auto text = pattern->string("String")) return literal(std::string(*text));
    if (const auto source = pattern->string("Regex")) {
      auto compiled = catching([&] { return regex(*source); });
      if (!compiled) pattern->reject("Regex", "is refused: " + compiled.error().message);
      return std::move(*compiled);
    }
  }
  component.reject("pattern", "must hold a String or a Regex");
}

std::optional<ByteRange> Pattern::find_after(std::string_view text, ByteRange previous) const {
  const std::size_t at = previous.end;
  const auto match = find_(text, at);
  // An empty match does not count where the last match ended.
  if (!match || match->end > at) return match;
  if (at == text.size()) return std::nullopt;
  return find_(text, at + character_at(text, at).size);
}

}  // namespace baton::tokenizer
