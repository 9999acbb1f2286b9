#pragma once

#include <functional>
#include <map>

#include "baton/net/address.h"
#include "baton/net/tls.h"
#include "baton/otlp/span.h"

namespace baton::otlp {

struct Endpoint {
  // An http:// or https:// URL. To that of a whole collector, /v1/traces is added.
  static Result<Endpoint> parse(std::string_view url, bool is_for_traces);

  net::Address address;
  std::string path;
  bool is_https = false;
};

struct Sampler {
  bool samples(const TraceId& trace, const std::optional<TraceContext>& parent) const;

  double ratio = 1;
  bool follows_parent = false;
};

struct Settings {
  using Pairs = std::map<std::string, std::string>;

  Endpoint endpoint;
  net::TlsContext tls;
  Encoding encoding = Encoding::json;
  Pairs headers;
  Pairs resource;
  Sampler sampler;
  Duration timeout = std::chrono::seconds(10);
  Duration delay = std::chrono::seconds(1);  // between batches that are not full
  std::size_t queue_spans = 65536;
  std::size_t batch_spans = 2048;
};

struct Setup {
  std::optional<Settings> settings;     // none if nothing is traced
  std::vector<std::string> complaints;  // about variables that were not followed
};

// Gives a variable's value, or an empty one.
using Environment = std::function<std::string(const std::string& name)>;
std::string process_variable(const std::string& name);

// From the OTEL_ variables, and the config's endpoint if it has one. A wrong variable is no
// failure: they are often set for a whole host or namespace, with other programs in mind.
Setup read_setup(const std::optional<Endpoint>& configured, const Environment& environment);

}  // namespace baton::otlp
