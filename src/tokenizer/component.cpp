#include "component.h"

namespace baton::tokenizer {
namespace {

void flatten(const JsonFields& component, std::string_view list_key,
             const std::function<void(std::string_view, const JsonFields&)>& visit) {
  const std::string_view type = component.required_string("type");
  if (type != "Sequence") return visit(type, component);
  for (const JsonFields& member : component.objects(list_key)) flatten(member, list_key, visit);
}

}  // namespace

void for_each_component(const JsonFields& file, std::string_view key, std::string_view list_key,
                        const std::function<void(std::string_view, const JsonFields&)>& visit) {
  if (const auto component = file.object(key)) flatten(*component, list_key, visit);
}

void refuse(const JsonFields& component, std::string_view key) {
  component.reject(key, fmt::format("is '{}', which is not supported",
                                    component.string(key).value_or("missing")));
}

}  // namespace baton::tokenizer
