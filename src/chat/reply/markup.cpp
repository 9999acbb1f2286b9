#include "reply/markup.h"

#include <algorithm>

#include "baton/base/text.h"

namespace baton::chat {

Markup::Markup(const tokenizer::Tokenizer* tokenizer, const ReasoningSyntax* reasoning_syntax,
               const CallSyntax* call_syntax, Specials specials) {
  if (reasoning_syntax != nullptr) reasoning = *reasoning_syntax;
  if (call_syntax != nullptr) calls = *call_syntax;
  std::vector<std::string*> markers{&reasoning.open, &reasoning.close};
  calls.for_each_marker([&](std::string& marker) { markers.push_back(&marker); });
  for (std::string* marker : markers) *marker = std::string(trimmed(*marker));

  if (tokenizer == nullptr) return;

  // No syntax has more tokens than there are framing bytes.
  char framing = '\xff';
  for (TokenId id = 0; std::cmp_less(id, tokenizer->size()) && is_framing(framing); ++id) {
    if (!tokenizer->is_special(id)) continue;
    const std::string_view spelling = tokenizer->spelling(id);
    const auto has_it = [&](const std::string* marker) { return marker->contains(spelling); };
    if (std::ranges::none_of(markers, has_it)) continue;
    if (specials == Specials::spelled) {
      tokens.push_back({id, std::string(spelling)});
      continue;
    }
    tokens.push_back({id, {framing--}});
    for (std::string* marker : markers) {
      if (has_it(marker))
        marker->replace(marker->find(spelling), spelling.size(), tokens.back().text);
    }
  }
}

}  // namespace baton::chat
