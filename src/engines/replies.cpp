#include "replies.h"

#include <algorithm>
#include <limits>

#include "baton/base/text.h"

namespace baton::engines {
namespace {

using generation::FinishReason;

constexpr std::size_t kMaxMessageBytes = 500;

// An error is an object under "error", a string there, or the whole body.
Error read_error(std::optional<std::int64_t> status, Json root) {
  const Json details = root["error"].is_object() ? root["error"] : root;
  auto message = details["message"].string();
  if (!message) message = root["error"].string();
  if (!message) message = root["detail"].string();
  if (!status) status = details["code"].integer();

  Error error = engine_error(status, message ? std::string(*message)
                                             : fmt::format("HTTP status {}", status.value_or(200)));
  if (error.kind != ErrorKind::invalid) return error;
  error.param = excerpt(details["param"].string().value_or(""));
  constexpr std::string_view kTooLong = "context_length_exceeded";
  if (details["code"].string() == kTooLong || error.message.contains("maximum context length"))
    error.code = kTooLong;
  // vLLM's words, and then SGLang's.
  if (error.message.contains("Failed to load image") || error.message.contains("loading IMAGE"))
    error.code = "invalid_image";
  return error;
}

}  // namespace

Result<Frame> JsonLegReader::read(std::string_view data) {
  if (data == kEndOfReply) {
    if (is_finished()) return Frame{.last = true};
    return fail(ErrorKind::upstream, "the reply ended without a finish reason");
  }
  thread_local JsonParser parser;
  const auto event = parser.parse(data);
  if (!event) return fail(ErrorKind::upstream, "a frame is {}", event.error().message);
  if ((*event)["error"].is_set() || (*event)["object"].string() == "error")
    return std::unexpected(read_error(std::nullopt, *event));
  return catching([&] { return read_event(*event); });
}

void throw_upstream(std::string message) {
  throw Failure({ErrorKind::upstream, std::move(message)});
}

Error engine_error(std::optional<std::int64_t> status, std::string_view message) {
  ErrorKind kind = ErrorKind::upstream;
  if (status == 400 || status == 413 || status == 422) kind = ErrorKind::invalid;
  if (status == 429 || status == 503) kind = ErrorKind::unavailable;
  return {.kind = kind, .message = excerpt(message, kMaxMessageBytes), .quotation_at = 0};
}

Error read_refusal(int status, std::string_view body) {
  if (status == 401) return {ErrorKind::upstream, "it refused the router's API key"};
  JsonParser parser;
  return read_error(status, parser.parse(body).value_or(Json()));
}

TokenId read_token(Json id) {
  const auto value = id.unsigned_integer();
  if (!value || *value > std::numeric_limits<TokenId>::max())
    throw_upstream("a frame holds something else where a token id belongs");
  return static_cast<TokenId>(*value);
}

std::vector<TokenId> read_token_list(Json ids) {
  std::vector<TokenId> tokens;
  std::ranges::transform(ids.items(), std::back_inserter(tokens), read_token);
  return tokens;
}

void require_prompt_logprobs(const Leg& leg, const PromptReport& report) {
  const auto& positions = report.logprobs;
  if (positions.size() != leg.job.prompt_tokens ||
      std::any_of(positions.begin() + 1, positions.end(), [](auto& at) { return at.empty(); }))
    throw_upstream("the reply lacks logprobs for some of the prompt's tokens");
}

double read_logprob(Json value) {
  constexpr double kLowest = generation::Logprob::kImpossible;
  return std::max(value.number().value_or(kLowest), kLowest);
}

std::optional<std::size_t> read_cached_tokens(Json usage) {
  const auto cached = usage["prompt_tokens_details"]["cached_tokens"].unsigned_integer();
  if (!cached) return std::nullopt;
  return std::min(*cached, usage["prompt_tokens"].unsigned_integer().value_or(0));
}

std::optional<FinishReason> read_finish_reason(Json choice) {
  const auto reason = choice["finish_reason"].string();
  if (!reason) return std::nullopt;
  constexpr auto kCutOff =
      std::to_array<std::string_view>({"abort", "error", "cancelled", "timeout", "not_finished"});
  if (std::ranges::count(kCutOff, *reason) > 0)
    throw_upstream(fmt::format("the engine ended the request with '{}'", *reason));
  return reason == "length" ? FinishReason::length : FinishReason::stop;
}

std::unique_ptr<JsonLegReader> make_output_reader(const Leg& leg) {
  return leg.job.mode == Mode::tokens ? make_choice_reader(leg) : make_relay_reader(leg);
}

}  // namespace baton::engines
