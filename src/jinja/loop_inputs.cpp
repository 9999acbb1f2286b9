#include "loop_inputs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>

#include "containers.h"
#include "instance.h"
#include "value_digest.h"

namespace baton::jinja {
namespace {

// Those of `loop` that depend on no message after the next.
constexpr std::array<std::string_view, 6> kNearbyLoopAttributes{"index", "index0",   "first",
                                                                "last",  "previtem", "nextitem"};
constexpr std::array<Relation, 6> kOrderings{equal,         not_equal, less,
                                             less_or_equal, greater,   greater_or_equal};
constexpr std::array<std::string_view, 5> kFiltersThatNameABuiltin{"map", "select", "reject",
                                                                   "selectattr", "rejectattr"};

// Sums of a few such numbers cannot overflow.
std::optional<std::int64_t> small_integer(const Value* value) {
  if (value == nullptr || !value->is(Kind::integer) ||
      !std::in_range<std::int32_t>(value->as_integer()))
    return std::nullopt;
  return value->as_integer();
}

// `base`, `base + 1` or `base - 1`, with any small number.
struct Shifted {
  const Expression* base = nullptr;
  std::int64_t shift = 0;
};

Shifted as_shifted(const Expression* expression) {
  const auto* sum = expression->as<Binary>();
  if (sum == nullptr || (sum->apply != add && sum->apply != subtract)) return {expression};
  const auto* literal = sum->right->as<Literal>();
  const auto shift = small_integer(literal != nullptr ? &literal->value : nullptr);
  if (!shift) return {expression};
  return {sum->left, sum->apply == add ? *shift : -*shift};
}

// A digest does not tell whether two equal lists are one object, and `sameas` does.
bool may_test_identity(const Filter& filter) {
  if (filter.builtin->name == "sameas") return true;
  if (std::ranges::count(kFiltersThatNameABuiltin, filter.builtin->name) == 0) return false;
  return std::ranges::any_of(filter.arguments, [&](const CallArgument& argument) {
    if (argument.form > CallArgument::Form::keyword) return true;
    const auto* literal = argument.value->as<Literal>();
    // The last one cannot name it, since it needs an argument.
    if (literal == nullptr) return &argument != &filter.arguments.back();
    return literal->value.is_string() && literal->value.text() == "sameas";
  });
}

// Every variable that the code mentions counts as an outer one, even where a local hides it. That
// can only add to the digest.
class InputFinder {
 public:
  InputFinder(const For& loop, const Scopes& scopes, const Value& messages, std::int64_t first,
              Digester& digester)
      : loop_(loop), scopes_(scopes), messages_(messages), first_(first), digester_(digester) {}

  std::optional<LoopInputs> find() && {
    digester_.add(std::bit_cast<std::uintptr_t>(&loop_));
    digester_.add(first_);
    push(loop_.target);
    push(loop_.body);
    // A sum of many terms is a deep tree, so this does not recurse.
    while (is_known_ && !pending_.empty()) {
      Budget::spend(1);
      const Pending next = pending_.back();
      pending_.pop_back();
      sees_loop_ = next.sees_loop;
      const auto visit_node = [this](const auto& node) { visit(node); };
      std::visit([&](const auto* code) { std::visit(visit_node, code->node); }, next.code);
    }
    inputs_.digest = digester_.finish();
    return is_known_ ? std::optional(std::move(inputs_)) : std::nullopt;
  }

 private:
  // Each input's part of the digest begins with one of these.
  enum class Use { value, macro, function, space, field, subscripts, bound };

  struct Pending {
    std::variant<const Statement*, const Expression*> code;
    bool sees_loop = false;
  };

  void push(const Expression* expression) {
    if (expression != nullptr) pending_.push_back({expression, sees_loop_});
  }
  void push(const Body& body) {
    for (const Statement* statement : body) pending_.push_back({statement, sees_loop_});
  }
  void push(const std::vector<CallArgument>& arguments) {
    for (const CallArgument& argument : arguments) push(argument.value);
  }
  void push(const auto&... parts)
    requires(sizeof...(parts) > 1)
  {
    (push(parts), ...);
  }

