#include <gtest/gtest.h>

#include "kubernetes/pod_watch.h"
#include "kubernetes/pod_workers.h"

namespace baton::fleet::kubernetes {
namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

// Its uid and name are `number`, as is the end of its address.
std::string pod_json(int number, std::string_view metadata = "", std::string_view ready = "True") {
  return fmt::format(
      R"({{"metadata": {{{1}{2} "uid": "{0}", "name": "{0}", "resourceVersion": "v{0}"}},)"
      R"("status": {{"podIP": "127.0.0.{0}", "conditions": [{{"type": "Ready", "status": "{3}"}}]}}}})",
      number, metadata, metadata.empty() ? "" : ",", ready);
}

std::string page_json(std::string_view items, std::string_view next = "") {
  return fmt::format(
      R"({{"metadata": {{"resourceVersion": "v0", "continue": "{}"}}, "items": [{}]}})", next,
      items);
}

std::string event_line(std::string_view type, std::string_view object) {
  return fmt::format("{{\"type\": \"{}\", \"object\": {}}}\n", type, object);
}

TEST(Pod, ItsImageIsThatOfTheContainerWithAGpuOrElseTheDefaultOne) {
  const auto image_of = [](std::string_view metadata, std::string_view second) {
    JsonParser parser;
    return read_pod(value_or_throw(parser.parse(fmt::format(
                        R"({{"metadata": {{{}"uid": "1"}}, "spec": {{"containers": [)"
                        R"({{"image": "proxy"}}, {{{}"name": "e", "image": "engine"}}]}}}})",
                        metadata, second))))
        .image;
  };
  EXPECT_EQ(image_of("", ""), "proxy");
  EXPECT_EQ(image_of("", R"("resources": {"limits": {"nvidia.com/gpu": "1"}},)"), "engine");
  EXPECT_EQ(image_of(R"("annotations": {"kubectl.kubernetes.io/default-container": "e"},)", ""),
            "engine");
}

TEST(Pod, ItsCacheFlagsAreTheSameHoweverTheyAreWritten) {
  const auto flags_of = [](std::string_view container) {
    JsonParser parser;
    return read_pod(value_or_throw(parser.parse(fmt::format(
                        R"({{"metadata": {{"uid": "1"}}, "spec": {{"containers": [{}]}}}})",
                        container))))
        .cache_flags;
  };
  for (
      const std::string_view container : {
          R"({"args": ["--model", "s3://a/b", "--tp", "8", "--dtype=half", "--kv-transfer-config",
                        "{\"kv_role\": \"kv_producer\", \"kv_connector\": \"Nixl\"}"]})",
          R"({"command": ["sh", "-c", "vllm serve \"${M}\" \\\n --dtype half --kv-transfer-config '{\"kv_connector\":\"Nixl\"}'"],
               "env": [{"name": "N", "value": "n"}, {"name": "M", "value": "s3://a/b"}]})",
          R"json({"command": ["sglang", "serve"], "env": [{"name": "D", "value": "half"}],
               "args": ["--disaggregation-transfer-backend", "Nixl", "--dtype", "$(D)",
                        "--model-path", "s3://a/b"]})json"})
    EXPECT_EQ(flags_of(container),
              (routing::CacheFlags{{"dtype", "half"}, {"model", "s3://a/b"}, {"transfer", "Nixl"}}))
        << container;
  EXPECT_EQ(flags_of(R"json({"args": ["--model_path", "$(A)/v$B", "-q fp8 # we serve on 80"],
      "env": [{"name": "A", "value": "/m"}, {"name": "B", "value": "2"}]})json"),
            (routing::CacheFlags{{"model", "/m/v2"}, {"quantization", "fp8"}}));
  EXPECT_EQ(
      flags_of(R"({"args": [1, "--revision", "$", "-q", "$UNSET", "--dtype=auto", "--model"]})"),
      routing::CacheFlags());
}

class WatchedPods : public testing::Test {
 protected:
  WatchedPods() {
    watch.select("app=llm");
    watch.take_page(page_json(pod_json(1)), {});
    watch.take_news();
  }

  std::string serving() const {
    std::string names;
    for (const auto& [uid, pod] : watch.pods()) names += pod.can_serve ? pod.name : "";
    return names;
  }
  std::string next_query(TimePoint now = {}) {
    const std::string path = watch.begin_request(now).path("llm");
    return path.substr(path.find('&'));
  }

  PodWatch watch;
};

