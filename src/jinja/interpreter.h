#pragma once

#include <ctime>
#include <memory>
#include <vector>

#include "baton/jinja/template.h"

#include "arguments.h"
#include "globals.h"
#include "resumer.h"
#include "scopes.h"
#include "syntax.h"
#include "text.h"

namespace baton::jinja {

// One rendering of a program. Statements are in execute.cpp, expressions in evaluate.cpp,
// conditions in conditions.cpp, and macros in macro.cpp.
class Interpreter {
 public:
  // Throws TemplateError.
  static Rendered render(const Program& program, const Variables& variables, const std::tm& now,
                         bool changes_kept_lists, std::size_t expected_bytes, Resume* resume);

 private:
  class Macro;

  Interpreter(const Program& program, const Variables& variables, const std::tm& now);
  ArenaVector<Value> initial_values(const Variables& variables);

  void execute(const Body& body);
  void execute(const Print& node);
  void execute(const Set& node);
  void execute(const If& node);
  void execute(const For& node);
  void execute(const With& node);
  void execute(Jump jump) { jump_ = jump; }
  void evaluate_in_pieces(const Expression* expression, std::size_t first);
  void run_loop(const For& node, const Value& iterable, Scopes::Id outer, std::int64_t depth);
  Value get_subscript(const Value& object, const Value& key);
  void assign(const Expression& target, Value value);

  // What `work` prints, as a string.
  template <class Work>
  Value capture(Work work) {
    Text text;
    Text* outer = std::exchange(out_, &text);
    work();
    out_ = outer;
    return Value(std::move(text));
  }

  Value evaluate(const Expression* expression) {
    // Half of all expressions are these two, which can neither fail nor recurse.
    if (const auto* literal = expression->as<Literal>()) return evaluate(*literal);
    if (const auto* variable = expression->as<Variable>()) return evaluate(*variable);
    return evaluate_node(*expression);
  }

  // Spares a variable the copy that `evaluate` makes. `use` gets a reference that lasts only until
  // the next variable is set.
  template <class Use>
  Value with_value(const Expression* expression, Use use) {
    const auto* variable = expression->as<Variable>();
    return variable != nullptr ? use(scopes_.get(variable->symbol)) : use(evaluate(expression));
  }

  bool holds(const Expression* condition);
  // A value that is stored already, until the next variable is set. Null if it must be evaluated.
  const Value* peek(const Expression* expression) const;
  const Value* peek_entry(const Expression* object, const Value& key) const;
  using StoredStrings = boost::container::small_vector<const Value*, 8>;
  // False unless each term of the sum is a string that `peek` finds.
  bool peek_strings(const Expression* sum, StoredStrings& terms) const;

  Value evaluate_node(const Expression& expression);
  Value evaluate(const Literal& node) { return node.value.borrowed(); }
  Value evaluate(const Variable& node) { return scopes_.get(node.symbol); }
  Value evaluate(const SequenceLiteral& node);
  Value evaluate(const DictLiteral& node);
  Value evaluate(const Attribute& node);
  Value evaluate(const Subscript& node);
  Value evaluate(const Slice& node);
  Value evaluate(const Unary& node);
  Value evaluate(const Binary& node);
  Value evaluate(const ShortCircuit& node);
  Value evaluate(const Comparison& node);
  Value evaluate(const Conditional& node);
  Value evaluate(const Call& node);
  std::optional<Value> change_kept_list(const Call& node, const Value& list);
  Value evaluate(const Filter& node);
  Value evaluate(const Unknown& node);
  Value evaluate(const Capture& node);
  Value evaluate(const MacroLiteral& node);
  Arguments evaluate(const std::vector<CallArgument>& nodes);

  Value call_macro(const MacroLiteral& macro, Scopes::Id definition, const Arguments& arguments);
  void bind_parameters(const MacroLiteral& macro, const Arguments& arguments);
  void bind_extra_arguments(const MacroLiteral& macro, const Arguments& arguments);

  const Program& program_;
  Globals globals_;
  Scopes scopes_;
  Text output_;
  Text* out_ = &output_;
  boost::container::small_vector<Value, 8> pieces_;  // a stack of what is about to be printed
  std::unique_ptr<Resumer> resumer_;                 // null unless the caller asks for it
  bool changes_kept_lists_ = false;
  Jump jump_ = Jump::none;  // bodies stop while one is on its way to its loop
};

}  // namespace baton::jinja
