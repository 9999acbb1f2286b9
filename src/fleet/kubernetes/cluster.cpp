#include "cluster.h"

#include <cstdlib>

#include "baton/base/file.h"
#include "baton/base/text.h"

#include "kubeconfig.h"

namespace baton::fleet::kubernetes {
namespace {

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

Cluster read_service_account(const Environment& environment) {
  const auto file = [&](std::string_view name) {
    const auto content = read_file(environment.account_dir / name);
    if (!content) {
      throw_invalid("{}; the pod needs automountServiceAccountToken: true",
                    content.error().message);
    }
    return std::string(trimmed(*content));
  };
  const std::uint16_t port = parse_whole<std::uint16_t>(environment.service_port).value_or(0);
  if (port == 0) throw_invalid("KUBERNETES_SERVICE_PORT is not a port");
  return {.server = {environment.service_host, port},
          .tls = net::ClientPem{.authorities = file("ca.crt")},
          .token = file("token"),
          .own_namespace = file("namespace")};
}

}  // namespace

Environment Environment::read() {
  return {variable("KUBECONFIG"), variable("KUBERNETES_SERVICE_HOST"),
          variable("KUBERNETES_SERVICE_PORT", "443"),
          variable("BATON_SERVICE_ACCOUNT_DIR", "/var/run/secrets/kubernetes.io/serviceaccount")};
}

Cluster Cluster::find(const Environment& environment) {
  if (environment.kubeconfig.empty() && environment.service_host.empty())
    throw_invalid("baton is not in a pod, and KUBECONFIG is not set");
  Cluster cluster = environment.kubeconfig.empty() ? read_service_account(environment)
                                                   : read_kubeconfig(environment.kubeconfig);
  // It goes into a header.
  if (std::ranges::any_of(cluster.token, [](char byte) { return byte <= ' ' || byte > '~'; }))
    throw_invalid("the token for the API server must be one line of ASCII with no spaces");
  return cluster;
}

}  // namespace baton::fleet::kubernetes
