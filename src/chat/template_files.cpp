#include "template_files.h"

#include "baton/base/file.h"
#include "baton/base/json_fields.h"
#include "baton/chat/model.h"

namespace baton::chat {
namespace {

namespace fs = std::filesystem;

// Written as a string, as a list of named templates, or as an object of them.
std::optional<std::string> find_named_template(Json field, std::string_view name) {
  auto source = name == "default" && field.string() ? field.string() : field[name].string();
  for (const Json& entry : field.items()) {
    if (entry["name"].string() == name) source = entry["template"].string();
  }
  if (trimmed(source.value_or("")).empty()) return std::nullopt;
  return std::string(*source);
}

std::optional<PublishedTemplates> find_standard_template(const fs::path& model_dir) {
  for (const char* name : {"additional_chat_templates/default.jinja", "chat_template.jinja"}) {
    const fs::path file = model_dir / name;
    if (is_present(file)) return PublishedTemplates{{read_template_file(file)}, file};
  }
  std::optional<PublishedTemplates> found;
  for (const char* name :
       {"tokenizer_config.json", "processor_config.json", "chat_template.json"}) {
    read_json_file_if_present(model_dir / name, [&](const JsonFields& root) {
      const Json field = root["chat_template"];
      if (const auto standard = find_named_template(field, "default"))
        found = {{*standard, find_named_template(field, "tool_use")}, model_dir / name};
    });
    if (found) break;
  }
  return found;
}

}  // namespace

std::string read_template_file(const fs::path& path) {
  const std::string content = value_or_throw(read_file(path));
  // UTF-16 without a byte order mark is valid UTF-8, but has a NUL in every other byte.
  if (!is_utf8(content) || content.contains('\0'))
    throw_invalid("{} must be saved as UTF-8", path.string());
  const std::string_view source = without_byte_order_mark(content);
  if (trimmed(source).empty()) throw_invalid("{} is empty", path.string());
  return std::string(source);
}

std::optional<PublishedTemplates> find_templates(const fs::path& model_dir) {
  std::optional<PublishedTemplates> found = find_standard_template(model_dir);
  const fs::path for_tools = model_dir / "additional_chat_templates/tool_use.jinja";
  if (found && is_present(for_tools)) found->sources.with_tools = read_template_file(for_tools);
  return found;
}

}  // namespace baton::chat
