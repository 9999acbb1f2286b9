// Arguments that the model writes as a tag for each, with its value unescaped.

#include <set>

#include "baton/base/json_writer.h"
#include "baton/base/text.h"

#include "reply/call_reader.h"
#include "reply/typed_value.h"

namespace baton::chat {
namespace {

class TaggedBody final : public CallBody {
 public:
  TaggedBody(Parsing& parsing, std::string_view tool)
      : parsing_(parsing), syntax_(parsing.markup.calls) {
    const auto found = parsing.plan.tools.find(tool);
    if (found != parsing.plan.tools.end()) declared_ = &found->second;
  }

  bool step() override {
    if (json_body_) return json_body_->has_ended() ? end() : json_body_->step();
    const bool went_on = (this->*state_)();
    if (!has_ended()) parsing_.parts.add_arguments(std::exchange(json_, {}));
    return went_on;
  }

 private:
  using State = bool (TaggedBody::*)();

  bool enter(State state) {
    text_.clear();
    state_ = state;
    return true;
  }

  Scanner::Found next_tag() {
    return parsing_.next_marker({syntax_.key_open, syntax_.call_close, syntax_.section_close},
                                text_);
  }

  bool read_tag() {
    const auto found = next_tag();
    if (!found) return false;
    // Some models fall back to JSON.
    if (found->empty() && !has_member_ && scanner_.take({"{"}) == "{") {
      scanner_.unread("{");
      json_body_ = make_json_body(parsing_);
      return true;
    }
    if (found != syntax_.key_open) return end_call(found->empty() && parsing_.is_at_cut());
    key_.clear();
    return enter(&TaggedBody::read_key);
  }

  // Models forget either of the two tags between a key and its value.
  bool read_key() {
    const auto found = scanner_.until({syntax_.key_close, syntax_.value_open}, key_, kMaxNameBytes);
    if (!found) return false;
    if (found->empty()) return give_up(key_);
    const bool is_at_value = syntax_.value_open.empty() || found != syntax_.key_close;
    return is_at_value ? begin_value("") : enter(&TaggedBody::read_attribute);
  }

  bool read_attribute() {
    if (syntax_.string_attribute.empty()) {
      const auto found = parsing_.next_marker({syntax_.value_open}, text_);
      if (!found) return false;
      return found->empty() && scanner_.at_end() ? give_up(key_) : begin_value("");
    }
    const auto found = scanner_.until({syntax_.value_open}, text_, kMaxNameBytes);
    if (!found) return false;
    return found->empty() ? give_up(key_ + text_) : begin_value(text_);
  }

  bool begin_value(std::string_view attribute) {
    key_ = without_framing(std::string(unquoted(key_)));
    if (declared_ != nullptr && declared_->contains(key_)) given_.insert(key_);
    json_ += std::exchange(has_member_, true) ? ", " : "{";
    append_json_string(json_, key_);
    json_ += ": ";

    const JsonTypes declared = declared_ != nullptr ? types_for(*declared_, key_) : kAnyType;
    // DeepSeek says whether it means a string. That counts only as far as the schema allows.
    JsonTypes meant = attribute == syntax_.other_attribute ? ~kStringType : kAnyType;
    if (attribute == syntax_.string_attribute) meant = kStringType;
    if (attribute.empty()) meant = kAnyType;
    value_ = TypedValue((declared & meant) != 0 ? declared & meant : declared);
    return enter(&TaggedBody::read_padding);
  }

  bool read_padding() {
    if (!syntax_.pads_values) return enter(&TaggedBody::read_value);
    const auto found = scanner_.take({key_on_new_line_, "\n"});
    if (!found) return false;
    if (found != key_on_new_line_) return enter(&TaggedBody::read_value);
    enter(&TaggedBody::confirm_key);
    text_ = syntax_.key_open;
    return true;
  }