  void visit(const Print& node) {
    inputs_.prints = true;
    push(node.value);
  }
  void visit(const Set& node) { push(node.target, node.value); }
  void visit(const If& node) {
    for (const auto& [condition, body] : node.branches) push(condition, body);
    push(node.otherwise);
  }
  void visit(const For& node) {
    push(node.target, node.iterable, node.condition, node.otherwise);
    sees_loop_ = false;
    push(node.body);
  }
  void visit(const With& node) {
    for (const Set& assignment : node.assignments) visit(assignment);
    push(node.body);
  }
  void visit(Jump /*jump*/) {}

  void visit(const Literal& /*node*/) {}
  void visit(const Unknown& /*node*/) {}
  void visit(const SequenceLiteral& node) {
    for (const Expression* item : node.items) push(item);
  }
  void visit(const DictLiteral& node) {
    for (const auto& [key, value] : node.entries) push(key, value);
  }
  void visit(const Slice& node) { push(node.object, node.start, node.stop, node.step); }
  void visit(const Unary& node) { push(node.operand); }
  void visit(const Binary& node) { push(node.left, node.right); }
  void visit(const ShortCircuit& node) { push(node.left, node.right); }
  void visit(const Conditional& node) { push(node.condition, node.if_true, node.if_false); }
  void visit(const Call& node) { push(node.callee, node.arguments); }
  void visit(const Capture& node) { push(node.body); }
  // Its parameters could hide `loop`.
  void visit(const MacroLiteral& /*node*/) { is_known_ = false; }
  void visit(const Filter& node) {
    require(!may_test_identity(node));
    push(node.subject, node.arguments);
  }

  void visit(const Variable& node) {
    require(!is_loop(node));
    if (!mentioned_.insert(node.symbol).second) return;
    const Value& value = scopes_.get(node.symbol);
    if (!value.is(Kind::instance)) {
      begin(Use::value, node);
      // A loop that uses all of the messages would never be found again.
      require(!offset_in(messages_, value) && add_value(digester_, value));
    } else if (const MacroLiteral* macro = value.as_instance().macro()) {
      begin(Use::macro, node);
      digester_.add(std::bit_cast<std::uintptr_t>(macro));
      sees_loop_ = false;
      for (const MacroLiteral::Parameter& parameter : macro->parameters) push(parameter.fallback);
      push(macro->body);
    } else {
      // This refuses a whole namespace too, which could then be changed under another name.
      require(!value.as_instance().pure_name().empty());
      begin(Use::function, node);
      digester_.add(value.as_instance().pure_name());
    }
  }

  void visit(const Attribute& node) {
    const auto* variable = node.object->as<Variable>();
    if (variable != nullptr && is_loop(*variable))
      return require(std::ranges::count(kNearbyLoopAttributes, node.name.text()) > 0);
    const Value* field = find_field(node);
    if (field == nullptr) return push(node.object);
    if (!mentioned_fields_.emplace(variable->symbol, node.name.text()).second) return;
    begin(Use::field, *variable);
    digester_.add(node.name.text());
    require(add_value(digester_, *field));
    inputs_.fields.push_back({scopes_.get(variable->symbol), node.name.borrowed(), *field});
  }

  // Which messages it reads is noted as the loop runs.
  void visit(const Subscript& node) {
    push(node.key);
    const Value* list = outer_value(node.object);
    const auto offset = list != nullptr ? offset_in(messages_, *list) : std::nullopt;
    if (!offset) return push(node.object);
    begin(Use::subscripts, *node.object->as<Variable>());
    digester_.add(*offset);
    inputs_.bounds.push_back(*offset + std::ssize(list->items()) - 1);
  }

