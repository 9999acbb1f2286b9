// Whether some `for` runs over a message's content, by vLLM's rules. They go by names, not scopes.

#include <set>

#include "baton/jinja/template.h"

#include "syntax.h"

namespace baton::jinja {
namespace {

using Names = std::set<std::string, std::less<>>;

// Strips filters, tests and slices: `messages[1:]|reverse` still stands for `messages`.
const Expression& source_of(const Expression& expression) {
  for (const Expression* source = &expression;;) {
    if (const auto* filter = source->as<Filter>()) {
      source = filter->subject;
    } else if (const auto* slice = source->as<Slice>()) {
      source = slice->object;
    } else {
      return *source;
    }
  }
}

class ContentLoopFinder {
 public:
  explicit ContentLoopFinder(const Program& program) : program_(program) {
    const Names lists = names_of_message_lists();
    for (const Statement& statement : program_.statements) {
      const auto* loop = std::get_if<For>(&statement.node);
      if (loop != nullptr && lists.contains(name_of(source_of(*loop->iterable)))) {
        add_name(messages_, *loop->target);
      }
    }
  }

  bool find() const {
    // Outside macros, a variable named `content` is taken at its word.
    std::vector<Names> content_names(program_.statements.size(), {"content"});
    for (const Expression& expression : program_.expressions) {
      const auto* macro = expression.as<MacroLiteral>();
      if (macro == nullptr || macro->name == "caller") continue;
      const Names parameters = parameters_given_content(*macro);
      for (std::size_t at = macro->statements_begin; at < macro->statements_end; ++at) {
        content_names[at] = parameters;
      }
    }
    for (std::size_t at = 0; at < program_.statements.size(); ++at) {
      const auto* loop = std::get_if<For>(&program_.statements[at].node);
      if (loop == nullptr) continue;
      if (is_content(*loop->iterable) || content_names[at].contains(name_of(*loop->iterable))) {
        return true;
      }
    }
    return false;
  }

 private:
  // "name" or "name.field". Empty for anything else.
  std::string name_of(const Expression& expression) const {
    const auto* attribute = expression.as<Attribute>();
    const auto* variable = (attribute != nullptr ? *attribute->object : expression).as<Variable>();
    if (variable == nullptr) return "";
    const std::string_view name = program_.names[variable->symbol].text();
    return attribute != nullptr ? fmt::format("{}.{}", name, attribute->name.text())
                                : std::string(name);
  }

  // The fields of `set ns = namespace(field=list)` that hold one of `lists`.
  void add_namespace_fields(Names& lists, const Set& set) const {
    const auto* call = set.value->as<Call>();
    if (call == nullptr || name_of(*call->callee) != "namespace") return;
    for (const CallArgument& argument : call->arguments) {
      if (argument.form == CallArgument::Form::keyword &&
          lists.contains(name_of(source_of(*argument.value)))) {
        lists.insert(fmt::format("{}.{}", name_of(*set.target), argument.name.text()));
      }
    }
  }

  void add_name(Names& names, const Expression& target) const {
    if (!name_of(target).empty()) names.insert(name_of(target));
  }

  // `messages`, and whatever is set from it, directly or not.
  Names names_of_message_lists() const {
    Names lists{"messages"};
    for (std::size_t known = 0; known < lists.size();) {
      known = lists.size();
      for (const Statement& statement : program_.statements) {
        const auto* set = std::get_if<Set>(&statement.node);
        if (set == nullptr) continue;
        if (lists.contains(name_of(source_of(*set->value)))) add_name(lists, *set->target);
        add_namespace_fields(lists, *set);
      }
    }
    return lists;
  }

  // `message.content` or `message['content']`.
  bool is_content(const Expression& expression) const {
    const auto matches = [&](const Expression* object, const Value& key) {
      return messages_.contains(name_of(*object)) && key.is_string() && key.text() == "content";
    };
    const Expression& source = source_of(expression);
    if (const auto* attribute = source.as<Attribute>()) {
      return matches(attribute->object, attribute->name);
    }
    const auto* subscript = source.as<Subscript>();
    const auto* key = subscript != nullptr ? subscript->key->as<Literal>() : nullptr;
    return key != nullptr && matches(subscript->object, key->value);
  }

  Names parameters_given_content(const MacroLiteral& macro) const {
    Names names;
    for (const Expression& expression : program_.expressions) {
      const auto* call = expression.as<Call>();
      if (call == nullptr || name_of(*call->callee) != macro.name) continue;
      for (std::size_t index = 0; index < call->arguments.size(); ++index) {
        const CallArgument& argument = call->arguments[index];
        if (!is_content(*argument.value)) continue;
        if (argument.form == CallArgument::Form::keyword) {
          names.emplace(argument.name.text());
        } else if (index < macro.parameters.size()) {
          names.emplace(program_.names[macro.parameters[index].symbol].text());
        }
      }
    }
    return names;
  }

  const Program& program_;
  Names messages_;  // the variables of loops over messages
};

}  // namespace

bool Template::loops_over_message_content() const {
  return ContentLoopFinder(*program_).find();
}

}  // namespace baton::jinja
