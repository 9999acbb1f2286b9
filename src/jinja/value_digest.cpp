#include "value_digest.h"

#include <algorithm>
#include <bit>

#include "containers.h"
#include "text.h"

namespace baton::jinja {
namespace {

// One number for the two, since a message has a dozen of them.
void add_header(Digester& digester, const Value& value, std::size_t count) {
  digester.add(count << 8U | std::to_underlying(value.kind()));
}

void add_string(Digester& digester, const Value& string) {
  add_header(digester, string, 2 * string.text().size() + (string.is_markup() ? 1 : 0));
  for (std::string_view rest = string.text(); !rest.empty();) {
    const Run run = string.whole_text().first_run(rest);
    digester.add(run.origin == Origin::user);
    digester.add(run.bytes);
    rest.remove_prefix(run.bytes.size());
  }
}

bool add_dict(Digester& digester, const Value& dict) {
  if (const Value json = dict.source(); json.is_string()) {
    add_header(digester, dict, 0);
    add_string(digester, json);
    return true;
  }
  add_header(digester, dict, dict.as_dict().size() + 1);
  return std::ranges::all_of(dict.as_dict().entries(), [&](const Dict::Entry& entry) {
    return add_value(digester, entry.key) && add_value(digester, entry.value);
  });
}

}  // namespace

bool add_value(Digester& digester, const Value& value) {
  Budget::spend(1);
  switch (value.kind()) {
    case Kind::undefined:
    case Kind::none:
      add_header(digester, value, 0);
      return true;
    case Kind::boolean:
    case Kind::integer:
    case Kind::large_integer:
      add_header(digester, value, 0);
      digester.add(value.as_integer());
      return true;
    case Kind::real:
      add_header(digester, value, 0);
      digester.add(std::bit_cast<std::uint64_t>(value.as_real()));
      return true;
    case Kind::string:
      add_string(digester, value);
      return true;
    case Kind::list:
    case Kind::tuple:
    case Kind::dict_keys:
    case Kind::dict_values:
    case Kind::dict_items:
      add_header(digester, value, value.items().size());
      return std::ranges::all_of(value.items(),
                                 [&](const Value& item) { return add_value(digester, item); });
    case Kind::dict:
      return add_dict(digester, value);
    case Kind::generator:
    case Kind::instance:
      return false;
  }
  std::unreachable();
}

}  // namespace baton::jinja
