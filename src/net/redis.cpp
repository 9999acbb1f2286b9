#include "baton/net/redis.h"

#include <array>
#include <system_error>
#include <vector>

#include <hiredis/hiredis.h>
#include <sys/socket.h>

#include "baton/base/text.h"

#include "tls_session.h"

namespace baton::net {
namespace {

[[noreturn]] void throw_unreachable(std::string_view cause) {
  throw Failure({ErrorKind::unreachable, excerpt(cause, 300)});
}

constexpr std::string_view kNoReply = "it did not answer in time";

std::size_t bytes_moved(const TlsSession::Step& step) {
  if (step.wait != TlsSession::Wait::none) throw_unreachable(kNoReply);
  if (!step.failure.empty()) throw_unreachable(step.failure);
  return step.bytes;
}

std::size_t bytes_moved(ssize_t result) {
  if (result == 0) throw_unreachable("the connection was closed");
  if (result < 0 && errno == EINTR) return 0;
  if (result < 0)
    throw_unreachable(errno == EAGAIN ? kNoReply : std::generic_category().message(errno));
  return result;
}

std::string format_command(std::span<const std::string> command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* text = nullptr;
  const auto size =
      redisFormatCommandArgv(&text, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, decltype(&redisFreeCommand)> owner(text, redisFreeCommand);
  return {text, static_cast<std::size_t>(size)};
}

}  // namespace

Result<RedisServer> RedisServer::parse_url(std::string_view text) {
  // The message must not repeat such a URL.
  if (text.find_first_of("@?,=") != std::string_view::npos)
    return fail(ErrorKind::invalid, "must hold no user or password; set user and password_file");
  const auto invalid = [text] {
    return fail(ErrorKind::invalid,
                "expected redis://HOST:PORT or rediss://HOST:PORT, with or without /DATABASE, "
                "found '{}'",
                excerpt(text));
  };
  if (!text.starts_with("redis://") && !text.starts_with("rediss://")) return invalid();
  const std::string_view rest = text.substr(text.find("//") + 2);
  const std::string_view host = rest.substr(0, rest.find('/'));
  const std::string_view path = rest.substr(std::min(rest.size(), host.size() + 1));

  auto address = Address::parse(host);
  if (!address) address = Address::parse(fmt::format("{}:6379", host));
  const auto database = path.empty() ? 0 : parse_whole<std::uint16_t>(path);
  if (!address || address->port == 0 || !database) return invalid();
  return RedisServer{.address = *address, .database = *database};
}

// hiredis connects, writes commands and reads replies. The bytes pass through here because
// Debian 12's hiredis has no TLS.
struct RedisConnection::State {
  void send_all(std::string_view bytes) {
    while (!bytes.empty()) {
      bytes.remove_prefix(
          tls ? bytes_moved(tls->write(bytes))
              : bytes_moved(send(context->fd, bytes.data(), bytes.size(), MSG_NOSIGNAL)));
    }
  }

  void receive_some() {
    std::array<char, 16384> space{};
    const std::size_t size = tls ? bytes_moved(tls->read(space))
                                 : bytes_moved(recv(context->fd, space.data(), space.size(), 0));
    if (redisReaderFeed(context->reader, space.data(), size) != REDIS_OK) throw std::bad_alloc();
  }

  Duration patience;
  std::unique_ptr<redisContext, decltype(&redisFree)> context{nullptr, redisFree};
  std::optional<TlsSession> tls;
};

RedisConnection::RedisConnection(const RedisServer& server, Duration patience)
    : state_(std::make_unique<State>(patience)) {
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(patience).count();
  const timeval limit{.tv_sec = micros / 1'000'000, .tv_usec = micros % 1'000'000};
  auto& context = state_->context;
  context.reset(redisConnectWithTimeout(server.address.host.c_str(), server.address.port, limit));
  if (!context) throw std::bad_alloc();
  if (context->err != 0 || redisSetTimeout(context.get(), limit) != REDIS_OK)
    throw_unreachable(static_cast<const char*>(context->errstr));
  if (server.tls) state_->tls.emplace(server.tls, context->fd, server.address.host);

  using Words = std::vector<std::string>;
  if (!server.password.empty()) {
    call(server.user.empty() ? Words{"AUTH", server.password}
                             : Words{"AUTH", server.user, server.password});
  }
  if (server.database != 0) call(Words{"SELECT", std::to_string(server.database)});
}

RedisConnection::~RedisConnection() = default;

std::string RedisConnection::call(std::span<const std::string> command) {
  const TimePoint deadline = Clock::now() + state_->patience;
  state_->send_all(format_command(command));
  void* parsed = nullptr;
  while (parsed == nullptr) {
    if (Clock::now() > deadline) throw_unreachable(kNoReply);
    state_->receive_some();
    if (redisReaderGetReply(state_->context->reader, &parsed) != REDIS_OK)
      throw_unreachable("it does not speak Redis's protocol");
  }
  const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply(
      static_cast<redisReply*>(parsed), freeReplyObject);
  std::string text = reply->str != nullptr ? std::string(reply->str, reply->len) : "";
  if (reply->type != REDIS_REPLY_ERROR) return text;
  // A server that does not know a command repeats its arguments.
  throw_unreachable(command[0] == "AUTH" ? "it refused the user or the password" : text);
}

}  // namespace baton::net