  bool read_value() {
    const std::string_view key_open = syntax_.pads_values ? "" : std::string_view(syntax_.key_open);
    const auto found =
        scanner_.until({padded_close_, syntax_.value_close, padded_call_close_, syntax_.call_close,
                        key_on_new_line_, key_open, section_close_on_new_line_},
                       text_);
    value_.add(without_framing(std::exchange(text_, {})), json_);
    if (!found) return false;
    if (found->empty()) {
      value_.finish(parsing_.cut_short, json_);
      return end_call(parsing_.cut_short);
    }
    text_ = *found;
    const bool closes_call = !syntax_.call_close.empty() && found->ends_with(syntax_.call_close);
    state_ = closes_call ? &TaggedBody::confirm_call_close : &TaggedBody::confirm_close;
    if (found == section_close_on_new_line_) state_ = &TaggedBody::confirm_section_close;
    if (found->ends_with(syntax_.key_open)) state_ = &TaggedBody::confirm_key;
    return true;
  }

  // A value that was not closed ends where a declared parameter opens that the call still lacks.
  bool confirm_key() {
    const auto written = scanner_.look_ahead_to(syntax_.key_close, kMaxNameBytes);
    if (!written) return false;
    const std::string_view key = unquoted(*written);
    if (declared_ == nullptr || key.empty() || !declared_->contains(key) || given_.contains(key)) {
      value_.add(without_framing(text_), json_);
      return enter(&TaggedBody::read_value);
    }
    value_.finish(false, json_);
    key_.clear();
    return enter(&TaggedBody::read_key);
  }

  // A value may hold its own closing tag, as a file of XML does. Then no tag follows that.
  bool confirm_close() {
    const auto found = next_tag();
    if (!found) return false;
    return !close_value_before(*found) || enter(&TaggedBody::read_tag);
  }

  // Models also forget a value's closing tag.
  bool confirm_call_close() {
    const auto found = parsing_.next_marker({syntax_.section_close, syntax_.call_open}, text_);
    if (!found) return false;
    return !close_value_before(*found) || end_call(false);
  }

  // And the call's as well.
  bool confirm_section_close() {
    const auto found = parsing_.next_marker({syntax_.section_open}, text_);
    if (!found) return false;
    return !close_value_before(*found) || end_call(false);
  }

  // Without a marker, and short of the end, the value goes on.
  bool close_value_before(std::string_view marker) {
    if (marker.empty() && !scanner_.at_end()) {
      value_.add(without_framing(text_), json_);
      enter(&TaggedBody::read_value);
      return false;
    }
    scanner_.unread(marker);
    value_.finish(false, json_);
    return true;
  }

  bool give_up(const std::string& text) {
    end_call(parsing_.is_at_cut());
    if (!parsing_.is_at_cut()) parsing_.parts.add_text(PartKind::content, text, true);
    return true;
  }

  bool end_call(bool cut_short) {
    parsing_.parts.add_arguments(has_member_ && !cut_short ? json_ + '}' : json_);
    parsing_.parts.close_call(cut_short);
    return end();
  }

  Parsing& parsing_;
  const CallSyntax& syntax_;
  Scanner& scanner_ = parsing_.scanner;
  const std::string padded_close_ = syntax_.pads_values ? "\n" + syntax_.value_close : "";
  const std::string padded_call_close_ = syntax_.pads_values ? "\n" + syntax_.call_close : "";
  const std::string key_on_new_line_ = "\n" + syntax_.key_open;
  const std::string section_close_on_new_line_ =
      syntax_.section_close.empty() ? "" : "\n" + syntax_.section_close;
  std::unique_ptr<CallBody> json_body_;
  const ParameterTypes* declared_ = nullptr;
  std::set<std::string, std::less<>> given_;  // of those
  State state_ = &TaggedBody::read_tag;
  bool has_member_ = false;
  std::string key_;
  std::string text_;
  TypedValue value_;
  std::string json_;  // until it is passed on
};

}  // namespace

std::unique_ptr<CallBody> make_tagged_body(Parsing& parsing, std::string_view tool) {
  return std::make_unique<TaggedBody>(parsing, tool);
}

}  // namespace baton::chat
