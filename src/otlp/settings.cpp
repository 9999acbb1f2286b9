#include "baton/otlp/settings.h"

#include <cmath>
#include <ranges>

#include "baton/base/text.h"
#include "baton/base/version.h"
#include "baton/net/http_message.h"

namespace baton::otlp {
namespace {

constexpr std::string_view kTracesPath = "/v1/traces";

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

class VariableReader {
 public:
  explicit VariableReader(const Environment& environment) : environment_(environment) {}

  Setup read(const std::optional<Endpoint>& configured) && {
    const std::string exporters = lower_case(get("OTEL_TRACES_EXPORTER"));
    if (lower_case(get("OTEL_SDK_DISABLED")) == "true" || exporters == "none") return {};
    if (!exporters.empty() && !exporters.contains("otlp")) {
      return {
          std::nullopt,
          {fmt::format("nothing is traced: OTEL_TRACES_EXPORTER is '{}', and baton has only otlp",
                       excerpt(exporters))}};
    }
    const auto settings = catching([&] { return read_settings(configured); });
    if (!settings) complaints_.push_back("nothing is traced: " + settings.error().message);
    return {settings.value_or(std::nullopt), std::move(complaints_)};
  }

 private:
  static std::string lower_case(std::string text) {
    for (char& byte : text) byte = static_cast<char>(std::tolower(static_cast<std::uint8_t>(byte)));
    return text;
  }

  std::string get(const std::string& name) const {
    return std::string(trimmed(environment_(name)));
  }

  // Each setting of the exporter has a variable for traces, and one for all signals.
  std::string name_of(std::string_view setting) const {
    std::string name = fmt::format("OTEL_EXPORTER_OTLP_TRACES_{}", setting);
    return get(name).empty() ? fmt::format("OTEL_EXPORTER_OTLP_{}", setting) : name;
  }

