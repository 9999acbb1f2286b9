#include "baton/base/text.h"

#include "backend.h"

namespace baton::store {
namespace {

constexpr Duration kServerPatience = std::chrono::seconds(5);
// After the server has kept us waiting in vain, it is left alone for this long, so that requests do
// not queue up behind it.
constexpr Duration kPauseAfterSilence = std::chrono::seconds(2);

// The server runs a script as one step. All keys begin with KEYS[1]:
//   turn:TENANT:ID  a hash of previous, expires, items and response
//   ages:TENANT     its ids, sorted by how long they are kept
//   sizes:TENANT    a hash of their sizes
//   tenants         the tenants, sorted by the sum of those
// ARGV begins with the tenant, the id and the time. A reply's first letter tells the outcome.
constexpr std::string_view kPrelude = R"lua(
local prefix, tenant, id, now = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
local tenants = prefix .. 'tenants'
local function turn(owner, name) return prefix .. 'turn:' .. owner .. ':' .. name end
local function ages(owner) return prefix .. 'ages:' .. owner end
local function sizes(owner) return prefix .. 'sizes:' .. owner end
local function is_live() return tonumber(redis.call('HGET', turn(tenant, id), 'expires') or 0) > now end

local function drop(owner, name)
  local bytes = tonumber(redis.call('HGET', sizes(owner), name) or 0)
  redis.call('DEL', turn(owner, name))
  redis.call('ZREM', ages(owner), name)
  redis.call('HDEL', sizes(owner), name)
  if redis.call('EXISTS', ages(owner)) == 0 then redis.call('ZREM', tenants, owner)
  else redis.call('ZINCRBY', tenants, -bytes, owner) end
  return bytes
end

local function drop_expired()
  local count, bytes = 0, 0
  for _, owner in ipairs(redis.call('ZRANGE', tenants, 0, -1)) do
    for _, name in ipairs(redis.call('ZRANGEBYSCORE', ages(owner), 0, now, 'LIMIT', 0, 256)) do
      count, bytes = count + 1, bytes + drop(owner, name)
    end
    if count >= 256 then break end
  end
  return bytes
end
)lua";

// ARGV goes on with the lifetime, the limit on all bytes, and the record with its size.
constexpr std::string_view kPut = R"lua(
local lifetime, max_bytes, expires = ARGV[4], tonumber(ARGV[5]), now + ARGV[4]
redis.call('HSET', turn(tenant, id), 'previous', ARGV[6], 'expires', expires, 'items', ARGV[7],
           'response', ARGV[8])
if redis.call('HSET', sizes(tenant), id, ARGV[9]) == 1 then
  redis.call('ZINCRBY', tenants, ARGV[9], tenant)
end
local name, seen = id, {}
while not seen[name] and redis.call('EXISTS', turn(tenant, name)) == 1 do
  seen[name] = true
  if tonumber(redis.call('ZSCORE', ages(tenant), name) or 0) < expires then
    redis.call('ZADD', ages(tenant), expires, name)
    redis.call('PEXPIRE', turn(tenant, name), lifetime)
  end
  name = redis.call('HGET', turn(tenant, name), 'previous')
end

local function read_sums()
  local total, sums = 0, redis.call('ZRANGE', tenants, 0, -1, 'WITHSCORES')
  for i = 2, #sums, 2 do sums[i] = tonumber(sums[i]); total = total + sums[i] end
  return total, sums
end
local bytes, sums = read_sums()
while bytes > max_bytes and drop_expired() > 0 do bytes, sums = read_sums() end

-- Nothing is dropped until it is sure that this makes enough room.
local victims, taken = {}, {}
while bytes > max_bytes do
  local largest = 2
  for i = 4, #sums, 2 do if sums[i] >= sums[largest] then largest = i end end
  local owner = sums[largest - 1]
  local rank = taken[owner] or 0
  local oldest = redis.call('ZRANGE', ages(owner), rank, rank)[1]
  if owner == tenant and seen[oldest] then
    drop(tenant, id)
    return 'F'
  end
  -- The server itself may have evicted a tenant's list.
  local freed = oldest and tonumber(redis.call('HGET', sizes(owner), oldest) or 0) or sums[largest]
  victims[#victims + 1], taken[owner] = {owner, oldest or ''}, rank + 1
  bytes, sums[largest] = bytes - freed, sums[largest] - freed
end
for _, victim in ipairs(victims) do drop(victim[1], victim[2]) end
return 'K' .. #victims
)lua";

constexpr std::string_view kReadResponse = R"lua(
return is_live() and 'K' .. redis.call('HGET', turn(tenant, id), 'response') or 'M'
)lua";