  void visit(const Comparison& node) {
    const auto& [relation, second] = node.rest[0];
    if (node.rest.size() == 1 && std::ranges::count(kOrderings, relation) > 0 &&
        (add_bound(node.first, second) || add_bound(second, node.first)))
      return;
    push(node.first);
    for (const auto& link : node.rest) push(link.second);
  }

  // Takes a comparison such as `loop.index0 > ns.last_query` or `loop.index < messages|length`.
  bool add_bound(const Expression* one, const Expression* other) {
    const Shifted index = as_shifted(one);
    const auto* attribute = index.base->as<Attribute>();
    const auto* variable = attribute != nullptr ? attribute->object->as<Variable>() : nullptr;
    if (variable == nullptr || !is_loop(*variable) || !attribute->name.text().starts_with("index"))
      return false;
    const Shifted limit = as_shifted(other);
    const std::optional<std::int64_t> number = outer_number(limit.base);
    if (!number) return false;
    push(one);
    digester_.add(std::to_underlying(Use::bound));
    digester_.add(std::bit_cast<std::uintptr_t>(other));
    const std::int64_t origin = attribute->name.text() == "index" ? 1 : 0;
    inputs_.bounds.push_back(first_ + *number + limit.shift - index.shift - origin);
    return true;
  }

  std::optional<std::int64_t> outer_number(const Expression* expression) {
    if (const auto* field = expression->as<Attribute>()) return small_integer(find_field(*field));
    const auto* filter = expression->as<Filter>();
    if (filter == nullptr) return small_integer(outer_value(expression));
    const Value* list = outer_value(filter->subject);
    const bool is_length = filter->builtin->name == "length" && filter->arguments.empty();
    if (!is_length || list == nullptr || !list->is(Kind::list)) return std::nullopt;
    return std::ssize(list->items());
  }

  // Null unless the expression is a variable other than `loop`.
  const Value* outer_value(const Expression* expression) const {
    const auto* variable = expression->as<Variable>();
    return variable != nullptr && !is_loop(*variable) ? &scopes_.get(variable->symbol) : nullptr;
  }

  // Null unless an outer namespace has that attribute. The digest is told which namespace it is,
  // since one may have two names.
  const Value* find_field(const Attribute& node) {
    const Value* owner = outer_value(node.object);
    if (owner == nullptr || !owner->is(Kind::instance)) return nullptr;
    const Dict* fields = owner->as_instance().contents();
    if (fields == nullptr) return nullptr;
    digester_.add(std::to_underlying(Use::space));
    digester_.add(namespaces_.emplace(fields, namespaces_.size()).first->second);
    return fields->find(node.name);
  }

  bool is_loop(const Variable& variable) const {
    return sees_loop_ && variable.symbol == loop_.loop;
  }
  void begin(Use use, const Variable& variable) {
    digester_.add(std::to_underlying(use));
    digester_.add(variable.symbol);
  }
  void require(bool holds) { is_known_ = is_known_ && holds; }

  const For& loop_;
  const Scopes& scopes_;
  const Value& messages_;
  const std::int64_t first_;
  Digester& digester_;
  std::vector<Pending> pending_;
  bool sees_loop_ = true;  // `loop` is this loop's in the code at hand
  std::set<Symbol> mentioned_;
  std::set<std::pair<Symbol, std::string_view>> mentioned_fields_;
  std::map<const Dict*, std::size_t> namespaces_;  // numbered as they are met
  LoopInputs inputs_;
  bool is_known_ = true;
};

}  // namespace

std::optional<std::int64_t> offset_in(const Value& messages, const Value& list) {
  if (!list.is(Kind::list) || !list.is_same_object(messages)) return std::nullopt;
  return list.items().data() - messages.items().data();
}

std::optional<LoopInputs> find_loop_inputs(const For& loop, const Scopes& scopes,
                                           const Value& messages, std::int64_t first,
                                           Digester& digester) {
  if (loop.condition != nullptr || loop.is_recursive || !loop.otherwise.empty())
    return std::nullopt;
  return InputFinder(loop, scopes, messages, first, digester).find();
}

}  // namespace baton::jinja
