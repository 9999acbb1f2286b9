#include "service.h"

#include "baton/base/log.h"
#include "baton/base/text.h"

#include "generate_request.h"

namespace baton::worker {
namespace {

constexpr std::string_view kEndOfStream = "data: [DONE]\n\n";

net::Task<> send_error(net::HttpExchange& http, Error error, bool stream) {
  const std::string body = write_error(error);
  if (stream) {
    const std::string events = fmt::format("data: {}\n\n{}", body, kEndOfStream);
    co_await http.send_events(events, true);
  } else {
    co_await http.respond(sglang_status(error), net::kJsonType, body);
  }
}

// Tokens that come while a write is waiting go out together in the next one.
net::Task<> stream_frames(net::HttpExchange& http, Reply& reply, net::Wakeup& changed) {
  Result<> sent = co_await http.send_events("", false);
  for (bool last = false; sent && !last;) {
    co_await changed.wait();
    last = reply.ending().has_value();
    const std::string events = reply.take_events().append(last ? kEndOfStream : "");
    sent = co_await http.send_events(events, last);
  }
}

net::Task<> send_whole(net::HttpExchange& http, Reply& reply, net::Wakeup& changed) {
  while (!reply.ending()) co_await changed.wait();
  const auto& ending = *reply.ending();
  if (ending || ending.error().kind == ErrorKind::cancelled) {
    co_await http.respond(200, net::kJsonType, reply.next_frame());
  } else {
    co_await send_error(http, ending.error(), false);
  }
}

}  // namespace

GenerateService::Running::Running(GenerateService& service, Reply::Heading heading, Request request)
    : reply(std::move(heading), service.text_.tokenizer ? &*service.text_.tokenizer : nullptr),
      service_(service),
      key_(service.next_key_++) {
  service_.by_key_.emplace(key_, this);
  service_.by_id_.emplace(reply.heading().id, this);
  request.key = key_;
  service_.ranks_[reply.heading().rank].submit(std::move(request));
}

GenerateService::Running::~Running() {
  abort();
  service_.by_key_.erase(key_);
  service_.by_id_.erase(reply.heading().id);
}

void GenerateService::Running::abort() const {
  if (!reply.ending()) service_.ranks_[reply.heading().rank].abort(key_);
}

std::unique_ptr<GenerateService::Running> GenerateService::start(const JsonFields& body,
                                                                 bool stream) {
  const std::optional<Bootstrap> bootstrap = transfers_.sender || transfers_.receiver
                                                 ? read_bootstrap(body, settings_.role)
                                                 : std::nullopt;
  try {
    std::string id(body.string("rid").value_or(""));
    if (id.empty()) id = random_id();
    if (by_id_.contains(id)) body.reject("rid", "belongs to a request that is still running");

    Request request = read_request(body, settings_, text_);
    request.bootstrap = bootstrap;
    // With no rank given, a prefill worker follows the room as SGLang does, and others take turns.
    const std::uint64_t turn = settings_.role == Role::prefill ? bootstrap->room : next_key_;
    Reply::Heading heading{.id = std::move(id),
                           .rank = read_rank(body, ranks_.size()).value_or(turn % ranks_.size()),
                           .prompt_tokens = request.prompt.size(),
                           .incremental = stream && options_.incremental_output,
                           .frame_per_token = stream && options_.frame_per_token};
    return std::make_unique<Running>(*this, std::move(heading), std::move(request));
  } catch (const Failure& failure) {
    if (bootstrap) transfers_.refuse(*bootstrap, failure.what());
    throw;
  }
}

net::Task<> GenerateService::generate(net::HttpExchange& http) {
  bool stream = false;
  const auto running = catching([&] {
    JsonParser parser;
    const JsonFields body(value_or_throw(parser.parse(std::exchange(http.request().body, {}))));
    stream = body.boolean("stream").value_or(false);
    return start(body, stream);
  });
  if (!running) co_return co_await send_error(http, running.error(), stream);

  Running& request = **running;
  const net::HttpExchange::DisconnectGuard guard(http, [&request] { request.abort(); });
  co_await (stream ? stream_frames : send_whole)(http, request.reply, request.changed);
}

net::Task<> GenerateService::abort(net::HttpExchange& http) {
  const auto outcome = catching([&] {
    JsonParser parser;
    const JsonFields body(value_or_throw(parser.parse(http.request().body)));
    const bool all = body.boolean("abort_all").value_or(false);
    const std::string_view prefix = all ? "" : body.string("rid").value_or("");
    if (!all && prefix.empty()) return;
    // As in SGLang, an id stands for every id that begins with it.
    for (auto it = by_id_.lower_bound(prefix); it != by_id_.end() && it->first.starts_with(prefix);
         ++it) {
      it->second->abort();
    }
  });
  if (!outcome) co_return co_await send_error(http, outcome.error(), false);
  co_await http.respond(200, net::kJsonType, "");
}

void GenerateService::deliver(const std::vector<Update>& updates) {
  for (const Update& update : updates) {
    const auto found = by_key_.find(update.key);
    if (found == by_key_.end()) continue;
    Running& request = *found->second;
    request.reply.apply(update);
    request.changed.notify();
    if (update.ending && !*update.ending && update.ending->error().kind != ErrorKind::cancelled) {
      log::warning("request {}: {}", excerpt(request.reply.heading().id),
                   update.ending->error().message);
    }
  }
}

}  // namespace baton::worker
