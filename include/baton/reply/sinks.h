#pragma once

#include "baton/api/call_rewriter.h"
#include "baton/chat/reply_reader.h"
#include "baton/chat/stop_cutter.h"
#include "baton/dispatch/sink.h"
#include "baton/reply/sender.h"

namespace baton::reply {

// Turns one choice's output into its part of the client's reply.
class ChoiceSink : public dispatch::Sink {
 public:
  net::Task<Result<>> flush() override { return sender_.flush(); }
  bool try_to_flush() override { return sender_.try_to_flush(); }
  bool can_restart() const override { return !has_shown_output_; }
  void restart() override;

  generation::Usage usage;
  std::optional<chat::Finish> finish;  // not where the engine's own reply is passed on

 protected:
  ChoiceSink(Sender& sender, std::size_t index, const engines::Job& job)
      : usage{.prompt_tokens = job.prompt_tokens}, sender_(sender), index_(index) {}

  Result<> account_for(OutputSize output);

  Sender& sender_;
  const std::size_t index_;
  bool has_shown_output_ = false;

 private:
  OutputSize counted_;  // since it last started
};

// A prompt that its reply is to repeat.
struct PromptToEcho {
  std::string text;
  std::vector<TokenId> ids;
};

// For tokens mode. It reads ids as a reply's parts, up to the end or to a stop string.
class TokenSink final : public ChoiceSink {
 public:
  // All of these must outlive it. `echo` may be null.
  TokenSink(Sender& sender, std::size_t index, const engines::Job& job, const chat::Model& model,
            const chat::ReplyPlan& plan, const chat::TextOptions& text, const PromptToEcho* echo)
      : ChoiceSink(sender, index, job),
        sampling_(job.sampling),
        model_(model),
        plan_(plan),
        text_(text),
        echo_(echo) {}

  Result<Flow> take(dispatch::Progress& progress) override;
  void restart() override;

 private:
  Result<> begin_with_echo(const engines::PromptReport* report);

  const generation::Sampling& sampling_;
  const chat::Model& model_;
  const chat::ReplyPlan& plan_;
  const chat::TextOptions& text_;
  const PromptToEcho* echo_;
  std::optional<chat::ReplyReader> reader_;
};

// For passthrough. It passes the engine's own reply on.
class RelaySink final : public ChoiceSink {
 public:
  // `on_counted` is told how many tokens the engine has found in the prompt.
  // `own_stops` are the stop strings that the engine was not sent, and `plan` has the tools that it
  // was not sent. These and `model` must outlive it.
  RelaySink(Sender& sender, const engines::Job& job, const chat::Model& model,
            const chat::ReplyPlan& plan, std::span<const std::string> own_stops,
            std::function<void(std::size_t)> on_counted)
      : ChoiceSink(sender, 0, job),
        own_stops_(own_stops),
        on_counted_(std::move(on_counted)),
        calls_(sender.terms(), model, plan, relays_events_) {}

  Result<Flow> take(dispatch::Progress& progress) override;
  Result<> expect_bytes(std::size_t count) override { return account_for({.kept_bytes = count}); }

 private:
  std::span<const std::string> own_stops_;
  std::function<void(std::size_t)> on_counted_;
  // Otherwise they are read into a reply, which is written anew.
  const bool relays_events_ = api::engines_speak(sender_.terms().protocol) && own_stops_.empty();
  api::CallRewriter calls_;
  chat::StopCutter cutter_{own_stops_};
  chat::Reply uncut_;
};

}  // namespace baton::reply
