// Arguments as Gemma writes them: {key:QUOTE text QUOTE,other:[1,true]}. They are passed on as
// JSON.

#include "baton/base/json_writer.h"

#include "reply/call_reader.h"
#include "reply/typed_value.h"

namespace baton::chat {
namespace {

class BareBody final : public CallBody {
 public:
  explicit BareBody(Parsing& parsing) : parsing_(parsing), syntax_(parsing.markup.calls) {}

  bool step() override {
    const bool went_on = (this->*state_)();
    if (!has_ended()) parsing_.parts.add_arguments(std::exchange(json_, {}));
    return went_on;
  }

 private:
  using State = bool (BareBody::*)();

  bool enter(State state) {
    state_ = state;
    return true;
  }

  bool wants_key() const { return closers_.ends_with('}') && !has_key_; }

  bool read_brace() {
    const auto found = scanner_.next({"{"}, word_);
    if (!found) return false;
    word_.clear();
    if (found->empty()) return end_call(parsing_.is_at_cut());
    open('{');
    return enter(&BareBody::read_structure);
  }

  bool read_structure() {
    const auto found = scanner_.until({syntax_.string_quote, syntax_.call_close, ",", "}", "]", "{",
                                       "[", "\"", wants_key() ? ":" : ""},
                                      word_);
    if (!found) return false;
    if (found->empty() && parsing_.cut_short) return end_call(true);
    if (found->empty() || found == syntax_.call_close) {
      end_value();
      while (!closers_.empty()) close();
      return end_call(false);
    }
    if (found == ":") return end_key();
    if (found == "," || found == "}" || found == "]") {
      end_value();
      if (found != ",") close();
      return !closers_.empty() || end_call(false);
    }
    if (wants_key() || !trimmed(word_).empty()) {
      if (found != syntax_.string_quote) word_ += *found;
      return true;
    }
    begin_value();
    if (found == "{" || found == "[") return open(found->front());
    // Models fall back to JSON's own strings.
    value_ = TypedValue(kStringType);
    if (found == syntax_.string_quote) return enter(&BareBody::read_string);
    json_ += '"';
    return enter(&BareBody::read_json_string);
  }

  bool read_string() {
    const auto found = scanner_.until({syntax_.string_quote}, word_);
    value_.add(without_framing(std::exchange(word_, {})), json_);
    if (!found) return false;
    value_.finish(found->empty() && parsing_.cut_short, json_);
    return enter(&BareBody::read_structure);
  }

  bool read_json_string() {
    const auto found = scanner_.until({R"(\\)", R"(\")", "\""}, json_);
    if (!found) return false;
    json_ += *found;
    return found->size() == 2 || enter(&BareBody::read_structure);
  }

  bool end_key() {
    separate();
    append_json_string(json_, unquoted(without_framing(std::exchange(word_, {}))));
    json_ += ": ";
    return has_key_ = true;
  }

  void begin_value() {
    word_.clear();
    if (!std::exchange(has_key_, false)) separate();
  }

  // A word with no quotes is a number or a literal, or else a string.
  void end_value() {
    const std::string word = without_framing(std::string(trimmed(std::exchange(word_, {}))));
    if (wants_key() || (word.empty() && !has_key_)) return;
    begin_value();
    value_ = TypedValue();
    value_.add(word, json_);
    value_.finish(false, json_);
  }

  void separate() {
    if (std::exchange(has_member_, true)) json_ += ", ";
  }

  bool open(char bracket) {
    json_ += bracket;
    closers_ += bracket == '{' ? '}' : ']';
    has_member_ = false;
    return true;
  }

  void close() {
    json_ += closers_.back();
    closers_.pop_back();
    has_member_ = true;
  }

  bool end_call(bool cut_short) {
    parsing_.parts.add_arguments(json_);
    parsing_.parts.close_call(cut_short);
    return end();
  }

  Parsing& parsing_;
  const CallSyntax& syntax_;
  Scanner& scanner_ = parsing_.scanner;
  State state_ = &BareBody::read_brace;
  std::string closers_;      // of the objects and lists that are open
  bool has_member_ = false;  // the innermost of those
  bool has_key_ = false;     // that still lacks its value
  std::string word_;
  TypedValue value_;
  std::string json_;  // until it is passed on
};

}  // namespace

std::unique_ptr<CallBody> make_bare_body(Parsing& parsing) {
  return std::make_unique<BareBody>(parsing);
}

}  // namespace baton::chat
