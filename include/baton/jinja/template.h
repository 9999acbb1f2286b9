#pragma once

#include <ctime>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "baton/base/error.h"
#include "baton/base/text.h"
#include "baton/jinja/limits.h"
#include "baton/jinja/value.h"

namespace baton::jinja {

struct Program;
struct Resume;

// A later entry overrides an earlier one.
using Variables = std::vector<std::pair<std::string, Value>>;

struct Rendered {
  std::string text;
  std::vector<ByteRange> user_text;  // sorted, disjoint and non-empty
};

// A Jinja template, as `transformers` runs it. Many threads may render one at the same time.
//
// Errors have the kind `invalid` and start with "line N: ". The exception is a message that the
// template gives to raise_exception, which is meant for the client and is passed on as it is.
class Template {
 public:
  static Result<Template> parse(std::string_view source);

  // `now` is the local time that strftime_now sees. Room is made for `expected_bytes` at once. With
  // `resume`, the text may lack its beginning.
  Result<Rendered> render(const Variables& variables, const std::tm& now, const Limits& limits = {},
                          std::size_t expected_bytes = 0, Resume* resume = nullptr) const;

  // vLLM's test for "takes content parts": the syntax tree loops over a message's content.
  bool loops_over_message_content() const;

 private:
  explicit Template(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

}  // namespace baton::jinja
