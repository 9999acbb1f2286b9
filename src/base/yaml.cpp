#include "baton/base/yaml.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <sstream>
#include <utility>

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include "baton/base/file.h"
#include "baton/base/text.h"

namespace baton {

struct Yaml::Node {
  YAML::Node value;
  std::string file;
  std::string path;  // such as "models[0].workers[1].role"
  int line = 1;

  // `place` is the key, for a mapping's value: yaml-cpp puts an empty value on the next line.
  Yaml child(const YAML::Node& content, const YAML::Node& place, std::string child_path) const {
    return Yaml(
        std::make_shared<Node>(content, file, std::move(child_path), place.Mark().line + 1));
  }
};

namespace {

struct Unit {
  std::string_view suffix;
  double scale;
};

// The quantity that `text` writes as a number and one of `units`.
std::optional<double> parse_quantity(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  std::string_view suffix(rest, text.end());
  if (suffix.starts_with(' ')) suffix.remove_prefix(1);
  const auto unit = std::ranges::find(units, suffix, &Unit::suffix);
  if (error != std::errc{} || unit == units.end() || !(number >= 0)) return std::nullopt;
  return number * unit->scale;
}

std::string line_of(const std::string& text, int index) {
  std::istringstream lines(text);
  std::string line;
  for (int i = 0; i <= index; ++i) std::getline(lines, line);
  return line;
}

// For causes that an editor does not show.
std::string_view hint_for(std::string_view text) {
  if (text.contains('\r') && !text.contains('\n')) return "; its lines end in CR alone";
  return text.contains("\u00a0") ? "; it has a no-break space, which is not a space to YAML" : "";
}

// At a comma outside brackets, yaml-cpp starts empty documents until memory runs out.
class StallCheck final : public YAML::EventHandler {
 public:
  static void run(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (StallCheck check; parser.HandleNextDocument(check);) {
    }
  }

