"""/v1/embeddings and /v1/rerank."""

import json

import pytest

import tiny_model
from client import chat_body, chat_url, key, run_baton, sdk, words
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok
from mock_collector import MockCollector
from mock_engine import RefusalError
from mock_pooling import score_of, vector_of

EMBED, RERANK = {"task": "embed"}, {"task": "rerank"}
MANY = [words(seed, 20 + seed % 90) for seed in range(300)]
MANY_TOKENS = sum(map(len, MANY))


@pytest.fixture
def start(fleet, engine):
    def start(model=EMBED, count=1, traits=None, **settings):
        workers = [engine("pooling", "both", **traits or {}) for _ in range(count)]
        return fleet.router(*workers, model=model, **settings), workers

    return start


def embed(router, given, headers=None, **fields):
    return fetch(router.url + "/v1/embeddings", {"model": "m", "input": given, **fields}, headers)


def vectors(router, given, **fields):
    status, reply = embed(router, given, **fields)
    assert status == 200, reply
    assert [entry["index"] for entry in reply["data"]] == list(range(len(reply["data"])))
    return [entry["embedding"] for entry in reply["data"]]


def test_texts_and_ids_one_or_many_in_both_formats(start):
    router, _ = start()
    one, two = vector_of("né"), vector_of("two")
    assert vectors(router, "né") == vectors(router, list("né".encode())) == [one]
    assert vectors(router, ["né", "two"]) == [one, two]
    assert vectors(router, [list("né".encode()), list(b"two")], dimensions=2) == [one[:2], two[:2]]
    # The SDK asks for base64.
    reply = sdk(router.url).embeddings.create(model="m", input=["né", "two"])
    assert [entry.embedding for entry in reply.data] == [one, two]
    assert (reply.model, reply.usage.prompt_tokens, reply.usage.total_tokens) == ("m", 6, 6)


def test_a_large_batch_is_split_by_tokens_and_comes_back_in_order(start):
    router, workers = start(count=3)
    for worker in workers:
        worker.first_gate.clear()
    with Call(router.url + "/v1/embeddings", {"model": "m", "input": MANY}) as call:
        wait_for(lambda: all(worker.waiting for worker in workers), "a part on each worker")
        for worker in reversed(workers):
            worker.first_gate.set()
        reply = json.load(call.response)
    assert [entry["embedding"] for entry in reply["data"]] == list(map(vector_of, MANY))
    assert reply["usage"]["prompt_tokens"] == MANY_TOKENS
    for worker in workers:
        tokens = sum(len(text) for request in worker.requests for text in request["input"])
        assert tokens == pytest.approx(MANY_TOKENS / 3, rel=0.05)


def fail(_):
    raise RefusalError(500, {"error": {"message": "out of memory"}})


@pytest.mark.parametrize(
    "spoil",
    [
        fail,
        lambda reply: reply | {"data": reply["data"][1:]},
        lambda reply: reply | {"data": [entry | {"index": 0} for entry in reply["data"]]},
        lambda reply: reply | {"data": [e | {"embedding": [None]} for e in reply["data"]]},
    ],
    ids=["error", "too few", "one index", "NaN"],
)
def test_a_part_that_fails_is_tried_elsewhere(start, spoil):
    router, (sound, broken) = start(count=2)
    broken.spoil = spoil
    status, reply = embed(router, MANY)
    assert [entry["embedding"] for entry in reply["data"]] == list(map(vector_of, MANY))
    assert (status, reply["usage"]["prompt_tokens"]) == (200, MANY_TOKENS)
    assert broken.requests
    assert sorted(text for request in sound.requests for text in request["input"]) == sorted(MANY)


def test_a_client_that_leaves_ends_all_of_its_parts(start):
    router, workers = start(count=2)
    for worker in workers:
        worker.first_gate.clear()
    with Call(router.url + "/v1/embeddings", {"model": "m", "input": MANY}):
        wait_for(lambda: all(worker.waiting for worker in workers), "a part on each worker")
    wait_for(lambda: all(w.aborted == len(w.requests) for w in workers), "the parts to end")


def test_an_input_that_is_too_long_is_named(start):
    router, [worker] = start(traits={"context": 200})
    assert len(vectors(router, ["a", "b" * 200])) == 2
    status, reply = embed(router, ["a", "b", "c" * 201])
    assert (status, reply["error"]["param"]) == (400, "input[2]")
    assert reply["error"]["code"] == "context_length_exceeded"
    assert embed(router, ["c" * 900], truncate_prompt_tokens=-1)[0] == 200

    # The engine may take less than it has told us.
    worker.context = 195
    assert embed(router, ["a", "b" * 198, "c"])[1]["error"]["param"] == "input[1]"


@pytest.mark.parametrize(
    ("given", "fields", "param"),
    [
        (None, {}, "input"),
        ([], {}, "input"),
        (["a"] * 2049, {}, "input"),
        (["a", ""], {}, "input[1]"),
        (["a", [1]], {}, "input[1]"),
        ([[1], [258]], {}, "input[1]"),
        ("a", {"encoding_format": "hex"}, "encoding_format"),
        ("a", {"dimensions": 0}, "dimensions"),
        ("a", {"dimensions": 9}, "dimensions"),
    ],
)
def test_bad_input_is_named(start, given, fields, param):
    status, reply = embed(start()[0], given, **fields)
    assert status == 400
    assert reply["error"]["param"].startswith(param)


