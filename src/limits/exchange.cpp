#include "exchange.h"

#include "baton/base/json_fields.h"
#include "baton/base/json_writer.h"

namespace baton::limits {
namespace {

// The server runs a script as one step, and by its own clock, so the routers' clocks do not matter.
//
// KEYS[1] maps a router to "TIME CLAIMS", and KEYS[2] a tenant to "OWED TIME TOKENS_PER_SECOND".
// ARGV is the router, its claims and its lifetime, and then a name, tokens and a rate for each
// tenant that has used any. Names are plain, so they need no escaping.
constexpr std::string_view kScript = R"lua(
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6

local function owed_now(entry)
  local owed, at, rate = string.match(entry or '0 0 0', '^(%S+) (%S+) (%S+)$')
  return math.max(0, owed - math.max(0, now - at) * rate)
end

local function live_entries(key, read)
  local all, live = redis.call('HGETALL', key), {}
  for i = 1, #all, 2 do
    local value = read(all[i + 1])
    if value then live[#live + 1] = '"' .. all[i] .. '":' .. value
    else redis.call('HDEL', key, all[i]) end
  end
  redis.call('EXPIRE', key, 86400)
  return '{' .. table.concat(live, ',') .. '}'
end

redis.call('HSET', KEYS[1], ARGV[1], string.format('%.6f ', now) .. ARGV[2])
for i = 4, #ARGV, 3 do
  local owed = math.max(0, owed_now(redis.call('HGET', KEYS[2], ARGV[i])) + ARGV[i + 1])
  redis.call('HSET', KEYS[2], ARGV[i], string.format('%.3f %.6f ', owed, now) .. ARGV[i + 2])
end

local routers = live_entries(KEYS[1], function(entry)
  local at, claims = string.match(entry, '^(%S+) (.*)$')
  return math.abs(now - at) < tonumber(ARGV[3]) and claims
end)
local owed = live_entries(KEYS[2], function(entry)
  return owed_now(entry) > 0 and string.format('%.3f', owed_now(entry))
end)
return '{"routers":' .. routers .. ',"owed":' .. owed .. '}'
)lua";

// The 1 is the version of what the keys hold.
std::string key_of(std::string_view group, std::string_view part) {
  return fmt::format("baton:limits:1:{{{}}}:{}", group, part);
}

Claim read_claim(const JsonFields& fields) {
  const auto count = [&](std::string_view key) {
    return static_cast<std::size_t>(fields.integer(key, 0).value_or(0));
  };
  return {count("running"), count("waiting"), count("slots")};
}

}  // namespace

Answer Answer::parse(std::string_view text) {
  thread_local JsonParser parser;
  const JsonFields fields(value_or_throw(parser.parse(text)));
  Answer answer;
  for (const auto& [router, tenants] : fields.required_object("routers").json().members()) {
    Claims& claims = answer.routers[std::string(router)];
    for (const auto& [tenant, claim] : tenants.members())
      claims.emplace(tenant, read_claim(JsonFields(claim)));
  }
  for (const auto& [tenant, tokens] : fields.required_object("owed").json().members())
    answer.owed.emplace(tenant, std::max(0.0, tokens.number().value_or(0)));
  return answer;
}

std::vector<std::string> exchange_command(std::string_view group, std::string_view router,
                                          std::span<const TenantReport> tenants) {
  std::string claims;
  JsonWriter json(claims);
  json.begin_object();
  for (const TenantReport& tenant : tenants) {
    const Claim& claim = tenant.use.claim;
    json.key(tenant.name).begin_object();
    if (claim.running > 0) json.field("running", claim.running);
    if (claim.waiting > 0) json.field("waiting", claim.waiting);
    json.field("slots", claim.slots).end_object();
  }
  json.end_object();

  std::vector<std::string> command{"EVAL",
                                   std::string(kScript),
                                   "2",
                                   key_of(group, "routers"),
                                   key_of(group, "tokens"),
                                   std::string(router),
                                   std::move(claims),
                                   std::to_string(kRouterLifetime.count())};
  for (const TenantReport& tenant : tenants) {
    if (tenant.use.tokens == 0) continue;
    command.emplace_back(tenant.name);
    command.push_back(fmt::format("{:.3f}", tenant.use.tokens));
    command.push_back(
        fmt::format("{}", static_cast<double>(*tenant.limits.tokens_per_minute) / 60));
  }
  return command;
}

std::vector<std::string> leave_command(std::string_view group, std::string_view router) {
  return {"HDEL", key_of(group, "routers"), std::string(router)};
}

}  // namespace baton::limits
