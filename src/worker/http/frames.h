#pragma once

#include "baton/base/json_writer.h"
#include "baton/tokenizer/stream_decoder.h"

#include "request.h"

namespace baton::worker {

// Gathers one request's updates, and writes them as SGLang's reply frames.
class Reply {
 public:
  struct Heading {
    std::string id;
    std::size_t rank = 0;
    std::size_t prompt_tokens = 0;
    bool incremental = false;  // a frame holds only what is new, and not everything so far
    bool frame_per_token = false;
  };

  // Without a tokenizer, frames have no text.
  Reply(Heading heading, const tokenizer::Tokenizer* tokenizer);

  void apply(const Update& update);
  std::string next_frame();
  // What has come since the last call, as server-sent events.
  std::string take_events();

  const Heading& heading() const { return heading_; }
  const std::optional<Result<generation::FinishReason>>& ending() const { return ending_; }

 private:
  void add_event();
  void write_finish_reason(JsonWriter& json) const;

  Heading heading_;
  std::optional<tokenizer::StreamDecoder> decoder_;
  std::vector<TokenId> tokens_;  // for the next frame
  std::string text_;             // likewise
  std::string events_;
  std::size_t output_tokens_ = 0;
  std::size_t cached_tokens_ = 0;
  std::optional<Result<generation::FinishReason>> ending_;
};

// SGLang knows only 400, 500 and 503.
int sglang_status(const Error& error);
std::string write_error(const Error& error);

}  // namespace baton::worker
