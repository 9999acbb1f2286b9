#include "baton/chat/model.h"

#include <algorithm>

#include "baton/base/clock.h"

#include "history_cache.h"
#include "mend_calls.h"
#include "probes.h"
#include "reply/grammar.h"
#include "template_files.h"
#include "thinking_scale.h"

namespace baton::chat {
namespace {

// An entry for a history takes under a thousandth of what its chunks do, but each turn may add one.
constexpr std::size_t kHistoriesShare = 64;

namespace fs = std::filesystem;

// Nothing if that depends on whether the model has a template.
std::optional<FormatKind> choose_format(const PromptOptions& options, std::string_view model_type) {
  if (options.template_file && options.format.value_or(FormatKind::jinja) != FormatKind::jinja) {
    throw_invalid("a chat template applies only to the prompt format jinja");
  }
  if (options.format || options.template_file) return options.format.value_or(FormatKind::jinja);
  if (model_type == "gpt_oss") return FormatKind::harmony;
  if (model_type == "deepseek_v32") return FormatKind::deepseek_v32;
  return std::nullopt;
}

Result<std::unique_ptr<PromptFormat>> compile(const PublishedTemplates& templates,
                                              const tokenizer::Tokenizer& tokenizer, bool protect) {
  jinja::Variables special_tokens;
  for (const auto& [name, spelling] : tokenizer.named_tokens())
    special_tokens.emplace_back(name, jinja::Value::string(spelling));
  auto format =
      catching([&] { return make_jinja_format(templates.sources, special_tokens, protect); });
  if (format) return format;
  return fail(ErrorKind::invalid, "{}: chat template: {}", templates.file.string(),
              format.error().message);
}

// A template can compile and yet fail on every chat, as when it calls a filter that we lack. Empty
// if it renders a plain question, with or without a system message.
std::string why_it_renders_nothing(const PromptFormat& format) {
  const Message question{"user", {"A question"}};
  const auto render = [&](std::vector<Message> messages) {
    return catching([&] { format.render({.messages = std::move(messages)}, local_time()); });
  };
  const Result<> alone = render({question});
  return alone || render({{"system", {"A rule"}}, question}) ? "" : alone.error().message;
}

}  // namespace

Model::Model(const fs::path& model_dir, const PromptOptions& options)
    : tokenizer_(value_or_throw(tokenizer::Tokenizer::load_any(model_dir))),
      cache_(tokenizer_, options.cache_bytes - options.cache_bytes / kHistoriesShare),
      histories_(std::make_unique<HistoryCache>(cache_, options.cache_bytes / kHistoriesShare)),
      config_(value_or_throw(generation::ModelConfig::load(model_dir))) {
  if (tokenizer_.named_tokens().contains("eos_token"))
    add_end_token(tokenizer_.named_tokens().at("eos_token"));

  const FormatKind kind = load_format(model_dir, options);
  if (!can_tokenize()) why_no_chats_ = tokenizer_.unsupported();
  if (kind == FormatKind::harmony && (options.tool_format || options.reasoning_format)) {
    throw_invalid("the prompt format harmony has its own tool and reasoning formats");
  }
  reply_format_ =
      std::make_unique<ReplyFormat>(tokenizer_, format_.get(), options, config_.eos_ids);
  std::vector<std::string_view> control_tokens = choose_control_tokens();
  if (!options.allow_control_tokens) guarded_tokens_ = ControlTokens(std::move(control_tokens));
  if (!format_) return;

  thinking_scale_ = std::make_unique<ThinkingScale>(*format_);
  habits_ = {detect_habits(*format_, false), detect_habits(*format_, true)};
  const CallSyntax* calls = reply_format_->calls();
  for (TemplateHabits& habits : habits_)
    habits.numbers_calls = calls != nullptr && calls->ids == CallSyntax::Ids::numbered;
  for (const std::string_view token : format_->required_tokens()) {
    if (tokenizer_.find(token)) continue;
    throw_invalid("the prompt format {} needs the token {}, which the tokenizer in {} lacks",
                  kFormatNames.at(std::to_underlying(kind)), token, model_dir.string());
  }
  for (const std::string_view token : format_->end_tokens()) add_end_token(token);
  if (takes_chats() && config_.may_take_images) image_placeholder_ = find_image_placeholder();
}

Model::~Model() = default;

FormatKind Model::load_format(const fs::path& model_dir, const PromptOptions& options) {
  const bool protect = !options.allow_control_tokens;
  std::optional<FormatKind> kind = choose_format(options, config_.model_type);
  std::optional<PublishedTemplates> templates;
  if (const auto& file = options.template_file) {
    templates = {{read_template_file(*file)}, *file};
  } else if (kind.value_or(FormatKind::jinja) == FormatKind::jinja) {
    templates = find_templates(model_dir);
  }
  // DeepSeek publishes V4 with no template, so one that is there was put there to be used.
  if (!kind && !templates && config_.model_type == "deepseek_v4") kind = FormatKind::deepseek_v4;

  if (kind == FormatKind::harmony) {
    format_ = make_harmony_format();
  } else if (kind == FormatKind::deepseek_v32) {
    format_ = make_deepseek_format(protect);
  } else if (kind == FormatKind::deepseek_v4) {
    format_ = make_deepseek_v4_format(model_dir, protect);
  } else if (!templates) {
    why_no_chats_ = "this model has no chat template";
  } else if (auto compiled = compile(*templates, tokenizer_, protect)) {
    format_ = std::move(*compiled);
    why_no_chats_ = why_it_renders_nothing(*format_);
  } else {
    // The engine would not use the operator's template in our place.
    if (options.template_file) throw Failure(compiled.error());
    why_no_chats_ = compiled.error().message;
  }
  return kind.value_or(FormatKind::jinja);
}

void Model::require_tokenizer() const {
  if (!can_tokenize()) throw_invalid("this server cannot run the model's tokenizer");
}

std::string Model::describe_passthrough() const {
  if (takes_chats()) return "";
  return fmt::format("{} go by passthrough to the engine's own route ({})",
                     can_tokenize() ? "chats" : "all requests", why_no_chats_);
}

// Publishers leave many of them unmarked, such as DeepSeek's <｜User｜> and Qwen's <tool_response>.
std::vector<std::string_view> Model::choose_control_tokens() {
  const std::string markers = format_ ? collect_markers(*format_) + reply_format_->markers() : "";
  return tokenizer_.choose_control_tokens([&](std::string_view spelling) {
    if (is_words_or_space(spelling)) return false;
    // A format that we cannot see at work may write any of them.
    const bool is_written =
        !format_ || !takes_chats() || markers.contains(spelling) || format_->mentions(spelling);
    return looks_like_a_marker(spelling) || (is_written && spelling.size() > 2);
  });
}

// Of the special tokens that an image adds to a prompt, it is the only one, or the one that
// config.json names.
std::optional<TokenId> Model::find_image_placeholder() const {
  const Probe probe(*format_, /*with_tool=*/false);
  const auto encode_with = [&](std::vector<Attachment> images) {
    const Message question{.role = "user",
                           .text_parts = {Probe::kQuestion, "", Probe::kQuestion},
                           .attachments = std::move(images)};
    return encode_raw(probe.render({.messages = {question}, .shows_images = true}), "");
  };
  const std::vector<TokenId> without = encode_with({});
  std::vector<TokenId> added = encode_with({{.part = 1}});
  std::erase_if(added, [&](TokenId id) {
    const bool is_marker = tokenizer_.is_special(id) || id == config_.image_token;
    return !is_marker || std::ranges::count(without, id) > 0;
  });
  if (std::ranges::count(added, config_.image_token) == 1) return config_.image_token;
  return added.size() == 1 ? std::optional(added[0]) : std::nullopt;
}

void Model::add_end_token(std::string_view spelling) {
  const auto id = tokenizer_.find(spelling);
  if (id && std::ranges::count(config_.eos_ids, *id) == 0) config_.eos_ids.push_back(*id);
}

void Model::fit(Conversation& conversation) const {
  if (!takes_chats()) return;
  thinking_scale_->fit(conversation);
  conversation.describes_tools = conversation.may_call_tools() && describes_tools();
  if (conversation.describes_tools) {
    describe_tools(conversation, reply_format_->example_call(), guarded_tokens_);
    // An engine needs the tools to force a call.
    conversation.keeps_tools_from_engine = reply_format_->has_plain_text_calls() &&
                                           conversation.tool_use.choice != ToolChoice::required;
  }
  mend_history(conversation, habits(!conversation.tools.empty()), guarded_tokens_);
}

void Model::mend_fully(Conversation& conversation) const {
  mend_history(conversation, habits(!conversation.tools.empty()).strictest(), guarded_tokens_);
}

PromptText Model::render(const Conversation& conversation, const std::tm& now) const {
  if (!format_) {
    refuse(conversation.fields.messages,
           "this model has no chat template that this server can run, so only its engine can "
           "render a chat");
  }
  return format_->render(conversation, now);
}

ReplyPlan Model::plan_reply(const Conversation& conversation, const PromptText& prompt) const {
  ReplyPlan plan = reply_format_->plan(conversation, prompt);
  // The client could never send a second call back.
  if (!habits(true).takes_several_calls) plan.ends_after_a_call = true;
  return plan;
}

std::optional<generation::Constraint> Model::constrain(
    const Conversation& conversation, const ReplyPlan& plan,
    const std::optional<generation::Constraint>& answer) const {
  return compose_constraint(*reply_format_, conversation, plan, answer);
}

bool Model::describes_tools() const {
  return takes_chats() && !habits(true).shows_tools && !reply_format_->example_call().empty();
}

std::optional<std::string_view> Model::tool_format() const {
  if (!reply_format_->has_own_calls() && !describes_tools()) return std::nullopt;
  return reply_format_->calls()->name;
}

std::optional<std::string_view> Model::reasoning_format() const {
  const ReasoningSyntax* syntax = reply_format_->reasoning();
  return syntax != nullptr ? std::optional(syntax->name) : std::nullopt;
}

PromptIds Model::encode(const PromptText& prompt, std::string_view salt) const {
  require_tokenizer();
  if (prompt.cuts.empty()) return value_or_throw(cache_.encode(prompt.text, prompt.plain, salt));

  PromptIds ids;
  for (std::size_t piece = 0; piece <= prompt.cuts.size(); ++piece) {
    const std::size_t begin = piece == 0 ? 0 : prompt.cuts[piece - 1];
    const std::size_t end = piece == prompt.cuts.size() ? prompt.text.size() : prompt.cuts[piece];
    const std::vector<ByteRange> plain = clip(prompt.plain, {begin, end});
    const std::string_view text = std::string_view(prompt.text).substr(begin, end - begin);
    ids.append(value_or_throw(cache_.encode(text, plain, salt)));
  }
  return ids;
}

EncodedChat Model::encode_chat(const Conversation& conversation, const std::tm& now,
                               std::string_view salt) const {
  if (takes_chats() && format_->may_resume(conversation))
    return histories_->encode(*format_, conversation, now, salt);
  PromptText prompt = render(conversation, now);
  return {encode(prompt, salt), std::move(prompt)};
}

Model::CacheStats Model::cache_stats() const {
  const auto [held_bytes, reused_bytes] = cache_.stats();
  return {held_bytes + histories_->held_bytes(), reused_bytes, histories_->skipped_bytes()};
}

PromptIds Model::encode_text(std::string_view text, std::string_view salt) const {
  require_tokenizer();
  Budget::require_text(text.size());
  return value_or_throw(cache_.encode(text, {}, salt));
}

std::size_t Model::count_tokens(std::string_view text, std::string_view salt) const {
  // On the low side, since a prompt that seems too long is refused, and the engine checks anyway.
  constexpr std::size_t kBytesPerToken = 6;
  return can_tokenize() ? encode_text(text, salt).size() : text.size() / kBytesPerToken;
}

}  // namespace baton::chat