 private:
  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(const Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a comma or a bracket is out of place");
  }
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, Anchor) override {}
  void OnAlias(const Mark&, Anchor) override {}
  void OnScalar(const Mark&, const std::string&, Anchor, const std::string&) override {}
  void OnSequenceStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

}  // namespace

Yaml Yaml::load(const std::string& path) {
  return parse(value_or_throw(read_file(path)), path);
}

Yaml Yaml::parse(const std::string& text, const std::string& file_name) {
  std::vector<YAML::Node> documents;
  try {
    StallCheck::run(text);
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    // The line is quoted because yaml-cpp's words do not point to a tab or a missing space.
    throw_invalid("{}:{}: invalid YAML: {}, at '{}'{}", file_name, error.mark.line + 1, error.msg,
                  excerpt(line_of(text, error.mark.line)), hint_for(text));
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.empty())
    throw_invalid("{}:1: the file holds no settings{}", file_name, hint_for(text));
  if (documents.size() > 1) {
    throw_invalid("{}:{}: a second YAML document starts here, and only one is allowed{}", file_name,
                  documents[1].Mark().line + 1, hint_for(text));
  }
  return Yaml(std::make_shared<Node>(documents[0], file_name, "", documents[0].Mark().line + 1));
}

void Yaml::allow_keys(const std::vector<std::string_view>& keys) const {
  if (!node_->value.IsMap()) expected(fmt::format("a mapping with the keys {}", comma_list(keys)));
  std::set<std::string> seen;
  for (const auto& entry : node_->value) {
    const std::string& key = entry.first.Scalar();
    const Yaml place = node_->child(entry.first, entry.first, node_->path);
    if (std::ranges::find(keys, key) == keys.end()) {
      place.reject(fmt::format("unknown key '{}'; allowed: {}", excerpt(key), comma_list(keys)));
    }
    if (!seen.insert(key).second) place.reject(fmt::format("the key '{}' is given twice", key));
  }
}

std::optional<Yaml> Yaml::find(std::string_view key) const {
  if (!node_->value.IsMap()) expected("a mapping");
  for (const auto& entry : node_->value) {
    if (entry.first.Scalar() != key) continue;
    const std::string_view dot = node_->path.empty() ? "" : ".";
    return node_->child(entry.second, entry.first, fmt::format("{}{}{}", node_->path, dot, key));
  }
  return std::nullopt;
}

Yaml Yaml::require(std::string_view key) const {
  const auto value = find(key);
  if (!value) reject(fmt::format("the key '{}' is required", key));
  return *value;
}

Yaml Yaml::without(std::string_view key) const {
  Node rest = {YAML::Node(YAML::NodeType::Map), node_->file, node_->path, node_->line};
  for (const auto& entry : node_->value) {
    if (entry.first.Scalar() != key) rest.value.force_insert(entry.first, entry.second);
  }
  return Yaml(std::make_shared<Node>(std::move(rest)));
}

std::vector<Yaml> Yaml::items() const {
  if (!node_->value.IsSequence() || node_->value.size() == 0) {
    expected("a list with at least one entry");
  }
  std::vector<Yaml> items;
  for (const YAML::Node& item : node_->value) {
    items.push_back(node_->child(item, item, fmt::format("{}[{}]", node_->path, items.size())));
  }
  return items;
}

std::string Yaml::string() const {
  if (node_->value.Scalar().empty()) expected("text");
  return node_->value.Scalar();
}

bool Yaml::boolean() const {
  bool value = false;
  if (!YAML::convert<bool>::decode(node_->value, value)) expected("true or false");
  return value;
}

std::int64_t Yaml::integer(std::int64_t min, std::int64_t max) const {
  const auto value = parse_whole<std::int64_t>(node_->value.Scalar());
  if (!value || *value < min || *value > max)
    expected(fmt::format("an integer from {} to {}", min, max));
  return *value;
}

double Yaml::number(double min, double max) const {
  const auto value = parse_whole<double>(node_->value.Scalar());
  if (!value || std::isnan(*value) || *value < min || *value > max)
    expected(fmt::format("a number from {} to {}", min, max));
  return *value;
}

bool Yaml::is_scalar() const {
  return node_->value.IsScalar();
}

Duration Yaml::duration(int max_days) const {
  constexpr double kDay = 24 * 3600;
  constexpr auto kUnits =
      std::to_array<Unit>({{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", kDay}});
  const auto seconds = parse_quantity(node_->value.Scalar(), kUnits);
  if (!seconds || *seconds == 0 || *seconds > max_days * kDay) {
    expected(max_days == 1 ? "a duration such as 500ms, 30s or 5m, up to 24h"
                           : fmt::format("a duration such as 12h or 30d, up to {}d", max_days));
  }
  return from_seconds(*seconds);
}

std::size_t Yaml::byte_size(std::size_t min) const {
  constexpr std::array<Unit, 8> kUnits{{{"", 1},
                                        {"B", 1},
                                        {"KB", 1e3},
                                        {"MB", 1e6},
                                        {"GB", 1e9},
                                        {"KiB", 0x1p10},
                                        {"MiB", 0x1p20},
                                        {"GiB", 0x1p30}}};
  const auto bytes = parse_quantity(node_->value.Scalar(), kUnits);
  if (!bytes || *bytes < static_cast<double>(min) || *bytes > 0x1p40)
    expected(fmt::format("a size such as 512KiB or 64MiB, from {} bytes to 1024GiB", min));
  return static_cast<std::size_t>(*bytes);
}

std::size_t Yaml::index_in(std::span<const std::string_view> names) const {
  const auto name = std::ranges::find(names, node_->value.Scalar());
  if (name == names.end()) expected(fmt::format("one of {}", comma_list(names)));
  return name - names.begin();
}

void Yaml::reject(std::string_view problem) const {
  throw_invalid("{}:{}: {}{}{}", node_->file, node_->line, node_->path,
                node_->path.empty() ? "" : ": ", problem);
}

void Yaml::expected(std::string_view what) const {
  const YAML::Node& value = node_->value;
  std::string found = "nothing";
  if (value.IsScalar()) found = fmt::format("'{}'", excerpt(value.Scalar()));
  if (value.IsMap()) found = "a mapping";
  if (value.IsSequence()) found = value.size() == 0 ? "an empty list" : "a list";
  reject(fmt::format("expected {}, found {}", what, found));
}

}  // namespace baton
