#include "baton/chat/model.h"

#include <algorithm>

#include "baton/base/file.h"

#include "probes.h"
#include "reply/grammar.h"
#include "tokenizer_config.h"

namespace baton::chat {
namespace {

namespace fs = std::filesystem;

FormatKind choose_format(const PromptOptions& options, std::string_view model_type) {
  if (options.template_file && options.format.value_or(FormatKind::jinja) != FormatKind::jinja) {
    throw_invalid("a chat template applies only to the prompt format jinja");
  }
  if (options.format || options.template_file) return options.format.value_or(FormatKind::jinja);
  if (model_type == "gpt_oss") return FormatKind::harmony;
  return model_type == "deepseek_v32" ? FormatKind::deepseek_v32 : FormatKind::jinja;
}

std::unique_ptr<PromptFormat> load_jinja_format(const fs::path& model_dir,
                                                const PromptOptions& options,
                                                TokenizerConfig config) {
  fs::path file = options.template_file.value_or(model_dir / "chat_template.jinja");
  if (options.template_file || is_present(file)) {
    config.templates = {.standard = read_template_file(file)};
    const fs::path for_tools = model_dir / "additional_chat_templates" / "tool_use.jinja";
    if (!options.template_file && is_present(for_tools))
      config.templates->with_tools = read_template_file(for_tools);
  } else {
    file = model_dir / "tokenizer_config.json";
  }
  if (!config.templates) return nullptr;
  auto format = catching([&] {
    return make_jinja_format(*config.templates, config.special_tokens,
                             !options.allow_control_tokens);
  });
  if (!format) throw_invalid("{}: chat template: {}", file.string(), format.error().message);
  return std::move(*format);
}

}  // namespace

std::string read_template_file(const fs::path& path) {
  const std::string source = value_or_throw(read_file(path));
  if (!is_utf8(source)) throw_invalid("{} must be saved as UTF-8", path.string());
  return std::string(without_byte_order_mark(source));
}

Model::Model(const fs::path& model_dir, const PromptOptions& options)
    : tokenizer_(value_or_throw(tokenizer::Tokenizer::load(model_dir))),
      cache_(tokenizer_, options.cache_bytes),
      config_(value_or_throw(generation::ModelConfig::load(model_dir))) {
  const TokenizerConfig tokenizer_config = TokenizerConfig::load(model_dir);
  add_end_token(tokenizer_config.eos_token);

  const FormatKind kind = choose_format(options, config_.model_type);
  if (kind == FormatKind::jinja) format_ = load_jinja_format(model_dir, options, tokenizer_config);
  if (kind == FormatKind::harmony) format_ = make_harmony_format();
  if (kind == FormatKind::deepseek_v32)
    format_ = make_deepseek_format(!options.allow_control_tokens);
  if (kind == FormatKind::harmony && (options.tool_format || options.reasoning_format)) {
    throw_invalid("the prompt format harmony has its own tool and reasoning formats");
  }
  reply_format_ = kind == FormatKind::harmony
                      ? std::make_unique<ReplyFormat>(tokenizer_)
                      : std::make_unique<ReplyFormat>(tokenizer_, format_.get(), options);
  std::vector<std::string_view> control_tokens = choose_control_tokens();
  if (!options.allow_control_tokens) guarded_tokens_ = ControlTokens(std::move(control_tokens));
  if (!format_) return;

  habits_ = detect_habits(*format_);
  for (const std::string_view token : format_->required_tokens()) {
    if (tokenizer_.find(token)) continue;
    throw_invalid("the prompt format {} needs the token {}, which the tokenizer in {} lacks",
                  kFormatNames.at(std::to_underlying(kind)), token, model_dir.string());
  }
  for (const std::string_view token : format_->end_tokens()) add_end_token(token);
}

Model::~Model() = default;

// Publishers leave many of them unmarked, such as DeepSeek's <｜User｜> and Qwen's <tool_response>.
std::vector<std::string_view> Model::choose_control_tokens() {
  const std::string markers = format_ ? collect_markers(*format_) : "";
  return tokenizer_.choose_control_tokens([&](std::string_view spelling) {
    if (is_words_or_space(spelling)) return false;
    const bool is_written = markers.contains(spelling) || (format_ && format_->mentions(spelling));
    return looks_like_a_marker(spelling) || (is_written && spelling.size() > 2);
  });
}

void Model::add_end_token(std::string_view spelling) {
  const auto id = tokenizer_.find(spelling);
  if (id && std::ranges::count(config_.eos_ids, *id) == 0) config_.eos_ids.push_back(*id);
}

PromptText Model::render(const Conversation& conversation, const std::tm& now) const {
  if (!format_)
    refuse(conversation.fields.messages,
           "this model has no chat template, so it takes only raw prompts");
  return format_->render(conversation, now);
}

ReplyPlan Model::plan_reply(const Conversation& conversation, const PromptText& prompt) const {
  ReplyPlan plan = reply_format_->plan(conversation, prompt);
  // The client could never send a second call back.
  if (!habits_.takes_several_calls) plan.ends_after_a_call = true;
  return plan;
}

std::optional<generation::Constraint> Model::constrain(
    const Conversation& conversation, const ReplyPlan& plan,
    const std::optional<generation::Constraint>& answer) const {
  return compose_constraint(*reply_format_, conversation, plan, answer);
}

std::optional<std::string_view> Model::tool_format() const {
  const CallSyntax* syntax = reply_format_->calls();
  return syntax != nullptr ? std::optional(syntax->name) : std::nullopt;
}

std::optional<std::string_view> Model::reasoning_format() const {
  const ReasoningSyntax* syntax = reply_format_->reasoning();
  return syntax != nullptr ? std::optional(syntax->name) : std::nullopt;
}

std::vector<TokenId> Model::encode(const PromptText& prompt, std::string_view salt) const {
  if (prompt.cuts.empty()) return value_or_throw(cache_.encode(prompt.text, prompt.plain, salt));

  std::vector<TokenId> ids;
  for (std::size_t piece = 0; piece <= prompt.cuts.size(); ++piece) {
    const std::size_t begin = piece == 0 ? 0 : prompt.cuts[piece - 1];
    const std::size_t end = piece == prompt.cuts.size() ? prompt.text.size() : prompt.cuts[piece];
    const std::vector<ByteRange> plain = clip(prompt.plain, {begin, end});
    const std::string_view text = std::string_view(prompt.text).substr(begin, end - begin);
    std::ranges::copy(value_or_throw(cache_.encode(text, plain, salt)), std::back_inserter(ids));
  }
  return ids;
}

std::vector<TokenId> Model::encode_raw(std::string_view text, std::string_view salt) const {
  Budget::require_text(text.size());
  return value_or_throw(cache_.encode(text, {}, salt));
}

}  // namespace baton::chat
