#include <gtest/gtest.h>

#include "kubernetes/cluster.h"
#include "support/temp_dir.h"

namespace baton::fleet::kubernetes {
namespace {

class Kubeconfig : public testing::Test {
 protected:
  std::string write(std::string_view cluster, std::string_view user) {
    return folder.write("config",
                        fmt::format("current-context: c\n"
                                    "contexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n"
                                    "clusters: [{{name: k, cluster: {{{}}}}}]\n"
                                    "users: [{{name: u, user: {{{}}}}}]\n",
                                    cluster, user));
  }

  static std::string error_of(const Environment& environment) {
    const auto cluster = catching([&] { return Cluster::find(environment); });
    return cluster ? "no error" : cluster.error().message;
  }

  test::TempDir folder;
};

TEST_F(Kubeconfig, GivesTheServerItsAuthorityAndTheUser) {
  folder.write("token", "secret\n");
  folder.write("key", "a key");
  const Cluster cluster = Cluster::find(
      {write("server: 'https://api.example/k8s/', certificate-authority-data: YSBDQQ==, "
             "tls-server-name: n",
             "tokenFile: token, client-key: key, client-certificate-data: Y2VydA==")});
  EXPECT_EQ(cluster.server, (net::Address{"api.example", 443}));
  EXPECT_EQ(cluster.path_prefix, "/k8s");
  EXPECT_EQ(cluster.tls, (net::ClientPem{"a CA", "n", "cert", "a key"}));
  EXPECT_EQ(cluster.token, "secret");
  EXPECT_EQ(cluster.own_namespace, "default");
}

TEST_F(Kubeconfig, TheFirstOfSeveralFilesWins) {
  const std::string first = folder.write(
      "first", "users: null\ncontexts: [{name: c, context: {cluster: k, namespace: llm}}]");
  const Cluster cluster = Cluster::find(
      {fmt::format("{0}.missing:{0}:{1}", first, write("server: 'http://[::1]:81'", "token: t"))});
  EXPECT_EQ(cluster.server, (net::Address{"::1", 81}));
  EXPECT_EQ(cluster.own_namespace, "llm");
  EXPECT_FALSE(cluster.tls);
  EXPECT_EQ(cluster.token, "");
}

TEST_F(Kubeconfig, WhatCannotWorkIsNamedAndNoSecretIsQuoted) {
  const std::string server = "server: 'https://api.example'";
  EXPECT_EQ(error_of({}), "baton is not in a pod, and KUBECONFIG is not set");
  EXPECT_TRUE(error_of({folder.path() / "none"}).contains("names no file that exists"));
  EXPECT_TRUE(
      error_of({write(server, "exec: {command: x}")}).contains("user.exec: baton takes only"));
  EXPECT_TRUE(error_of({write(server + ", insecure-skip-tls-verify: true", "")})
                  .contains("always verifies"));
  EXPECT_TRUE(error_of({write(server, "client-key-data: '!'")}).contains("expected base64"));
  EXPECT_TRUE(error_of({write(server, R"(token: "a\r\nb")")}).contains("one line"));
  EXPECT_TRUE(
      error_of({write(server, "token: ]secret")}).ends_with("is empty or is not valid YAML"));
}

TEST_F(Kubeconfig, InAPodTheServiceAccountIsUsed) {
  const Environment pod{"", "api.example", "6443", folder.path()};
  EXPECT_TRUE(error_of(pod).contains("automountServiceAccountToken"));
  for (const std::string name : {"ca.crt", "token", "namespace"}) folder.write(name, name + "\n");
  const Cluster cluster = Cluster::find(pod);
  EXPECT_EQ(cluster.server, (net::Address{"api.example", 6443}));
  EXPECT_EQ(cluster.tls, net::ClientPem{"ca.crt"});
  EXPECT_EQ(cluster.token, "token");
  EXPECT_EQ(cluster.own_namespace, "namespace");
}

}  // namespace
}  // namespace baton::fleet::kubernetes
