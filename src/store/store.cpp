#include "baton/store/store.h"

#include <zstd.h>

#include "baton/base/ids.h"
#include "baton/base/log.h"
#include "baton/net/content_coding.h"

#include "backend.h"

namespace baton::store {
namespace {

constexpr auto kSweepInterval = std::chrono::minutes(1);

std::unique_ptr<Backend> make_backend(const Settings& settings) {
  return std::holds_alternative<net::RedisServer>(settings.place) ? make_redis_backend(settings)
                                                                  : make_sqlite_backend(settings);
}

// With a checksum, so that damage is noticed.
std::string pack(std::string_view text) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(text.size()), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), text.data(), text.size());
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  frame.resize(size);
  return frame;
}

// Nothing if the text is over `max_bytes`.
std::optional<std::string> unpack_frames(std::string_view frames, std::size_t max_bytes) {
  auto text = net::unpack("zstd", frames, [&](std::size_t bytes) -> Result<> {
    if (bytes > max_bytes) return std::unexpected(Error{ErrorKind::too_large});
    return {};
  });
  if (text) return std::move(*text);
  if (text.error().kind == ErrorKind::too_large) return std::nullopt;
  throw_invalid("a stored response is damaged");
}

[[noreturn]] void refuse_history(std::string message, const char* code) {
  throw Failure({ErrorKind::invalid, std::move(message), "previous_response_id", code});
}

}  // namespace

std::string Settings::describe() const {
  const auto* server = std::get_if<net::RedisServer>(&place);
  return server != nullptr ? server->address.to_string() : std::get<0>(place).string();
}

Store::Store(Settings settings)
    : settings_(std::move(settings)), backend_(make_backend(settings_)) {}

Store::~Store() = default;

// The client is told the cause, and only the log where the store is.
template <class Work>
auto Store::use_backend(Work work) {
  auto result = catching(work);
  if (result) return value_or_throw(std::move(result));
  const std::string& cause = result.error().message;
  if (const std::scoped_lock lock(mutex_); std::exchange(logged_failure_, cause) != cause)
    log::warning("the store of responses at {} cannot be used: {}", settings_.describe(), cause);
  throw Failure({.kind = ErrorKind::unavailable,
                 .message = fmt::format("the store of responses cannot be used: {}", cause),
                 .code = "store_unavailable"});
}

std::size_t Store::put(const Key& key, const Turn& turn, WallTime now) {
  const Record record{turn.previous, pack(turn.items), pack(turn.response)};
  std::optional<std::size_t> dropped;
  if (std::cmp_less_equal(record.bytes(), settings_.max_bytes))
    dropped = use_backend([&] { return backend_->put(key, record, now); });
  if (!dropped) {
    throw Failure(
        {ErrorKind::invalid,
         "this conversation is too large for its share of the store; set 'store' to false", "store",
         "store_full"});
  }
  if (const std::scoped_lock lock(mutex_); !std::exchange(logged_failure_, "").empty())
    log::info("responses are stored again");
  return *dropped;
}

bool Store::is_failing() {
  const std::scoped_lock lock(mutex_);
  return !logged_failure_.empty();
}

void Store::try_writing(WallTime now) {
  const Key key{.id = secret_id()};
  put(key, {}, now);
  erase(key, now);
}

std::optional<std::string> Store::read_response(const Key& key, WallTime now,
                                                std::size_t max_bytes) {
  const auto frame = use_backend([&] { return backend_->read_response(key, now); });
  if (!frame) return std::nullopt;
  auto response = use_backend([&] { return unpack_frames(*frame, max_bytes); });
  if (!response) {
    throw Failure({ErrorKind::invalid,
                   "'input' refers to responses that are larger together than a body may be",
                   "input"});
  }
  return response;
}

std::optional<std::string> Store::read_history(const Key& key, std::size_t max_bytes,
                                               WallTime now) {
  using enum Chain::State;
  const Chain chain = use_backend([&] { return backend_->read_chain(key, max_bytes, now); });
  if (chain.state == missing) return std::nullopt;
  if (chain.state == broken) {
    refuse_history(
        "an earlier response of this conversation has been deleted, or dropped for lack of room; "
        "send the whole conversation as 'input'",
        "previous_response_not_found");
  }
  std::optional<std::string> items;
  if (chain.state == whole)
    items = use_backend([&] { return unpack_frames(chain.items, max_bytes); });
  if (!items) {
    refuse_history(fmt::format("the stored conversation is over the limit of {} bytes", max_bytes),
                   "context_length_exceeded");
  }
  return items;
}

bool Store::erase(const Key& key, WallTime now) {
  return use_backend([&] { return backend_->erase(key, now); });
}

void Store::sweep(WallTime now) {
  use_backend([&] { backend_->sweep(now); });
}

void Store::start_sweeping() {
  sweeper_.post([this] { sweep_and_repeat(); });
}

void Store::sweep_and_repeat() {
  // A failure has been logged.
  log::on_exception("sweeping the store",
                    [&] { std::ignore = catching([&] { sweep(wall_time()); }); });
  const WaitForMemory wait;
  sweeper_.set_alarm(Clock::now() + kSweepInterval, [this] { sweep_and_repeat(); });
}

Result<> try_store(const Settings& settings) {
  return catching([&] { make_backend(settings)->check(); });
}

}  // namespace baton::store
