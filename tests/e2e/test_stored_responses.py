"""previous_response_id, item_reference, and GET and DELETE of a response."""

import contextlib
import http.client
import json
import random
import resource
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

import scripted
from client import chat, key, run_baton, sdk, user, words
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok, fetch_text
from redis_server import RedisServer

TOOLS = [{"type": "function", **scripted.WEATHER}]
FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(scope="module")
def text_model(agent_model):
    return agent_model


@pytest.fixture
def file(tmp_path):
    return tmp_path / "responses.db"


@pytest.fixture(params=["sqlite", "redis"])
def store(request, fleet, file):
    return {"file": str(file)} if request.param == "sqlite" else {"url": RedisServer(fleet).url}


def another_router(fleet, **settings):
    return fleet.router(*[p for p in fleet.processes if hasattr(p, "role")], **settings)


def create(router, given="Greet", headers=None, **fields):
    return fetch(router.url + "/v1/responses", {"model": "m", "input": given, **fields}, headers)


def created(router, given="Greet", headers=None, **fields):
    status, reply = create(router, given, headers, **fields)
    assert status == 200, reply
    return reply


def retrieve(router, reply, headers=None):
    return fetch(f"{router.url}/v1/responses/{reply['id']}", None, headers)


def code_of(answer):
    return answer[0], answer[1]["error"]["code"]


