// Arguments that the model writes as JSON. They are passed on untouched, even if they are broken.

#include "baton/base/json.h"

#include "reply/call_reader.h"

namespace baton::chat {
namespace {

// Finds where one JSON value ends, so that a marker inside a string is not taken for one.
class JsonValue {
 public:
  // Returns whether it has ended. Outside a string, `closer` ends it early.
  bool read(Scanner& scanner, std::string_view closer, std::string& out) {
    if (std::string space; !begun_ && !scanner.next({}, space)) return false;
    begun_ = true;
    while (true) {
      const auto found = in_string_ ? scanner.until({R"(\\)", R"(\")", "\""}, out)
                                    : scanner.until({closer, "\"", "{", "[", "}", "]", ","}, out);
      if (!found) return false;
      if (found->empty()) return true;
      if (found == closer ||
          (!in_string_ && depth_ == 0 && std::string_view("}],").contains(*found))) {
        scanner.unread(*found);
        return is_whole_ = true;
      }
      out += *found;
      if (found == "\"") in_string_ = !in_string_;
      if (found == "{" || found == "[") ++depth_;
      if (found == "}" || found == "]") --depth_;
      if (!in_string_ && depth_ == 0) return is_whole_ = true;
    }
  }

  bool is_whole() const { return is_whole_; }

 private:
  bool begun_ = false;
  bool in_string_ = false;
  bool is_whole_ = false;
  std::size_t depth_ = 0;
};

std::string_view closer_of(const CallSyntax& syntax) {
  for (const std::string* marker : {&syntax.call_close, &syntax.call_open, &syntax.section_close}) {
    if (!marker->empty()) return *marker;
  }
  return syntax.section_open;
}

std::optional<std::string> as_string(std::string_view json) {
  JsonParser parser;
  const auto text = parser.parse(json).value_or(Json()).string();
  return text ? std::optional<std::string>(*text) : std::nullopt;
}

class JsonBody final : public CallBody {
 public:
  explicit JsonBody(Parsing& parsing) : parsing_(parsing) {}

  bool step() override {
    std::string text;
    const bool ended = value_.read(parsing_.scanner, closer_of(parsing_.markup.calls), text);
    parsing_.parts.add_arguments(text);
    if (!ended) return false;
    parsing_.parts.close_call(parsing_.cut_short && !value_.is_whole());
    return end();
  }

 private:
  Parsing& parsing_;
  JsonValue value_;
};

class ObjectBody final : public CallBody {
 public:
  ObjectBody(Parsing& parsing, bool only_declared)
      : parsing_(parsing), syntax_(parsing.markup.calls), only_declared_(only_declared) {}

  bool step() override { return (this->*state_)(); }

 private:
  using State = bool (ObjectBody::*)();

  // Goes to `state` if `marker` comes next, and else ends the object.
  bool expect(std::string_view marker, State state) {
    const auto found = scanner_.next({marker}, space_);
    if (!found) return false;
    state_ = state;
    return !found->empty() || end_object(false);
  }

  bool read_brace() { return expect("{", &ObjectBody::read_separator); }

  bool read_separator() {
    const auto found = scanner_.next({",", "}", "\""}, space_);
    if (!found) return false;
    if (found->empty() || found == "}") return end_object(found == "}");
    key_.clear();
    if (found == "\"") state_ = &ObjectBody::read_key;
    return true;
  }

  bool read_key() {
    const auto found = scanner_.until({"\""}, key_, kMaxNameBytes);
    if (!found) return false;
    // An answer that is JSON must not wait to be told from a call.
    const bool is_answer = syntax_.needs_no_marker && !opened_ && !is_part_of_a_call();
    state_ = &ObjectBody::read_colon;
    return (!found->empty() && !is_answer) || end_object(false);
  }

  bool read_colon() {
    if (syntax_.name_key.empty() && !opened_) return open_call(std::exchange(key_, "arguments"));
    return expect(":", &ObjectBody::choose_way);
  }

  // Arguments are held if they come before the name, or are not written as an object.
  bool choose_way() {
    const auto found = scanner_.next({"{"}, space_);
    if (!found) return false;
    scanner_.unread(*found);
    streams_ = opened_ && holds_arguments() && !arguments_ && !found->empty();
    value_ = {};
    state_ = &ObjectBody::read_value;
    return true;
  }

  bool read_value() {
    const bool ended = value_.read(scanner_, closer_of(syntax_), text_);
    if (streams_) parsing_.parts.add_arguments(std::exchange(text_, {}));
    if (!ended) return false;
    state_ = &ObjectBody::read_separator;
    const std::string text = std::exchange(text_, {});
    if (key_ == syntax_.name_key && !opened_) return open_call(as_string(text).value_or(""));
    if (holds_arguments() && !arguments_) {
      arguments_ = text == "null" ? "" : as_string(text).value_or(text);
    } else if (!is_bookkeeping(text)) {
      others_ += fmt::format("{}\"{}\": {}", others_.empty() ? "{" : ", ", key_, text);
    }
    return true;
  }

  bool open_call(const std::string& written) {
    std::string name(declared_name(written, parsing_.plan));
    if (!is_tool_name(name) || !parsing_.plan.allows(name) ||
        (only_declared_ && !parsing_.plan.tools.contains(name)))
      return end_object(false);
    scanner_.stop_recording();
    parsing_.parts.open_call(std::move(name), "", syntax_.ids);
    return opened_ = true;
  }

  bool end_object(bool is_whole) {
    if (!opened_) return end();
    if (!is_whole && !arguments_ && others_.empty()) {
      state_ = &ObjectBody::read_rest;
      return true;
    }
    const bool cut_short = !is_whole && parsing_.is_at_cut();
    // Some models put the arguments beside the name.
    if (!arguments_ && !others_.empty()) arguments_ = others_ + (cut_short ? "" : "}");
    parsing_.parts.add_arguments(arguments_.value_or(""));
    parsing_.parts.close_call(cut_short);
    return end();
  }

  // The object is broken before its arguments. They go out as they are, so that it shows.
  bool read_rest() {
    const auto found = scanner_.until({closer_of(syntax_)}, text_);
    parsing_.parts.add_arguments(std::exchange(text_, {}));
    if (!found) return false;
    scanner_.unread(*found);
    parsing_.parts.close_call(parsing_.is_at_cut());
    return end();
  }

  bool is_bookkeeping(std::string_view value) const {
    const bool writes_ids = syntax_.ids != CallSyntax::Ids::any || syntax_.name == kLearned;
    return (writes_ids && (key_ == "id" || key_.ends_with("call_id"))) ||
           (key_ == "type" && value == R"("function")");
  }
  bool holds_arguments() const {
    return key_ == "arguments" || key_ == "parameters" || key_ == syntax_.arguments_key;
  }
  bool is_part_of_a_call() const { return holds_arguments() || key_ == "name" || key_ == "type"; }

  Parsing& parsing_;
  const CallSyntax& syntax_;
  bool only_declared_;
  Scanner& scanner_ = parsing_.scanner;
  State state_ = &ObjectBody::read_brace;
  bool opened_ = false;
  bool streams_ = false;
  JsonValue value_;
  std::string space_;
  std::string key_;
  std::string text_;
  std::optional<std::string> arguments_;  // what of them has not been passed on
  std::string others_;
};

}  // namespace

std::unique_ptr<CallBody> make_json_body(Parsing& parsing) {
  return std::make_unique<JsonBody>(parsing);
}

std::unique_ptr<CallBody> make_object_body(Parsing& parsing, bool only_declared) {
  return std::make_unique<ObjectBody>(parsing, only_declared);
}

}  // namespace baton::chat