TEST_F(WatchedPods, APodServesFromReadyUntilItTerminates) {
  watch.take_events(event_line("ADDED", pod_json(2, "", "False")));
  EXPECT_EQ(serving(), "1");
  watch.take_events(event_line("MODIFIED", pod_json(2)));
  EXPECT_EQ(serving(), "12");
  watch.take_events(event_line("MODIFIED", pod_json(1, R"("deletionTimestamp": "now")")));
  EXPECT_EQ(serving(), "2");
  watch.take_events(event_line("DELETED", pod_json(2)));
  EXPECT_EQ(serving(), "");
}

TEST_F(WatchedPods, AWatchResumesFromTheLastEventAndOnlyChangesAreNews) {
  EXPECT_EQ(watch.begin_request({}).path("llm"),
            "/api/v1/namespaces/llm/pods?labelSelector=app%3Dllm&watch=1&resourceVersion=v0"
            "&allowWatchBookmarks=true&timeoutSeconds=60");
  watch.take_events(event_line("MODIFIED", pod_json(1, R"("generation": 2)")) +
                    event_line("BOOKMARK", R"({"metadata": {"resourceVersion": "v9"}})") +
                    R"({"type": "cut off)");
  EXPECT_FALSE(watch.take_news());
  EXPECT_TRUE(next_query().contains("resourceVersion=v9&"));
  watch.take_events(event_line("ADDED", pod_json(2)));
  EXPECT_TRUE(watch.take_news());
  EXPECT_EQ(next_query(TimePoint() + PodWatch::kListInterval), "&limit=500");
}

TEST_F(WatchedPods, TheLastSetStaysUntilANewListIsWhole) {
  const auto error = watch.take_events(event_line("ERROR", R"({"code": 410})"));
  ASSERT_TRUE(error);
  const Refusal refusal = read_error_event({}, "llm", error.value_or(""));
  EXPECT_EQ(refusal.status, 410);
  watch.take_refusal(refusal);
  watch.take_page(page_json(pod_json(2), "a/b"), {});
  EXPECT_EQ(next_query(), "&limit=500&continue=a%2Fb");
  watch.take_refusal({});
  EXPECT_EQ(next_query(), "&limit=500");
  watch.take_page(page_json(pod_json(3), "c"), {});
  EXPECT_EQ(serving(), "1");
  watch.take_page(page_json(pod_json(4)), {});
  EXPECT_EQ(serving(), "34");
}

TEST_F(WatchedPods, NonsenseIsRefusedAndChangesNothing) {
  for (const std::string& page : Texts{"<html>", "{}", R"({"items": []})", page_json("{}")})
    EXPECT_THROW(watch.take_page(page, {}), Failure) << page;
  EXPECT_THROW(watch.take_events(event_line("MOVED", pod_json(1))), Failure);
  EXPECT_THROW(watch.take_events(std::string(PodWatch::kMaxEventBytes + 1, ' ')), Failure);
  EXPECT_EQ(serving(), "1");
}

TEST_F(WatchedPods, WaitsGrowUntilAnEventArrives) {
  EXPECT_EQ(watch.take_refusal({}), 100ms);
  for (int i = 0; i < 100; ++i) watch.take_refusal({});
  EXPECT_EQ(watch.take_refusal({}), 1s);
  EXPECT_EQ(watch.take_refusal({.status = 403}), 100ms);
  for (int i = 0; i < 100; ++i) watch.take_refusal({.status = 403});
  EXPECT_EQ(watch.take_refusal({.status = 403}), 5s);
  watch.take_events(event_line("ADDED", pod_json(2)));
  EXPECT_EQ(watch.take_refusal({.status = 403}), 100ms);
  EXPECT_EQ(read_refusal({}, "llm", 429, R"({"details": {"retryAfterSeconds": 7}})").retry_after,
            7s);
}

class WorkersOfPods : public testing::Test {
 protected:
  void add(std::string_view labels, std::string_view annotations = "") {
    const std::string metadata =
        fmt::format(R"("labels": {{{}}}, "annotations": {{{}}})", labels, annotations);
    JsonParser parser;
    const Pod pod = read_pod(*parser.parse(pod_json(static_cast<int>(pods.size()) + 1, metadata)));
    pods[pod.uid] = pod;
  }

  PodWorkers find() {
    entry.pods = std::make_shared<PodQuery>(query);
    return workers_of(entry, pods, query.ports);
  }

  Texts listed() {
    Texts texts;
    for (const WorkerConfig& worker : find().workers)
      texts.push_back(
          fmt::format("{}:{} {}", worker.pod.name, worker.address.port, to_string(worker.role)));
    return texts;
  }

