#include "baton/models/rendering_check.h"

#include "baton/base/log.h"

namespace baton::models {

void RenderingCheck::compare(std::string_view model, bool has_tools, std::size_t ours,
                             std::size_t theirs) {
  agrees_.at(has_tools ? 1 : 0) = ours == theirs;
  if (ours == theirs || warned_.exchange(true)) return;
  log::warning(
      "model {}: an engine rendered a chat {} tools to {} tokens, and we to {}; in passthrough "
      "such chats get no cache credit until the two agree",
      model, has_tools ? "with" : "without", theirs, ours);
}

}  // namespace baton::models
