#include "frames.h"

namespace baton::worker {

using generation::FinishReason;

Reply::Reply(Heading heading, const tokenizer::Tokenizer* tokenizer)
    : heading_(std::move(heading)) {
  if (tokenizer != nullptr)
    decoder_.emplace(*tokenizer, /*skip_special=*/true, /*continues_text=*/true);
}

void Reply::apply(const Update& update) {
  cached_tokens_ = update.cached_tokens;
  ending_ = update.ending;
  if (update.token) {
    tokens_.push_back(*update.token);
    ++output_tokens_;
    // The token that stops a reply is among its ids, but not in its text.
    const bool stops = ending_ && ending_->has_value() && **ending_ == FinishReason::stop;
    if (decoder_ && !stops) decoder_->push(*update.token, text_);
  }
  if (decoder_ && ending_) decoder_->finish(text_);
  if (heading_.frame_per_token) add_event();
}

std::string Reply::take_events() {
  if (!heading_.frame_per_token) add_event();
  return std::exchange(events_, {});
}

void Reply::add_event() {
  events_.append("data: ").append(next_frame()).append("\n\n");
}

std::string Reply::next_frame() {
  std::string frame;
  JsonWriter json(frame);
  json.begin_object();
  if (decoder_) json.field("text", text_);
  json.field("output_ids", tokens_).key("meta_info").begin_object().field("id", heading_.id);
  write_finish_reason(json.key("finish_reason"));
  json.field("prompt_tokens", heading_.prompt_tokens)
      .field("completion_tokens", output_tokens_)
      .field("cached_tokens", cached_tokens_)
      .field("dp_rank", heading_.rank);
  json.end_object().end_object();

  if (heading_.incremental) {
    tokens_.clear();
    text_.clear();
  }
  return frame;
}

void Reply::write_finish_reason(JsonWriter& json) const {
  if (!ending_) {
    json.null();
    return;
  }
  json.begin_object();
  if (!*ending_) {
    const Error& error = ending_->error();
    json.field("type", "abort").field("message", error.message);
    if (error.kind != ErrorKind::cancelled) json.field("status_code", sglang_status(error));
  } else if (**ending_ == FinishReason::stop) {
    json.field("type", "stop").field("matched", tokens_.back());
  } else {
    json.field("type", "length").field("length", output_tokens_);
  }
  json.end_object();
}

int sglang_status(const Error& error) {
  const int status = http_status(error.kind);
  if (status < 500) return 400;
  return status == 503 ? 503 : 500;
}

std::string write_error(const Error& error) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().key("error").begin_object();
  json.field("message", error.message)
      .field("code", sglang_status(error))
      .end_object()
      .end_object();
  return body;
}

}  // namespace baton::worker
