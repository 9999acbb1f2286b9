#include "access.h"
#include "containers.h"
#include "instance.h"
#include "interpreter.h"
#include "template_error.h"

namespace baton::jinja {
namespace {

// Unpacked arguments are not charged as memory, and keywords are matched one by one.
constexpr std::size_t kMaxArguments = 1000;

Value call(const Value& callee, const Arguments& arguments) {
  require_defined(callee);
  if (!callee.is(Kind::instance)) throw_invalid("cannot call {}", callee.type_name());
  return callee.as_instance().call(arguments);
}

void add_keywords(Arguments& arguments, const Dict& dict) {
  Budget::spend(dict.size());
  for (const auto& [name, value] : dict.entries()) {
    if (!name.is_string()) throw_invalid("a keyword must be str, not {}", name.type_name());
    arguments.keywords.push_back({name, value});
  }
}

}  // namespace

Value Interpreter::evaluate_node(const Expression& expression) {
  return at_line(expression.line, [&] {
    const DepthGuard guard;
    return std::visit([this](const auto& node) { return evaluate(node); }, expression.node);
  });
}

Value Interpreter::evaluate(const SequenceLiteral& node) {
  List items;
  for (const Expression* item : node.items) items.add(evaluate(item));
  return Value(std::move(items), node.kind);
}

Value Interpreter::evaluate(const DictLiteral& node) {
  Dict dict;
  for (const auto& [key_node, value_node] : node.entries) {
    const Value key = evaluate(key_node);
    dict.set(key, evaluate(value_node));
  }
  return Value(std::move(dict));
}

Value Interpreter::evaluate(const Attribute& node) {
  return with_value(node.object, [&](const Value& object) {
    if (object.is(Kind::dict) && !node.is_dict_method)
      return get_entry(object, node.name.borrowed());
    return get_own_attribute(object, node.name.borrowed());
  });
}

Value Interpreter::evaluate(const Subscript& node) {
  if (const auto* key = node.key->as<Literal>()) {
    return with_value(node.object,
                      [&](const Value& object) { return get_subscript(object, evaluate(*key)); });
  }
  const Value object = evaluate(node.object);
  return get_subscript(object, evaluate(node.key));
}

Value Interpreter::get_subscript(const Value& object, const Value& key) {
  if (resumer_) resumer_->note_subscript(object, key);
  return get_item(object, key);
}

Value Interpreter::evaluate(const Slice& node) {
  const Value object = evaluate(node.object);
  const Value start = evaluate(node.start);
  const Value stop = evaluate(node.stop);
  return get_slice(object, start, stop, evaluate(node.step));
}

Value Interpreter::evaluate(const Unary& node) {
  return node.apply(evaluate(node.operand));
}

Value Interpreter::evaluate(const Binary& node) {
  const Value left = evaluate(node.left);
  return node.apply(left, evaluate(node.right));
}

Value Interpreter::evaluate(const ShortCircuit& node) {
  Value left = evaluate(node.left);
  if (is_true(left) == node.stops_at) return left;
  return evaluate(node.right);
}

Value Interpreter::evaluate(const Comparison& node) {
  Value left = evaluate(node.first);
  for (const auto* link = node.rest.data();; ++link) {
    const auto& [relation, operand] = *link;
    Value right = evaluate(operand);
    const bool holds = relation(left, right);
    if (!holds || link == &node.rest.back()) return Value::boolean(holds);
    left = std::move(right);
  }
}

Value Interpreter::evaluate(const Conditional& node) {
  return evaluate(holds(node.condition) ? node.if_true : node.if_false);
}

Value Interpreter::evaluate(const Call& node) {
  const auto* attribute = node.callee->as<Attribute>();
  if (attribute == nullptr) {
    const Value callee = evaluate(node.callee);
    return call(callee, evaluate(node.arguments));
  }
  // A method is called without first being made into a value.
  const Value object = evaluate(attribute->object);
  const std::string_view name = attribute->name.text();
  if (const Builtin* method = find_method(object, name)) {
    if (method->apply != nullptr) return method->apply(object, evaluate(node.arguments));
    if (auto result = change_kept_list(node, object)) return *std::move(result);
    throw_invalid("'{}' would change a {}", name, object.type_name());
  }
  const Value callee = get_attribute(object, attribute->name.borrowed());
  if (callee.is(Kind::undefined)) throw_invalid("{} has no method '{}'", object.type_name(), name);
  return call(callee, evaluate(node.arguments));
}

// Values never change, so the namespace gets a new list in the old one's place.
std::optional<Value> Interpreter::change_kept_list(const Call& node, const Value& list) {
  const Attribute& method = *node.callee->as<Attribute>();
  const bool appends = method.name.text() == "append";
  if (!changes_kept_lists_ || !list.is(Kind::list) || method.object->as<Attribute>() == nullptr ||
      (!appends && method.name.text() != "pop"))
    return std::nullopt;
  const Arguments arguments = evaluate(node.arguments);
  const auto [argument] = arguments.bind(appends ? "object" : "index");
  const std::span<const Value> items = list.items();
  std::int64_t at = appends ? std::ssize(items) : argument.integer_or(-1);
  if (at < 0) at += std::ssize(items);
  if (!appends && (at < 0 || at >= std::ssize(items))) throw_invalid("pop index out of range");
  List changed(items.first(at));
  appends ? changed.add(argument.value()) : changed.add_all(items.subspan(at + 1));
  assign(*method.object, Value(std::move(changed)));
  return appends ? Value::none() : list.copy_of_part(items[at]);
}

Value Interpreter::evaluate(const Filter& node) {
  const Value subject = evaluate(node.subject);
  return node.builtin->apply(subject, evaluate(node.arguments));
}

Value Interpreter::evaluate(const Unknown& node) {
  throw_invalid("{}", node.message);
}

Value Interpreter::evaluate(const Capture& node) {
  const Scopes::Guard scope(scopes_);
  return capture([&] { execute(node.body); });
}

Arguments Interpreter::evaluate(const std::vector<CallArgument>& nodes) {
  Arguments arguments;
  arguments.positional.reserve(nodes.size());
  for (const CallArgument& node : nodes) {
    Value value = evaluate(node.value);
    switch (node.form) {
      case CallArgument::Form::positional:
        arguments.positional.push_back(std::move(value));
        break;
      case CallArgument::Form::keyword:
        arguments.keywords.push_back({node.name.borrowed(), std::move(value)});
        break;
      case CallArgument::Form::unpacked_list:
        for (const Value& item : Items(value)) arguments.positional.push_back(item);
        break;
      case CallArgument::Form::unpacked_dict:
        add_keywords(arguments, require_dict(value));
        break;
    }
    if (arguments.positional.size() + arguments.keywords.size() > kMaxArguments) {
      throw_invalid("a call has more than {} arguments", kMaxArguments);
    }
  }
  return arguments;
}

}  // namespace baton::jinja
