#include "reply/markup.h"

#include <algorithm>

#include "baton/base/text.h"

namespace baton::chat {

Markup::Markup(const ReplySyntax& syntax, const tokenizer::Tokenizer* tokenizer, Specials specials)
    : reasoning(syntax.reasoning.value_or(ReasoningSyntax())),
      calls(syntax.calls.value_or(CallSyntax())),
      answer_open(syntax.answer_open),
      answer_close(syntax.answer_close) {
  std::vector<std::string*> markers{&reasoning.open, &reasoning.close};
  calls.for_each_marker([&](std::string& marker) { markers.push_back(&marker); });
  for (std::string* marker : markers) *marker = std::string(trimmed(*marker));
  // With its white space, since it may be a word that an answer can begin with as well.
  markers.insert(markers.end(), {&answer_open, &answer_close});

  char framing = '\xff';
  for (TokenId id = 0; tokenizer != nullptr && std::cmp_less(id, tokenizer->size()); ++id) {
    if (!tokenizer->is_special(id)) continue;
    const std::string_view spelling = tokenizer->spelling(id);
    const auto has_it = [&](const std::string* marker) { return marker->contains(spelling); };
    if (spelling.empty() || std::ranges::none_of(markers, has_it)) continue;
    if (specials == Specials::spelled || !is_framing(framing)) {
      tokens.push_back({id, std::string(spelling)});
      continue;
    }
    tokens.push_back({id, {framing--}});
    for (std::string* marker : markers) {
      while (has_it(marker))
        marker->replace(marker->find(spelling), spelling.size(), tokens.back().text);
    }
  }
}

}  // namespace baton::chat
