"""Embeddings and ranks of small real models. On vLLM, `transformers` runs them in its worker."""

import base64
import contextlib
import hashlib
import json

import pytest

from client import key, run_baton, sdk
from harness.fleet import Fleet
from harness.http import fetch, fetch_ok
from real_engines.real_fleet import ENVIRONMENT_SETTINGS, download, environment, run_client
from real_engines.sglang_server import SglangServer
from real_engines.vllm_server import VllmServer
from test_reference_prompts import DATA, unpack_model
from tiny_model import byte_spellings

MODELS = {
    "embed": "sentence-transformers/all-MiniLM-L6-v2",
    "rerank": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
QUERY = "How many people live in Berlin?"
FACTS = [
    "Berlin is known for its museums, and for a wall that once ran through it.",
    "Naïve cafés in São Paulo serve 咖啡 and crème brûlée.",
    "About 3.7 million people live in Berlin.",
    "New York has over eight million inhabitants.",
]
MANY = [f"{FACTS[i % 4]} Note {i}: " + "and so on, " * (i % 23) for i in range(120)]


@contextlib.contextmanager
def serving(engine, task, folder):
    """Two servers of the task's model, and a fleet with no router yet."""
    if not environment(engine):
        pytest.skip(f"{ENVIRONMENT_SETTINGS[engine]} names no environment")
    model = download(MODELS[task], folder / "model")
    overrides = json.dumps({"is_matryoshka": task == "embed"})
    with contextlib.ExitStack() as stack:
        servers = []
        for name in ("one", "two"):
            basics = environment(engine), model, "both", folder / f"{name}.log"
            if engine == "vllm":
                stub = {"STUB_WORKER": "pooling_worker.PoolingWorker", "STUB_WEIGHTS": model}
                server = VllmServer(*basics, flags=["--hf-overrides", overrides], environment=stub)
            else:
                flags = ["--is-embedding", "--json-model-override-args", overrides]
                server = SglangServer(*basics, flags=[*flags, "--disable-radix-cache"])
            stack.callback(server.stop)
            servers.append(server)
        for server in servers:
            server.wait_until_up()
        fleet = stack.enter_context(contextlib.closing(Fleet(folder, model)))
        yield fleet, servers
        fleet.wait_until_idle()


@pytest.fixture(scope="class", params=ENVIRONMENT_SETTINGS)
def real(request, tmp_path_factory):
    with serving(request.param, request.cls.task, tmp_path_factory.mktemp(request.param)) as pair:
        yield pair


def vectors(url, given, headers=None, **fields):
    reply = fetch_ok(url + "/v1/embeddings", {"model": "m", "input": given, **fields}, headers)
    assert [entry["index"] for entry in reply["data"]] == list(range(len(reply["data"])))
    return [entry["embedding"] for entry in reply["data"]], reply["usage"]["prompt_tokens"]


def largest_difference(ours, theirs):
    pairs = zip(ours, theirs, strict=True)
    return max(abs(a - b) for one, other in pairs for a, b in zip(one, other, strict=True))


def write_openai_vocabulary(folder):
    """For baton and for tiktoken. Llama 3's first tokens are OpenAI's, and tiktoken checks that."""
    if not DATA.is_dir():
        pytest.skip("there is no ../shared/data")
    folder.mkdir()
    vocabulary = json.loads((unpack_model("llama3", folder) / "tokenizer.json").read_text())
    byte_of = {letter: byte for byte, letter in enumerate(byte_spellings())}
    tokens = sorted(vocabulary["model"]["vocab"].items(), key=lambda entry: entry[1])[:100256]
    lines = [b"%s %d\n" % (base64.b64encode(bytes(map(byte_of.get, t))), n) for t, n in tokens]
    url = b"https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
    (folder / hashlib.sha1(url).hexdigest()).write_bytes(b"".join(lines))
    return str(folder)


class TestEmbeddings:
    task = "embed"

    def test_they_equal_the_engines_own(self, real):
        fleet, servers = real
        router = fleet.router(*servers, model={"task": "embed"})
        ids = fetch_ok(router.url + "/tokenize", {"prompt": FACTS[1]})["tokens"]
        for given in (FACTS[1], ids, [ids]):
            for fields in ({}, {"encoding_format": "base64"}, {"dimensions": 64}):
                assert vectors(router.url, given, **fields) == vectors(
                    servers[0].url, given, **fields
                )
        (ours, our_tokens), (theirs, tokens) = (vectors(s.url, MANY) for s in (router, servers[0]))
        print("a split batch differs by", largest_difference(ours, theirs))
        # The last bits depend on what else is in the engine's batch.
        assert largest_difference(ours, theirs) < 1e-6
        assert our_tokens == tokens
        assert all(rank["routed"] > 0 for rank in router.ranks("both"))

    def test_every_length_is_served_or_named(self, real):
        fleet, servers = real
        router = fleet.router(*servers, model={"task": "embed"})
        context = fetch_ok(router.url + "/v1/models/m")["max_model_len"]
        for length in range(context - 8, context + 2):
            body = {"model": "m", "input": ["Short", "a " * (length - 2), "Short"]}
            status, reply = fetch(router.url + "/v1/embeddings", body)
            assert status == fetch(servers[0].url + "/v1/embeddings", body)[0]
            assert status == 200 or reply["error"]["param"] == "input[1]", reply

    def test_a_tenant_is_served_and_check_passes(self, real, tmp_path):
        fleet, servers = real
        (tmp_path / "key").write_text("secret-of-a")
        tenants = [{"name": "a", "key_file": str(tmp_path / "key")}]
        router = fleet.router(*servers, model={"task": "embed"}, tenants=tenants)
        assert len(vectors(router.url, FACTS, key("a"))[0]) == 4
        check = run_baton("check", "--strict", "--config", router.config_path)
        assert check.returncode == 0, check.stdout + check.stderr

    def test_clients_work_unchanged(self, real, tmp_path):
        fleet, servers = real
        theirs, _ = vectors(servers[0].url, [*FACTS, QUERY])
        router = fleet.router(*servers, model={"task": "embed"})
        reply = sdk(router.url).embeddings.create(model="m", input=[*FACTS, QUERY])
        assert largest_difference([each.embedding for each in reply.data], theirs) < 1e-6
        ours = run_client("langchain_with_text", [QUERY, *FACTS], router.url)
        assert largest_difference(ours, theirs) < 1e-6

        vocabulary = write_openai_vocabulary(tmp_path / "openai")
        cache = {"TIKTOKEN_CACHE_DIR": vocabulary}
        with pytest.raises(RuntimeError, match="check_embedding_ctx_length=False"):
            run_client("langchain", [QUERY, *FACTS], router.url, variables=cache)
        router = fleet.router(*servers, model={"task": "embed", "client_tokenizer": vocabulary})
        ours = run_client("langchain", [QUERY, *FACTS], router.url, variables=cache)
        assert largest_difference(ours, theirs) < 1e-6


class TestRerank:
    task = "rerank"

    def test_the_best_of_all_parts_are_the_engines_own(self, real):
        fleet, servers = real
        router = fleet.router(*servers, model={"task": "rerank"})
        body = {"model": "m", "query": QUERY, "documents": MANY, "top_n": 40}
        ours, theirs = (fetch_ok(each.url + "/v1/rerank", body) for each in (router, servers[0]))
        results = theirs if isinstance(theirs, list) else theirs["results"]
        assert [each["index"] for each in ours["results"]] == [each["index"] for each in results]
        assert [each["relevance_score"] for each in ours["results"]] == pytest.approx(
            [each.get("relevance_score", each.get("score")) for each in results], abs=1e-4
        )
        assert ours["usage"]["total_tokens"] > 120 * 20
        assert all(rank["routed"] > 0 for rank in router.ranks("both"))
        check = run_baton("check", "--strict", "--config", router.config_path)
        assert check.returncode == 0, check.stdout + check.stderr

    def test_coheres_clients_work_unchanged(self, real):
        fleet, servers = real
        router = fleet.router(*servers, model={"task": "rerank"})
        first, second = run_client("cohere", [QUERY, *FACTS], router.url)
        assert (first[0][0], len(first)) == (2, 3)
        assert first == second
