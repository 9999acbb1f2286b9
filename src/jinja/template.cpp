#include "baton/jinja/template.h"

#include "budget.h"
#include "interpreter.h"
#include "parser.h"
#include "template_error.h"

namespace baton::jinja {
namespace {

template <class Work>
auto catching_template_errors(Work work) {
  return catching([&] {
    try {
      return work();
    } catch (const TemplateError& error) {
      throw_invalid("{}", error.what());
    }
  });
}

}  // namespace

Result<Template> Template::parse(std::string_view source) {
  return catching_template_errors([&] {
    const Arena::Pause pause;  // A template is kept, with its literals.
    auto program = std::make_shared<Program>();
    Parser::parse(source, *program);
    return Template(std::move(program));
  });
}

Result<Rendered> Template::render(const Variables& variables, const std::tm& now,
                                  const Limits& limits, std::size_t expected_bytes,
                                  Resume* resume) const {
  const DepthLimit depth(limits.max_depth);
  std::optional<Budget> own;
  if (!Budget::is_in_force())
    own.emplace(Budget::Limits{limits.max_steps, limits.max_bytes}, "the template");
  return catching_template_errors([&] {
    return Interpreter::render(*program_, variables, now, limits.changes_kept_lists, expected_bytes,
                               resume);
  });
}

}  // namespace baton::jinja