  std::optional<Settings> read_settings(const std::optional<Endpoint>& configured) {
    const std::string variable = name_of("ENDPOINT");
    if (!configured && get(variable).empty()) return std::nullopt;
    const auto endpoint =
        configured ? *configured : Endpoint::parse(get(variable), variable.contains("TRACES"));
    if (!endpoint) throw_invalid("{} {}", variable, endpoint.error().message);

    Settings settings{.endpoint = *endpoint, .headers = read_pairs(name_of("HEADERS"))};
    const std::string protocol = get(name_of("PROTOCOL"));
    if (protocol == "http/protobuf") settings.encoding = Encoding::protobuf;
    if (!protocol.empty() && protocol != "http/protobuf" && protocol != "http/json") {
      // The config's endpoint is for HTTP, but that of the variables is for this protocol.
      if (!configured)
        throw_invalid("{} is '{}', and baton speaks only http/json and http/protobuf",
                      name_of("PROTOCOL"), excerpt(protocol));
      complain(name_of("PROTOCOL"), "http/json or http/protobuf");
    }
    for (const auto& [name, value] : settings.headers) {
      if (!is_plain_name(name) || name.contains(':') || !is_printable(value))
        throw_invalid("{} holds a header that HTTP does not allow", name_of("HEADERS"));
    }
    if (endpoint->is_https) settings.tls = read_tls();
    settings.resource = read_resource();
    settings.sampler = read_sampler();
    read_milliseconds(name_of("TIMEOUT"), settings.timeout);
    read_milliseconds("OTEL_BSP_SCHEDULE_DELAY", settings.delay);
    settings.queue_spans = read_count("OTEL_BSP_MAX_QUEUE_SIZE").value_or(settings.queue_spans);
    settings.batch_spans =
        std::min(settings.queue_spans,
                 read_count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").value_or(settings.batch_spans));
    return settings;
  }

  net::TlsContext read_tls() const {
    const std::string authorities = get(name_of("CERTIFICATE"));
    net::TlsContext tls = net::make_client_tls(
        authorities.empty() ? std::nullopt : std::optional<std::filesystem::path>(authorities));
    if (const std::string own = get(name_of("CLIENT_CERTIFICATE")); !own.empty())
      net::use_certificate(tls, own, get(name_of("CLIENT_KEY")));
    return tls;
  }

  // "a=1,b=2". The value may be a secret, so no complaint repeats it.
  Settings::Pairs read_pairs(const std::string& name) {
    Settings::Pairs pairs;
    const std::string list = get(name);
    for (const auto part : std::views::split(list, ',')) {
      const std::string_view pair = trimmed({part.begin(), part.end()});
      const std::size_t sign = pair.find('=');
      if (sign != std::string_view::npos && sign > 0) {
        pairs[std::string(trimmed(pair.substr(0, sign)))] =
            net::percent_decoded(trimmed(pair.substr(sign + 1)));
      } else if (!pair.empty()) {
        complaints_.push_back(fmt::format("a part of {} is left out: expected NAME=VALUE", name));
      }
    }
    return pairs;
  }

  Settings::Pairs read_resource() {
    Settings::Pairs resource = read_pairs("OTEL_RESOURCE_ATTRIBUTES");
    if (std::string name = get("OTEL_SERVICE_NAME"); !name.empty())
      resource["service.name"] = std::move(name);
    resource.emplace("service.name", "baton");
    resource.emplace("service.version", version());
    return resource;
  }

  Sampler read_sampler() {
    constexpr std::string_view kParentBased = "parentbased_";
    const std::string name = lower_case(get("OTEL_TRACES_SAMPLER"));
    Sampler sampler{.follows_parent = name.starts_with(kParentBased)};
    const std::string kind = name.substr(sampler.follows_parent ? kParentBased.size() : 0);
    if (kind == "always_off") {
      sampler.ratio = 0;
    } else if (kind == "traceidratio") {
      const std::string argument = get("OTEL_TRACES_SAMPLER_ARG");
      const auto ratio = argument.empty() ? 1 : parse_whole<double>(argument);
      if (ratio >= 0 && ratio <= 1) return {*ratio, sampler.follows_parent};
      complain("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1");
    } else if (kind != "always_on" && !name.empty()) {
      complain("OTEL_TRACES_SAMPLER",
               "always_on, always_off or traceidratio, with or without parentbased_ before it");
    }
    return sampler;
  }

  std::optional<std::size_t> read_count(const std::string& name) {
    const auto count = parse_whole<std::int32_t>(get(name));
    if (count > 0) return *count;
    if (!get(name).empty()) complain(name, "a whole number above 0");
    return std::nullopt;
  }

  void read_milliseconds(const std::string& name, Duration& setting) {
    if (const auto count = read_count(name)) setting = std::chrono::milliseconds(*count);
  }

  void complain(const std::string& name, std::string_view expected) {
    complaints_.push_back(
        fmt::format("{} is ignored: expected {}, found '{}'", name, expected, excerpt(get(name))));
  }

  const Environment& environment_;
  std::vector<std::string> complaints_;
};

}  // namespace

Result<Endpoint> Endpoint::parse(std::string_view url, bool is_for_traces) {
  // The message must not repeat such a URL.
  if (url.find_first_of("@?") != std::string_view::npos)
    return fail(ErrorKind::invalid,
                "must hold no user and no query; put a key in OTEL_EXPORTER_OTLP_HEADERS");
  const bool is_https = url.starts_with("https://");
  const std::size_t path_at = std::min(url.size(), url.find('/', is_https ? 8 : 7));
  const auto address = net::Address::parse_url(url.substr(0, path_at), is_https ? "https" : "http");
  std::string path(url.substr(path_at));
  if ((!is_https && !url.starts_with("http://")) || !address || !is_printable(path) ||
      path.contains(' '))
    return fail(ErrorKind::invalid, "must be a URL such as http://collector:4318, and is '{}'",
                excerpt(url));
  if (!is_for_traces && path.ends_with('/')) path.pop_back();
  if (!is_for_traces && !path.ends_with(kTracesPath)) path += kTracesPath;
  return Endpoint{*address, path.empty() ? "/" : path, is_https};
}

// By the trace's last 56 bits, which are random, so that all routers decide alike.
bool Sampler::samples(const TraceId& trace, const std::optional<TraceContext>& parent) const {
  if (follows_parent && parent) return parent->is_sampled();
  constexpr std::uint64_t kRange = std::uint64_t{1} << 56;
  return trace.low % kRange < static_cast<std::uint64_t>(ratio * static_cast<double>(kRange));
}

std::string process_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

Setup read_setup(const std::optional<Endpoint>& configured, const Environment& environment) {
  return VariableReader(environment).read(configured);
}

}  // namespace baton::otlp
