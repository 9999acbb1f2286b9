#include "baton/base/text.h"

#include "containers.h"
#include "instance.h"
#include "interpreter.h"

namespace baton::jinja {

class Interpreter::Macro : public Instance {
 public:
  Macro(Interpreter& interpreter, const MacroLiteral& literal)
      : interpreter_(interpreter), literal_(literal), definition_(interpreter.scopes_.current()) {}

  std::string_view type_name() const override { return "function"; }
  const MacroLiteral* macro() const override { return &literal_; }
  Value call(const Arguments& arguments) override {
    return interpreter_.call_macro(literal_, definition_, arguments);
  }

 private:
  Interpreter& interpreter_;
  const MacroLiteral& literal_;
  Scopes::Id definition_;
};

Value Interpreter::evaluate(const MacroLiteral& node) {
  return Value(make_in_arena<Macro>(*this, node));
}

Value Interpreter::call_macro(const MacroLiteral& macro, Scopes::Id definition,
                              const Arguments& arguments) {
  const Scopes::Guard scope(scopes_, definition);
  bind_extra_arguments(macro, arguments);
  bind_parameters(macro, arguments);
  return capture([&] { execute(macro.body); });
}

void Interpreter::bind_parameters(const MacroLiteral& macro, const Arguments& arguments) {
  std::vector<const MacroLiteral::Parameter*> defaulted;
  for (std::size_t index = 0; index < macro.parameters.size(); ++index) {
    const MacroLiteral::Parameter& parameter = macro.parameters[index];
    const Value name = program_.names[parameter.symbol].borrowed();
    const Value* given = index < arguments.positional.size() ? &arguments.positional[index]
                                                             : arguments.keyword(name.text());
    scopes_.set(parameter.symbol, given != nullptr ? *given : Value::missing(name));
    if (given == nullptr && parameter.fallback != nullptr) defaulted.push_back(&parameter);
  }
  // A default may use the other parameters.
  for (const auto* parameter : defaulted) {
    scopes_.set(parameter->symbol, evaluate(parameter->fallback));
  }
}

// Binds `varargs`, `kwargs` and `caller`, and refuses arguments that have nowhere to go.
void Interpreter::bind_extra_arguments(const MacroLiteral& macro, const Arguments& arguments) {
  const std::size_t matched = std::min(arguments.positional.size(), macro.parameters.size());
  const auto extra = std::span(arguments.positional).subspan(matched);
  if (macro.varargs) {
    scopes_.set(*macro.varargs, Value(List(extra), Kind::tuple));
  } else if (!extra.empty()) {
    throw_invalid("the macro '{}' takes at most {} arguments", macro.name, matched);
  }

  if (macro.caller) {
    const Value* caller = arguments.keyword("caller");
    const Value name = program_.names[*macro.caller].borrowed();
    scopes_.set(*macro.caller, caller != nullptr ? *caller : Value::missing(name));
  }

  const auto is_expected = [&](std::string_view name) {
    for (const MacroLiteral::Parameter& open : std::span(macro.parameters).subspan(matched)) {
      if (program_.names[open.symbol].text() == name) return true;
    }
    return macro.caller && name == "caller";
  };
  Dict unexpected;
  for (const auto& [name, value] : arguments.keywords) {
    if (is_expected(name.text())) continue;
    if (!macro.kwargs) {
      throw_invalid("the macro '{}' takes no argument '{}'", macro.name, excerpt(name.text()));
    }
    unexpected.set(name, value);
  }
  if (macro.kwargs) scopes_.set(*macro.kwargs, Value(std::move(unexpected)));
}

}  // namespace baton::jinja