def noise(seed, length):
    """Text that compresses to no less than half."""
    return random.Random(seed).randbytes(length // 2).hex()


def test_a_chain_gives_the_prompt_that_the_whole_history_gives(fleet, store):
    first_router = scripted.start_pair(fleet, store=store)
    routers = [first_router, another_router(fleet, store=store)]
    first = created(routers[0], "Three cities", tools=TOOLS, instructions="Only for this turn.")
    calls = [item for item in first["output"] if item["type"] == "function_call"]
    results = [
        {"type": "function_call_output", "call_id": call["call_id"], "output": "9 degrees"}
        for call in calls
    ]
    second = created(routers[1], results, tools=TOOLS, previous_response_id=first["id"])
    assert second["previous_response_id"] == first["id"]
    third = created(routers[0], "Greet", tools=TOOLS, previous_response_id=second["id"])

    history = [user("Three cities"), *first["output"], *results, *second["output"], user("Greet")]
    references = [{"type": "item_reference", "id": i["id"]} if "id" in i else i for i in history]
    tokens = third["usage"]["input_tokens"]
    for given in (history, references):
        usage = created(routers[0], given, tools=TOOLS)["usage"]
        assert usage["input_tokens"] == tokens
        assert usage["input_tokens_details"]["cached_tokens"] >= tokens - 16


def test_the_sdk_retrieves_what_it_was_streamed_and_deletes_it(fleet, store):
    responses = sdk(scripted.start_pair(fleet, store=store).url).responses
    streamed = list(responses.create(model="m", input="Ponder", stream=True))[-1].response
    assert responses.retrieve(streamed.id).to_dict() == streamed.to_dict()
    later = responses.create(model="m", input="Greet", previous_response_id=streamed.id)
    responses.delete(streamed.id)
    for action in (responses.retrieve, responses.delete):
        with pytest.raises(openai.NotFoundError):
            action(streamed.id)
    assert responses.retrieve(later.id).output_text == later.output_text
    with pytest.raises(openai.BadRequestError, match=r"earlier response .* has been deleted"):
        responses.create(model="m", input="Greet", previous_response_id=later.id)


def test_a_response_is_its_tenants_alone(fleet, store, tenant):
    router = scripted.start_pair(fleet, store=store, tenants=[tenant("a"), tenant("b")])
    reply = created(router, headers=key("a"))
    assert retrieve(router, reply)[0] == 401
    assert code_of(retrieve(router, reply, key("b"))) == (404, "response_not_found")
    answer = create(router, headers=key("b"), previous_response_id=reply["id"])
    assert code_of(answer) == (400, "previous_response_not_found")
    reference = {"type": "item_reference", "id": reply["output"][0]["id"]}
    assert create(router, [user("a"), reference], key("b"))[1]["error"]["param"] == "input[1].id"
    with pytest.raises(openai.NotFoundError):
        sdk(router.url).with_options(api_key="secret-of-b").responses.delete(reply["id"])
    assert retrieve(router, reply, key("a")) == (200, reply)


def test_store_false_keeps_nothing_and_may_still_go_on_from_what_is_kept(fleet, file):
    router = scripted.start_pair(fleet, store=str(file))
    kept = created(router)
    unkept = created(router, store=False, previous_response_id=kept["id"])
    assert (kept["store"], unkept["store"], retrieve(router, unkept)[0]) == (True, False, 404)
    with contextlib.closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT count(*) FROM contents").fetchone() == (1,)
    assert {path.stat().st_mode & 0o777 for path in file.parent.glob(file.name + "*")} == {0o600}


def test_with_no_store_the_refusal_names_the_setting(agent):
    reply = created(agent)
    assert reply["store"] is False
    reference = {"type": "item_reference", "id": reply["output"][0]["id"]}
    for _, answer in [
        retrieve(agent, reply),
        create(agent, previous_response_id=reply["id"]),
        create(agent, [user("a"), reference]),
    ]:
        assert "'store'" in answer["error"]["message"]


@pytest.mark.parametrize("value", [False, "Off", "none", "cache:6379", ":memory:", "~/a.db"])
def test_what_is_not_meant_as_a_files_name_is_refused(fleet, tmp_path, value):
    path = tmp_path / "baton.yaml"
    worker = {"url": "a:1", "engine": "vllm", "role": "both"}
    path.write_text(json.dumps(fleet.config(model={"workers": [worker]}, store=value)))
    assert "leave 'store' out" in run_baton("check", "--config", path).stderr


def test_openais_other_routes_are_not_found(agent):
    assert fetch(agent.url + "/v1/responses/compact", {"model": "m"})[0] == 404


def test_references_may_unpack_no_more_than_a_body_may_have(fleet, file):
    router = scripted.start_pair(fleet, store=str(file), limits={"body": "1MB"})
    replies = [created(router, metadata={"a": "x" * 400_000}) for _ in range(3)]
    references = [{"type": "item_reference", "id": each["output"][0]["id"]} for each in replies]
    created(router, [user("a"), *references[:2], user("Greet")])
    assert create(router, [user("a"), *references, user("Greet")])[1]["error"]["param"] == "input"


def test_a_response_expires(fleet, store):
    router = scripted.start_pair(fleet, store=store | {"lifetime": "1s"})
    reply = created(router)
    time.sleep(1.05)
    assert code_of(retrieve(router, reply)) == (404, "response_not_found")
    assert create(router, previous_response_id=reply["id"])[0] == 400


def test_a_tenant_that_fills_the_store_loses_only_its_own_oldest(fleet, store, tenant):
    settings = {"store": store | {"max_bytes": "64KiB"}, "tenants": [tenant("a"), tenant("b")]}
    router = scripted.start_pair(fleet, **settings)
    small = created(router, headers=key("a"))
    large = [created(router, noise(n, 10_000) + "Greet", key("b")) for n in range(30)]
    statuses = [retrieve(router, reply, key("b"))[0] for reply in large]
    assert statuses == sorted(statuses, reverse=True)
    assert 5 <= statuses.count(200) <= 13
    assert router.metric("baton_store_evictions_total") == statuses.count(404)
    assert retrieve(router, small, key("a"))[0] == 200

    unread = {"type": "reasoning", "summary": [], "id": noise(0, 200_000)}
    assert code_of(create(router, [unread, user("Greet")], key("b"))) == (400, "store_full")
    assert [retrieve(router, reply, key("b"))[0] for reply in large] == statuses
    assert retrieve(router, small, key("a"))[0] == 200


def test_a_long_chain_keeps_each_turn_once(fleet, store):
    """Kept again for each turn, the history would take 820 KB."""
    router = scripted.start_pair(fleet, store=store | {"max_bytes": "128KiB"})
    replies = [{"id": None}]
    for turn in range(40):
        text = noise(turn, 1000) + "Greet"
        replies.append(created(router, text, previous_response_id=replies[-1]["id"]))
    assert replies[-1]["usage"]["input_tokens"] > 40_000
    assert retrieve(router, replies[1]) == (200, replies[1])


def test_after_a_kill_under_load_every_completed_response_is_there(fleet, store):
    router, seen = scripted.start_pair(fleet, store=store), []

    def converse(client):
        body = {"model": "m", "input": f"{client} Greet", "stream": client % 2 == 0}
        with contextlib.suppress(OSError, http.client.HTTPException, ValueError, IndexError):
            for turn in range(100_000):
                if body["stream"]:
                    with Call(router.url + "/v1/responses", body) as call:
                        ends = [e for e in call.events() if e["type"] == "response.completed"]
                    reply = ends[0]["response"]
                else:
                    reply = fetch_ok(router.url + "/v1/responses", body)
                seen.append(reply)
                body["previous_response_id"] = reply["id"] if turn % 8 else None

    with ThreadPoolExecutor(12) as pool:
        clients = [pool.submit(converse, client) for client in range(12)]
        try:
            wait_for(lambda: len(seen) >= 500, "500 responses", seconds=120)
        finally:
            router.kill()
    assert [client.result() for client in clients] == [None] * 12
    router = another_router(fleet, store=store)
    print(len(seen), "responses were seen completed")
    assert [retrieve(router, reply) for reply in seen] == [(200, reply) for reply in seen]
    for reply in seen[-12:]:
        created(router, previous_response_id=reply["id"])


def assert_only_the_store_fails(router, cause):
    """A prefill and a decode worker compute only the reply that finds it out."""
    routed = router.metric("baton_routed_requests_total")
    status, reply = create(router)
    assert (status, reply["error"]["code"]) == (503, "store_unavailable")
    assert cause in reply["error"]["message"]
    body = {"model": "m", "input": "Greet", "stream": True}
    _, stream = fetch_text(router.url + "/v1/responses", body)
    assert ("response.completed" in stream, cause in stream) == (False, True)
    assert router.metric("baton_routed_requests_total") <= routed + 2
    created(router, store=False)
    chat(router, "Greet")
    assert router.metric("baton_store_failures_total") >= 2


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "damaged"),
        ("CREATE TABLE theirs (a)", "another program's database"),
        (
            "CREATE TABLE a (a); PRAGMA application_id = 1651797586; PRAGMA user_version = 2",
            "format 2",
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_as_it_is(fleet, file, script, cause):
    if script:
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.executescript(script)
    else:
        file.write_text(words(0, 9000))
    before = file.read_bytes()
    router = scripted.start_pair(fleet, store=str(file))
    assert_only_the_store_fails(router, cause)
    check = run_baton("check", "--strict", "--config", router.config_path)
    assert (check.returncode, cause in check.stdout + check.stderr) == (1, True)
    assert file.read_bytes() == before
    file.unlink()
    assert retrieve(router, created(router))[0] == 200


def test_a_full_disk_fails_only_what_must_be_stored(fleet, file):
    """A limit on a file's size stands in for the disk's."""
    router = scripted.start_pair(fleet, store=str(file))
    first = created(router)
    limits = resource.prlimit(router.popen.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(router.popen.pid, resource.RLIMIT_FSIZE, (40_000, limits[1]))
    assert_only_the_store_fails(router, "disk")
    assert retrieve(router, first) == (200, first)
    resource.prlimit(router.popen.pid, resource.RLIMIT_FSIZE, limits)
    created(router, previous_response_id=first["id"])


def test_an_absent_server_fails_only_what_must_be_stored(fleet):
    server = RedisServer(fleet)
    router = scripted.start_pair(fleet, store=server.url)
    reply = created(router)
    server.kill()
    assert_only_the_store_fails(router, "refused")
    assert code_of(retrieve(router, reply)) == (503, "store_unavailable")
    server.restart(fleet)
    assert retrieve(router, created(router))[0] == 200


def test_a_file_of_format_1_opens_whole(fleet, file):
    """It holds the two turns of a tool call, which expire in the year 2126."""
    shutil.copy(FIXTURES / "responses-1.db", file)
    with contextlib.closing(sqlite3.connect(file)) as database:
        ids = [f"resp_{row[0]}" for row in database.execute("SELECT id FROM turns ORDER BY row")]
    router = scripted.start_pair(fleet, store=str(file))
    first, second = (sdk(router.url).responses.retrieve(each) for each in ids)
    assert (first.output[0].name, second.output_text) == ("weather", "It is mild.")

    result = {"type": "function_call_output", "call_id": first.output[0].call_id}
    history = [user("One city"), first.output[0].to_dict(), result | {"output": "9 degrees"}]
    history += [second.output[0].to_dict(), user("Greet")]
    usages = [created(router, previous_response_id=second.id), created(router, history)]
    assert usages[0]["usage"]["input_tokens"] == usages[1]["usage"]["input_tokens"]
