// An OpenAI worker that does no work, for the routers that relay a chat as text.
//
//     chat_worker PORT prefill|decode MILLISECONDS_BETWEEN_TOKENS

#include <unistd.h>

#include "baton/base/json_fields.h"
#include "baton/net/http_server.h"
#include "baton/net/wakeup.h"

namespace baton {
namespace {

// As long as baton's own events.
std::string event(std::string_view rest) {
  return fmt::format(
      R"(data: {{"id":"chatcmpl-0123456789abcdef0123456789abcdef","object":"chat.completion.chunk",)"
      R"("created":1800000000,"model":"m","choices":{}}})"
      "\n\n",
      rest);
}

net::Task<> stream_chat(bool is_prefill, Duration gap, net::HttpExchange& http) {
  static const std::string token =
      event(R"([{"index":0,"delta":{"content":" token"},"finish_reason":null}])");
  static JsonParser parser;
  const Json body = value_or_throw(parser.parse(http.request().body));
  const std::size_t count = is_prefill ? 1 : body["max_tokens"].unsigned_integer().value_or(1);

  net::Wakeup timer;
  for (std::size_t sent = 0; sent < count; ++sent) {
    // All streams step together, as an engine's do.
    if (gap > Duration::zero())
      co_await timer.wait_for(gap - Clock::now().time_since_epoch() % gap);
    if (!co_await http.send_events(token, false)) co_return;
  }
  const std::string end = event(R"([{"index":0,"delta":{},"finish_reason":"length"}])") +
                          event(fmt::format(R"([],"usage":{{"completion_tokens":{}}})", count)) +
                          "data: [DONE]\n\n";
  co_await http.send_events(end, true);
}

}  // namespace
}  // namespace baton

// NOLINTNEXTLINE(bugprone-exception-escape): a wrong argument may as well end it.
int main(int argc, char** argv) {
  using namespace baton;
  const std::vector<std::string> arguments(argv, argv + argc);
  const bool is_prefill = arguments.at(2) == "prefill";
  const Duration gap = std::chrono::milliseconds(std::stoi(arguments.at(3)));
  const auto fixed = [](const char* body) { return std::bind_front(net::serve_json, body); };

  net::EventLoop loop("io");
  const net::HttpServer server(
      value_or_throw(net::Address::parse("127.0.0.1:" + arguments.at(1))), {&loop},
      {.routes = {{"GET", "/health", fixed("{}")},
                  {"GET", "/server_info", fixed(R"({"served_model_name":"m"})")},
                  {"GET", "/v1/models", fixed(R"({"data":[{"id":"m","owned_by":"sglang"}]})")},
                  {"POST", "/v1/chat/completions", std::bind_front(stream_chat, is_prefill, gap)}},
       .error_body = [](const Error&, std::string_view) { return "{}"; }});
  pause();
}
