#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "baton/base/arena.h"
#include "baton/base/json.h"

namespace baton::jinja {

class Dict;
class Instance;
class List;
class Text;

// Who wrote a piece of text. Rendering reports where the users' text ends up.
enum class Origin { trusted, user };

// The Python types that a template can meet.
enum class Kind : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  large_integer,  // from 2^63 up, as in the bounds of JSON schemas: for printing and comparing
  real,
  string,
  list,
  tuple,
  dict_keys,
  dict_values,
  dict_items,
  generator,
  dict,
  instance,
};

// A value in a template. It is cheap to copy, immutable, and safe to share between threads. One
// that is made while an Arena is in force lies in that arena.
class Value {
 public:
  // Building a container that is nested deeper throws Failure. Parsed JSON never is.
  static constexpr int kMaxNesting = 256;
  using Member = std::pair<std::string_view, Value>;

  Value() = default;  // undefined
  static Value none() { return {Kind::none, 0}; }
  static Value boolean(bool truth) { return {Kind::boolean, truth ? 1 : 0}; }
  static Value integer(std::int64_t number) { return {Kind::integer, number}; }
  static Value real(double number);
  static Value string(std::string_view text, Origin origin = Origin::trusted);
  // A string that is not copied, and so must outlive the value.
  static Value view(std::string_view text, Origin origin = Origin::trusted);
  static Value list(ArenaVector<Value> items);
  // Keeps the order of the keys, which must differ. They are trusted, and are views.
  static Value object(std::span<const Member> members);
  static Value object(std::initializer_list<Member> members) { return object(std::span(members)); }
  // Strings and keys get `origin`. A repeated key keeps its first place and its last value.
  static Value from_json(Json json, Origin origin = Origin::trusted);
  // The same with views, which the parsed JSON must outlive.
  static Value view_json(Json json, Origin origin);
  // The object in a JSON text, or an empty one if the text holds none. It is parsed only when its
  // entries are needed, so it serves one thread, and the text and the parser must outlive it.
  static Value lazy_object(std::string_view json, Origin origin, JsonParser& parser);

  // The rest serves the engine.

  explicit Value(Text text);
  explicit Value(List items, Kind kind = Kind::list);
  explicit Value(Dict dict);
  // `held_nesting` is the nesting of the values that the instance keeps alive.
  explicit Value(std::shared_ptr<Instance> instance, int held_nesting = 0);
  // Undefined, with the name that was looked up as its `text`, for error messages.
  static Value missing(const Value& name);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_string() const { return is(Kind::string); }
  bool is_integer() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return kind_ >= Kind::boolean && kind_ <= Kind::real; }
  bool is_list_or_tuple() const { return is(Kind::list) || is(Kind::tuple); }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_markup() const { return is_markup_; }
  int nesting() const { return nesting_; }
  std::string_view type_name() const;

  // Each of these needs a value of the matching kind.
  std::int64_t as_integer() const { return integer_; }
  double as_real() const;  // any number
  std::string_view text() const { return {bytes_, size_}; }
  const Text& whole_text() const { return *static_cast<const Text*>(owner_.get()); }
  std::span<const Value> items() const { return {items_, size_}; }
  const Dict& as_dict() const {
    if (is_lazy_) parse_entries();
    return *static_cast<const Dict*>(owner_.get());
  }
  // The JSON of a lazy object, as a string. Undefined for any other value.
  Value source() const;
  Instance& as_instance() const { return *static_cast<Instance*>(owner_.get()); }

  // These two share their memory with this value. `part` lies within `text()` or `items()`.
  Value substring(std::string_view part) const;
  Value sublist(std::span<const Value> part, Kind kind) const;
  // This string followed by another. Extending the latest result again takes amortized time.
  Value followed_by(const Value& tail) const;
  // Jinja's "safe" string, which escapes HTML in whatever is added to it.
  Value with_markup(bool is_markup) const;
  // Uses up the next items of a generator, and returns them as a list.
  Value consume(std::size_t max_items) const;
  // A copy that counts no references, so that threads do not contend. It must not outlive this.
  Value borrowed() const {
    return {*this, std::shared_ptr<void>(std::shared_ptr<void>(), owner_.get())};
  }
  // A copy of something in this container. It is borrowed if the container is.
  Value copy_of_part(const Value& part) const {
    return owner_.use_count() == 0 ? part.borrowed() : part;
  }
  bool is_same_object(const Value& other) const { return owner_ == other.owner_; }
  // Whether one is a copy of the other, which takes no look at what they hold.
  bool is_copy_of(const Value& other) const {
    return kind_ == other.kind_ && is_markup_ == other.is_markup_ && integer_ == other.integer_ &&
           size_ == other.size_ && is_same_object(other);
  }

 private:
  using MakeString = Value (*)(std::string_view, Origin);

  static Value from_json(Json json, Origin origin, MakeString make_string);
  Value(Kind kind, std::int64_t number) : kind_(kind), integer_(number) {}
  Value(const Value& other, std::shared_ptr<void> owner)
      : kind_(other.kind_),
        is_markup_(other.is_markup_),
        is_lazy_(other.is_lazy_),
        nesting_(other.nesting_),
        integer_(other.integer_),
        size_(other.size_),
        owner_(std::move(owner)) {}
  void nest_around(int inner_nesting);
  void parse_entries() const;

  Kind kind_ = Kind::undefined;
  bool is_markup_ = false;
  bool is_extensible_ = false;  // made by `followed_by`, and so private to one rendering
  bool is_lazy_ = false;
  int nesting_ = 0;
  union {
    std::int64_t integer_ = 0;
    double real_;
    const char* bytes_;
    const Value* items_;
  };
  std::size_t size_ = 0;
  std::shared_ptr<void> owner_;  // a Text, List, Dict or Instance
};

}  // namespace baton::jinja