  Pods pods;
  PodQuery query{.ports = {80}};
  WorkerConfig entry{.engine = &engines::Adapter::named("vllm")};
};

TEST_F(WorkersOfPods, AnnotationsReplaceAndNarrowThePorts) {
  query.ports = {80, 81};
  entry.kv_events = {"pod", 5557};
  add("", R"("llm-d.ai/active-ports": "81, 99")");
  add("", R"("smg.ai/worker-ports": "90,91")");
  add("", R"("llm-d.ai/active-ports": "")");
  EXPECT_EQ(listed(), (Texts{"1:81 both", "2:90 both", "2:91 both"}));
  EXPECT_EQ(find().workers[0].kv_events, (net::Address{"127.0.0.1", 5558}));
}

TEST_F(WorkersOfPods, LabelsGiveTheRolesOrDivideThePodsAmongEntries) {
  query.role_from_labels = true;
  add("");
  EXPECT_EQ(listed(), Texts{"1:80 both"});
  add(R"("llm-d.ai/role": "prefill")");
  add(R"("llm-d.ai/role": "prefill-decode")");
  add(R"("disaggregatedset.x-k8s.io/role": "prefill")");
  EXPECT_EQ(listed(), (Texts{"1:80 decode", "2:80 prefill", "3:80 both", "4:80 prefill"}));
  EXPECT_EQ(find().workers[2].claims.takes_handoffs, true);
  query.role_from_labels = false;
  entry.role = Role::prefill;
  EXPECT_EQ(listed(), (Texts{"2:80 prefill", "4:80 prefill"}));
  entry.role = Role::decode;
  EXPECT_EQ(listed(), (Texts{"1:80 decode", "3:80 decode"}));
}

TEST_F(WorkersOfPods, OnlyLeadersServeUnlessAllAreAskedFor) {
  add(R"("leaderworkerset.sigs.k8s.io/worker-index": "0")");
  add(R"("leaderworkerset.sigs.k8s.io/worker-index": "1")");
  EXPECT_EQ(listed(), Texts{"1:80 both"});
  query.leaders_only = false;
  EXPECT_EQ(listed(), (Texts{"1:80 both", "2:80 both"}));
}

TEST_F(WorkersOfPods, LabelsGiveTheEngineAndTheRevision) {
  add(R"("llm-d.ai/engine-type": "sglang", "disaggregatedset.x-k8s.io/revision": "a", "v": "b")");
  EXPECT_EQ(find().workers[0].engine->traits.name, "vllm");
  EXPECT_EQ(find().workers[0].pod.revision, "a");
  query.engine_from_labels = true;
  query.revision_label = "v";
  EXPECT_EQ(find().workers[0].engine->traits.name, "sglang");
  EXPECT_EQ(find().workers[0].pod.revision, "b");
}

TEST_F(WorkersOfPods, AWrongPodIsNamedAndTheOthersServe) {
  query.engine_from_labels = true;
  add(R"("llm-d.ai/role": "encode")");
  add(R"("llm-d.ai/engine-type": "other")");
  add("", R"("smg.ai/worker-ports": "80,70000")");
  add("");
  EXPECT_EQ(listed(), Texts{"4:80 both"});
  const Texts complaints = find().complaints;
  ASSERT_EQ(complaints.size(), 3);
  EXPECT_TRUE(complaints[0].starts_with("pod 1 is left out: its label llm-d.ai/role is 'encode'"));
  EXPECT_TRUE(complaints[1].contains("llm-d.ai/engine-type is 'other'"));
  EXPECT_TRUE(complaints[2].contains("smg.ai/worker-ports is '80,70000'"));
}

TEST(InferencePool, MustHaveASelectorAndPorts) {
  const auto read = [](std::string_view labels, std::string_view ports) {
    JsonParser parser;
    return read_pool(*parser.parse(
        fmt::format(R"({{"spec": {{"selector": {{"matchLabels": {{{}}}}}, "targetPorts": [{}]}}}})",
                    labels, ports)));
  };
  EXPECT_EQ(read(R"("a": "b", "c": "d")", R"({"number": 1}, {"number": 2})"),
            (Pool{"a=b,c=d", {1, 2}}));
  EXPECT_THROW(read("", R"({"number": 1})"), Failure);
  EXPECT_THROW(read(R"("a": "b")", ""), Failure);
  EXPECT_THROW(read(R"("a": "b")", R"({"number": 65536})"), Failure);
}

}  // namespace
}  // namespace baton::fleet::kubernetes
