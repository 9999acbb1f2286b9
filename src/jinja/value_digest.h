#pragma once

#include "baton/base/digest.h"
#include "baton/jinja/value.h"

namespace baton::jinja {

// Adds all that a template can find out about the value, short of which object it is. False if the
// value is or holds something with a state of its own, such as a generator or a namespace.
[[nodiscard]] bool add_value(Digester& digester, const Value& value);

}  // namespace baton::jinja
