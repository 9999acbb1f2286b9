#pragma once

#include "syntax.h"

namespace baton::jinja {

// Whether some `for` runs over a message's content, by vLLM's rules. They go by names, not scopes.
bool has_content_loop(const Program& program);

}  // namespace baton::jinja