def test_a_model_serves_only_its_own_task(start, router):
    status, reply = embed(router, "a")
    assert (status, reply["error"]["param"]) == (400, "model")
    assert "task" in reply["error"]["message"]
    status, reply = fetch(chat_url(start()[0]), chat_body())
    assert status == 400
    assert "/v1/embeddings" in reply["error"]["message"]


def test_keys_limits_salts_and_usage_are_a_tenants_own(start, tenant):
    tenants = [tenant("a", concurrency=1, tokens_per_minute=MANY_TOKENS // 2), tenant("b")]
    router, [worker] = start(tenants=tenants)
    assert embed(router, "a")[0] == 401
    assert embed(router, MANY, key("a"))[0] == 200
    assert embed(router, MANY, key("a"))[0] == 429
    assert embed(router, "abc", key("b"))[0] == 200
    assert len({request["cache_salt"] for request in worker.requests}) == 2
    wait_for(router.is_idle, "the requests to be counted")
    for name, tokens in [("a", MANY_TOKENS), ("b", 3)]:
        assert router.metric("baton_usage_tokens_total", f'tenant="{name}"') == tokens


def test_a_request_has_a_span_and_so_has_each_part(start):
    with MockCollector() as collector:
        launcher = ["env", "OTEL_BSP_SCHEDULE_DELAY=20"]
        router, workers = start(
            count=2, tracing={"otlp_endpoint": collector.url}, launcher=launcher
        )
        vectors(router, MANY)
        [root] = wait_for(lambda: [s for s in collector.spans if not s.parent], "the spans")
        assert root.attributes["gen_ai.operation.name"] == "embeddings"
        assert root.attributes["gen_ai.usage.input_tokens"] == MANY_TOKENS
        parents = {head["traceparent"].split("-")[2] for w in workers for _, head in w.heads}
        assert len(parents) == sum(len(worker.requests) for worker in workers) > 1
        wait_for(lambda: parents <= {span.id for span in collector.spans}, "the parts' spans")


def write_bert(folder):
    """As embedding models come: WordPiece, no chat template and no end token."""
    folder.mkdir()
    vocabulary = ["[UNK]", "[CLS]", "[SEP]", "play", "##ing", "cafe", "!"]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    tokenizer = {
        "normalizer": {"type": "BertNormalizer", "lowercase": True},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": model | {"vocab": {token: number for number, token in enumerate(vocabulary)}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", "vocab_size": 7}))
    return folder


def test_a_bert_model_is_served_and_foreign_ids_are_never_embedded(fleet, start, tmp_path):
    fleet.model = write_bert(tmp_path / "bert")
    router, [worker] = start()
    ids = fetch_ok(router.url + "/tokenize", {"prompt": "Playing Café!"})["tokens"]
    assert ids == [1, 3, 4, 5, 6, 2]
    assert vectors(router, ids) == [vector_of(ids)]
    foreign = list(b"Playing")
    assert "client_tokenizer" in embed(router, [foreign])[1]["error"]["message"]

    theirs = tiny_model.write_text_files(tmp_path / "theirs")
    router = fleet.router(worker, model=EMBED | {"client_tokenizer": str(theirs)})
    assert vectors(router, [foreign]) == [vector_of("Playing")]
    assert vectors(router, ids) == [vector_of(ids)]


@pytest.mark.parametrize("model", [EMBED, RERANK])
def test_check_sends_a_sample(start, model):
    router, [worker] = start(model)
    check = run_baton("check", "--config", router.config_path)
    assert check.returncode == 0, check.stdout + check.stderr
    worker.spoil = fail
    assert "out of memory" in run_baton("check", "--config", router.config_path).stdout


@pytest.mark.parametrize("route", ["/v1/rerank", "/v2/rerank"])
def test_top_n_is_over_all_parts(start, route):
    router, workers = start(RERANK, count=2)
    documents = [{"text": text, "id": n} if n % 2 else text for n, text in enumerate(MANY)]
    body = {"model": "m", "query": "Which?", "documents": documents, "top_n": 7}
    reply = fetch_ok(router.url + route, body)
    best = sorted(range(len(MANY)), key=lambda index: -score_of(MANY[index]))[:7]
    assert [result["index"] for result in reply["results"]] == best
    for result in reply["results"]:
        assert result["relevance_score"] == score_of(result["document"]["text"])
        assert result["document"].get("id", result["index"]) == result["index"]
    assert reply["usage"]["total_tokens"] == MANY_TOKENS + 6 * len(MANY)
    assert sum(len(worker.requests) for worker in workers) > 1

    reply = fetch_ok(router.url + route, body | {"top_n": None, "return_documents": False})
    assert [set(result) for result in reply["results"]] == [{"index", "relevance_score"}] * 300


def test_a_document_that_is_too_long_with_the_query_is_named(start):
    router, _ = start(RERANK, traits={"context": 200})
    body = {"model": "m", "query": "q" * 100, "documents": ["a", "b" * 101]}
    status, reply = fetch(router.url + "/v1/rerank", body)
    assert (status, reply["error"]["param"]) == (400, "documents[1]")
