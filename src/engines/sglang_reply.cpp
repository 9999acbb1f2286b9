#include <algorithm>
#include <limits>

#include "baton/base/text.h"
#include "baton/engines/sglang.h"

namespace baton::engines::sglang {
namespace {

using generation::FinishReason;

constexpr std::size_t kMaxMessageBytes = 500;

Error engine_error(std::optional<std::int64_t> status, std::string_view message) {
  ErrorKind kind = ErrorKind::upstream;
  if (status == 400) kind = ErrorKind::invalid;
  if (status == 503) kind = ErrorKind::unavailable;
  return {kind, excerpt(message, kMaxMessageBytes)};
}

Result<FinishReason> read_finish(Json reason) {
  const std::string_view type = reason["type"].string().value_or("");
  if (type == "length") return FinishReason::length;
  if (reason["matched"].string() == "NaN happened") {
    return fail(ErrorKind::upstream, "the engine sampled from NaN");
  }
  if (type == "stop") return FinishReason::stop;
  return std::unexpected(engine_error(reason["status_code"].integer(),
                                      reason["message"].string().value_or("aborted")));
}

}  // namespace

Error read_refusal(int status, std::string_view body) {
  JsonParser parser;
  const Json root = parser.parse(body).value_or(Json());
  const auto message =
      root["error"].is_object() ? root["error"]["message"].string() : root["message"].string();
  return engine_error(status,
                      message ? std::string(*message) : fmt::format("HTTP status {}", status));
}

Result<Frame> FrameReader::read(std::string_view data) {
  if (data == "[DONE]") return fail(ErrorKind::upstream, "the reply ended without a finish reason");
  thread_local JsonParser parser;
  const auto root = parser.parse(data);
  if (!root) return fail(ErrorKind::upstream, "a frame is {}", root.error().message);

  const Json meta = (*root)["meta_info"];
  if (!meta.is_set()) {
    const Json error = (*root)["error"];
    return std::unexpected(engine_error(
        error["code"].integer(), error["message"].string().value_or("a frame has no meta_info")));
  }

  // An abort is looked at first, since its frame may repeat a token or hold a junk one.
  Frame frame;
  if (const Json reason = meta["finish_reason"]; reason.is_set()) {
    const auto finish = read_finish(reason);
    if (!finish) return std::unexpected(finish.error());
    frame.finish = *finish;
  }

  // A scheduler that rejects a prompt may run a one-token stub in its place, and report success.
  const std::size_t prompt_tokens =
      meta["prompt_tokens"].unsigned_integer().value_or(prompt_tokens_);
  if (prompt_tokens != prompt_tokens_) {
    return fail(ErrorKind::upstream, "the engine ran {} of the prompt's {} tokens", prompt_tokens,
                prompt_tokens_);
  }
  frame.cached_tokens =
      std::min(meta["cached_tokens"].unsigned_integer().value_or(0), prompt_tokens_);

  // The count is cumulative in both kinds of stream, and the new ids are always the last ones.
  const std::vector<Json> ids = (*root)["output_ids"].items();
  const auto total = meta["completion_tokens"].unsigned_integer();
  if (!total || *total < tokens_seen_ || *total - tokens_seen_ > ids.size()) {
    return fail(ErrorKind::upstream, "a frame's output_ids do not match its completion_tokens");
  }
  for (const Json& item : std::span(ids).last(*total - tokens_seen_)) {
    const auto id = item.unsigned_integer();
    if (!id || *id > std::numeric_limits<TokenId>::max()) {
      return fail(ErrorKind::upstream, "a frame's output_ids are not token ids");
    }
    frame.new_tokens.push_back(static_cast<TokenId>(*id));
  }
  tokens_seen_ = *total;
  return frame;
}

}  // namespace baton::engines::sglang
