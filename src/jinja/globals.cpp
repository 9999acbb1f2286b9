#include "globals.h"

#include "access.h"
#include "containers.h"
#include "instance.h"
#include "printing.h"
#include "template_error.h"
#include "text.h"

namespace baton::jinja {
namespace {

// The limit of Jinja's sandbox.
constexpr std::size_t kMaxRangeItems = 100'000;

class Namespace : public Instance {
 public:
  explicit Namespace(Dict attributes) : attributes_(std::move(attributes)) {}

  std::string_view type_name() const override { return "Namespace"; }
  bool is_callable() const override { return false; }
  const Dict* contents() const override { return &attributes_; }
  Value call(const Arguments& /*arguments*/) override { throw_invalid("cannot call a namespace"); }
  void assign(const Value& name, const Value& value) override { attributes_.set(name, value); }

  Value attribute(const Value& name) override {
    const Value* value = attributes_.find(name);
    return value != nullptr ? *value : Value::missing(name);
  }

 private:
  Dict attributes_;
  MemoryCharge charge_{sizeof(Namespace)};
};

Value make_dict(const Arguments& arguments) {
  return Value(dict_from(arguments));
}

Value list_range(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step == 0) throw_invalid("the step of a range cannot be zero");
  List items;
  for (std::int64_t at = start; step > 0 ? at < stop : at > stop;) {
    if (items.size() == kMaxRangeItems) throw_invalid("a range has over {} items", kMaxRangeItems);
    items.add(Value::integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return Value(std::move(items));
}

Value make_joiner(const Arguments& arguments) {
  const auto [separator] = arguments.bind("sep");
  return make_function([text = separator.string_or(", "), used = false](const Arguments&) mutable {
    return std::exchange(used, true) ? text : Value::string("");
  });
}

Value raise_exception(const Arguments& arguments) {
  const auto [message] = arguments.bind("message");
  throw TemplateError(std::string(to_string(message.value()).text()));
}

}  // namespace

Value Globals::find(const Value& name) {
  const std::string_view word = name.text();
  const auto bound = [this](Value (Globals::*method)(const Arguments&)) {
    return [=, this](const Arguments& given) { return (this->*method)(given); };
  };
  const auto pure = [word]<class Code>(Code code) {
    return Value(make_in_arena<Function<Code>>(code, word));
  };
  if (word == "range") return pure(bound(&Globals::make_range));
  if (word == "dict") return pure(make_dict);
  if (word == "joiner") return pure(make_joiner);
  if (word == "raise_exception") return pure(raise_exception);
  if (word == "namespace") return pure(bound(&Globals::make_namespace));
  if (word == "cycler") return pure(bound(&Globals::make_cycler));
  if (word == "strftime_now") return make_function(bound(&Globals::strftime_now));
  return Value::missing(name);
}

// Templates make a range of indexes for each message, so those are all parts of two lists.
Value Globals::make_range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const std::int64_t stop = second.integer_or(first.integer());
  const std::int64_t start = second.is_set() ? first.integer() : 0;
  const std::int64_t step = third.integer_or(1);
  constexpr auto kMost = static_cast<std::int64_t>(kMaxRangeItems);
  const bool rises = step == 1 && start >= 0 && start < stop && stop <= kMost;
  const bool falls = step == -1 && stop >= -1 && stop < start && start < kMost;
  if (!rises && !falls) return list_range(start, stop, step);

  Value& indexes = rises ? rising_indexes_ : falling_indexes_;
  const std::int64_t needed = rises ? stop : start + 1;
  if (indexes.is(Kind::undefined) || std::ssize(indexes.items()) < needed) {
    const std::int64_t count = std::min(2 * needed, kMost);
    indexes = rises ? list_range(0, count, 1) : list_range(count - 1, -1, -1);
  }
  const std::int64_t offset = rises ? start : std::ssize(indexes.items()) - 1 - start;
  return indexes.sublist(indexes.items().subspan(offset, std::abs(stop - start)), Kind::list);
}

Value Globals::make_namespace(const Arguments& arguments) {
  return namespaces_.emplace_back(make_in_arena<Namespace>(dict_from(arguments))).borrowed();
}

// A namespace with `current`, `pos`, `next()` and `reset()`.
Value Globals::make_cycler(const Arguments& arguments) {
  if (arguments.positional.empty()) throw_invalid("a cycler needs items");
  const Value items = arguments.as_list();
  Value cycler = make_namespace({});
  Instance& state = cycler.as_instance();
  const auto move_to = [&state, items](std::size_t position) {
    position %= items.items().size();
    state.assign(Value::string("pos"), Value::integer(static_cast<std::int64_t>(position)));
    state.assign(Value::string("current"), items.items()[position]);
    return Value::none();
  };
  const auto next = [&state, move_to](const Arguments&) {
    const Value position = state.attribute(Value::string("pos"));
    Value current = state.attribute(Value::string("current"));
    move_to(position.is_integer() ? static_cast<std::size_t>(position.as_integer()) + 1 : 0);
    return current;
  };
  const auto reset = [move_to](const Arguments&) { return move_to(0); };
  state.assign(Value::string("next"), make_function(next, items.nesting()));
  state.assign(Value::string("reset"), make_function(reset, items.nesting()));
  move_to(0);
  return cycler;
}

Value Globals::strftime_now(const Arguments& arguments) {
  const auto [format] = arguments.bind("format");
  std::string pattern;
  for (std::string_view rest = format.string().text(); !rest.empty();) {
    const std::string_view piece = rest.substr(0, rest[0] == '%' ? 2 : 1);
    rest.remove_prefix(piece.size());
    // Python fills in these itself: the time has no fraction and no zone.
    if (piece == "%f") {
      pattern += "000000";
    } else if (piece != "%z" && piece != "%Z") {
      pattern += piece;
    }
  }
  constexpr std::size_t kMaxBytesPerPatternByte = 32;
  MemoryCharge charge;
  charge.add(pattern.size(), kMaxBytesPerPatternByte);
  Budget::spend(pattern.size());
  std::string text(pattern.size() * kMaxBytesPerPatternByte, '\0');
  text.resize(std::strftime(text.data(), text.size(), pattern.c_str(), &now_));
  return Value::string(text, combined_origin(format.string()));
}

}  // namespace baton::jinja