// ARGV goes on with the limit on its bytes.
constexpr std::string_view kReadChain = R"lua(
if not is_live() then return 'M' end
local newest_first, room = {}, tonumber(ARGV[4])
while id ~= '' do
  local fields = redis.call('HMGET', turn(tenant, id), 'previous', 'items')
  if not fields[2] then return 'B' end
  id, room, newest_first[#newest_first + 1] = fields[1], room - 1 - #fields[2], fields[2]
  if room < 0 then return 'L' end
end
local parts = {'K'}
for i = #newest_first, 1, -1 do parts[#parts + 1] = newest_first[i] end
return table.concat(parts)
)lua";

constexpr std::string_view kErase = R"lua(
local was_live = is_live()
drop(tenant, id)
return was_live and 'K' or 'M'
)lua";

constexpr std::string_view kSweep = "return drop_expired() > 0 and 'K' or 'M'";

class RedisBackend final : public Backend {
 public:
  explicit RedisBackend(const Settings& settings) : settings_(settings) {}

  std::optional<std::size_t> put(const Key& key, const Record& record, WallTime now) override {
    const auto lifetime = std::chrono::floor<std::chrono::milliseconds>(settings_.lifetime);
    const std::string reply =
        run(kPut, key, now,
            {std::to_string(lifetime.count()), std::to_string(settings_.max_bytes), record.previous,
             record.items, record.response, std::to_string(record.bytes())});
    return parse_whole<std::size_t>(std::string_view(reply).substr(1));
  }

  std::optional<std::string> read_response(const Key& key, WallTime now) override {
    std::string reply = run(kReadResponse, key, now);
    if (reply[0] != 'K') return std::nullopt;
    return std::move(reply.erase(0, 1));
  }

  Chain read_chain(const Key& key, std::size_t max_bytes, WallTime now) override {
    using enum Chain::State;
    std::string reply = run(kReadChain, key, now, {std::to_string(max_bytes)});
    if (reply[0] == 'K') return {whole, std::move(reply.erase(0, 1))};
    if (reply[0] == 'M') return {missing};
    return {reply[0] == 'B' ? broken : too_long};
  }

  bool erase(const Key& key, WallTime now) override { return run(kErase, key, now)[0] == 'K'; }

  // The server drops the turns itself. This drops what we keep about them.
  void sweep(WallTime now) override {
    while (run(kSweep, {}, now)[0] == 'K') {
    }
  }

  void check() override { read_response({}, WallTime()); }

 private:
  std::string run(std::string_view script, const Key& key, WallTime now,
                  std::vector<std::string> command = {}) {
    command.insert(command.begin(),
                   {"EVAL", std::string(kPrelude).append(script), "1",
                    fmt::format("baton:responses:{}:{{{}}}:", kFormatVersion, settings_.group),
                    key.tenant, key.id, std::to_string(now.time_since_epoch().count())});
    const TimePoint start = Clock::now();
    if (start < paused_until_.load()) throw_invalid("it did not answer in time");
    std::unique_ptr<net::RedisConnection> idle = idle_.take();
    const bool may_be_stale = idle != nullptr;
    Result<std::string> reply = call(std::move(idle), command);
    const auto was_silent = [&] { return Clock::now() - start >= kServerPatience; };
    // A server that has restarted has closed our connections. Every script can be run twice.
    if (!reply && may_be_stale && !was_silent()) reply = call(nullptr, command);
    if (!reply && was_silent()) paused_until_ = Clock::now() + kPauseAfterSilence;
    if (reply && reply->empty()) throw_invalid("its server gave no answer to a script");
    return value_or_throw(std::move(reply));
  }

  Result<std::string> call(std::unique_ptr<net::RedisConnection> connection,
                           std::span<const std::string> command) {
    return catching([&] {
      if (!connection) {
        connection = std::make_unique<net::RedisConnection>(
            std::get<net::RedisServer>(settings_.place), kServerPatience);
      }
      std::string reply = connection->call(command);
      idle_.give_back(std::move(connection));
      return reply;
    });
  }

  const Settings& settings_;
  IdleConnections<net::RedisConnection> idle_;
  std::atomic<TimePoint> paused_until_{};
};

}  // namespace

std::unique_ptr<Backend> make_redis_backend(const Settings& settings) {
  return std::make_unique<RedisBackend>(settings);
}

}  // namespace baton::store
