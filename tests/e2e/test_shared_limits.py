"""Several routers hold a tenant to one limit, through a real Redis server."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from client import chat_body, chat_url, key, run_baton, words
from harness.fleet import wait_for
from harness.http import Call, fetch
from mock_worker import hangs, says
from redis_server import RedisServer


@pytest.fixture
def redis(fleet):
    return RedisServer(fleet)


@pytest.fixture
def routers(fleet, redis, tenant):
    def start(worker, count=3, **limits):
        settings = {"tenants": [tenant("a", **limits)], "shared_limits": {"url": redis.url}}
        started = [fleet.router(worker, **settings) for _ in range(count)]
        wait_until_shared(started)
        return started

    return start


def wait_until_shared(routers, up=1, count=None):
    def has_state(router):
        state = [router.metric(f"baton_shared_limits_{name}") for name in ["up", "routers"]]
        return state == [up, count or len(routers)]

    wait_for(lambda: all(map(has_state, routers)), "the routers to know of each other")


def ask(router, messages="Hello", **fields):
    return fetch(chat_url(router), chat_body(messages, **fields), key("a"))


@contextlib.contextmanager
def occupied(routers, worker, each):
    """Sends each router requests that hang. Gives how many of them run; the rest got a 429."""

    def count_refusals():
        return sum(refusals_of(router) for router in routers)

    before, already = count_refusals(), len(worker.running)
    with contextlib.ExitStack() as stack:
        for router in routers * each:
            stack.enter_context(Call(chat_url(router), chat_body(), key("a")))
        sent = each * len(routers)
        wait_for(
            lambda: len(worker.running) - already + count_refusals() - before == sent, "verdicts"
        )
        yield len(worker.running) - already
    wait_for(lambda: len(worker.running) == already, "the requests to end")


def refusals_of(router):
    with contextlib.suppress(KeyError):
        return router.metric("baton_tenant_requests_total", "rate_limited")
    return 0


def use_tokens(routers, seconds):
    """Clients that ask as fast as they can. Returns the tokens that they got."""
    end = time.monotonic() + seconds

    def client(router):
        used = 0
        while time.monotonic() < end:
            status, reply = ask(router, words(used, 80))
            assert status in (200, 429)
            used += reply["usage"]["total_tokens"] if status == 200 else 0
            time.sleep(0.005)
        return used

    with ThreadPoolExecutor(2 * len(routers)) as pool:
        return sum(pool.map(client, 2 * routers))


@pytest.mark.parametrize("limit", [1, 20])
def test_three_routers_together_run_just_the_tenants_concurrency(routers, mock, limit):
    worker = mock("both", hangs)
    started = routers(worker, concurrency=limit)
    with occupied(started, worker, limit) as running:
        assert running == limit
    with occupied(started[-1:], worker, limit + 2) as running:
        assert running == limit


def test_clients_that_keep_to_the_limit_are_never_refused(routers, fleet):
    started = routers(fleet.worker("both", "--sim-instant"), concurrency=2)
    assert [ask(router, n=2)[0] for router in 3 * started] == 9 * [200]


@pytest.mark.parametrize("choices", [3, 4])
def test_two_large_requests_on_two_routers_do_not_keep_each_other_out(routers, fleet, choices):
    started = routers(fleet.worker("both", "--sim-instant"), concurrency=4)
    with ThreadPoolExecutor() as pool:
        assert 200 in pool.map(lambda router: ask(router, n=choices)[0], started[:2])


def test_three_routers_together_give_the_tenants_tokens_within_a_tenth(routers, fleet):
    started = routers(fleet.worker("both", "--sim-instant"), tokens_per_minute=30_000)
    began = time.monotonic()
    used = use_tokens(started, 4)
    allowed = 30_000 * (1 + (time.monotonic() - began) / 60)
    print(f"used {used} of {allowed:.0f}")
    assert used == pytest.approx(allowed, rel=0.1)


def test_tokens_that_were_used_count_on_a_router_that_starts_later(routers, fleet):
    worker = fleet.worker("both", "--sim-instant")
    [first] = routers(worker, 1, tokens_per_minute=600)
    assert ask(first, words(0, 481), max_tokens=1100)[0] == 200
    wait_for(first.is_idle, "the request to be counted")
    assert first.stop() is None
    [second] = routers(worker, 1, tokens_per_minute=600)
    with Call(chat_url(second), chat_body(), key("a")) as call:
        assert call.response.status == 429
        assert 70 < int(call.response.getheader("Retry-After")) <= 101


def test_without_the_server_each_keeps_to_its_share_and_then_all_share_again(
    routers, redis, fleet, mock
):
    worker = mock("both", hangs)
    started = routers(worker, concurrency=9)
    redis.kill()
    wait_until_shared(started, up=0)
    with occupied(started[:1], worker, 9) as running:
        assert running == 3
    with occupied(started, worker, 9) as running:
        assert running == 9
    assert "so this router keeps to 1/3 of each" in started[0].log()

    redis.restart(fleet)
    wait_until_shared(started)
    with occupied(started[:1], worker, 12) as running:
        assert running == 9


def test_a_server_that_hangs_holds_no_request_up(routers, redis, mock):
    started = routers(mock("both", says(b"ok")), concurrency=9, tokens_per_minute=10**6)
    with redis.frozen():
        assert [ask(router)[0] for router in started] == 3 * [200]
        wait_until_shared(started, up=0)
        assert [ask(router)[0] for router in started] == 3 * [200]
    wait_until_shared(started)


def test_the_slots_of_a_router_that_dies_or_stops_go_to_the_others(routers, mock):
    worker = mock("both", hangs)
    first, second, third = routers(worker, concurrency=6)
    first.kill()
    assert second.stop() is None
    wait_until_shared([third])
    with occupied([third], worker, 8) as running:
        assert running == 6


def test_a_router_that_never_reached_the_server_assumes_the_configured_routers(
    fleet, redis, mock, tenant
):
    redis.kill()
    worker = mock("both", hangs)
    shared = {"url": redis.url, "routers": 4}
    router = fleet.router(worker, tenants=[tenant("a", concurrency=8)], shared_limits=shared)
    with occupied([router], worker, 8) as running:
        assert running == 2


def test_groups_and_databases_keep_their_limits_apart(fleet, redis, mock, tenant):
    worker = mock("both", hangs)
    places = [{"url": redis.url}, {"url": redis.url, "group": "b"}, {"url": redis.url + "/2"}]
    tenants = [tenant("a", concurrency=2)]
    started = [fleet.router(worker, tenants=tenants, shared_limits=place) for place in places]
    wait_until_shared(started, count=1)
    with occupied(started, worker, 3) as running:
        assert running == 6
    assert "secret" not in redis.ask("HGETALL", "baton:limits:1:{baton}:routers")


def test_a_reload_adds_changes_and_removes_the_server(routers, redis, fleet, mock, tenant):
    worker = mock("both", hangs)
    started = routers(worker, 2, concurrency=2)
    alone = fleet.config(worker, tenants=[tenant("a", concurrency=4)])
    shared = alone | {"shared_limits": {"url": redis.url}}
    for config, expected in [(shared, 4), (alone, 8), (shared, 4)]:
        assert [router.reload(config) for router in started] == 2 * ["reloaded the config"]
        if config is shared:
            wait_until_shared(started)
        with occupied(started, worker, 5) as running:
            assert running == expected


def test_with_no_server_a_tenants_use_outlasts_a_change_to_its_limits(fleet, tenant):
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(worker, tenants=[tenant("a", tokens_per_minute=600)])
    assert ask(router, words(0, 481), max_tokens=1100)[0] == 200
    wait_for(router.is_idle, "the request to be counted")
    for limit, status in [(700, 429), (2000, 200)]:
        router.reload(fleet.config(worker, tenants=[tenant("a", tokens_per_minute=limit)]))
        assert ask(router)[0] == status


def test_a_server_with_tls_and_a_user(fleet, certify, key_file, tmp_path):
    tls, own = certify("redis"), certify("baton")
    flags = ["--port", 0, "--tls-port", "PORT", "--tls-ca-cert-file", own["certificate_file"]]
    flags += ["--tls-cert-file", tls["certificate_file"], "--tls-key-file", tls["key_file"]]
    rights = ["+eval", "+time", "+hset", "+hget", "+hgetall", "+hdel", "+expire", "+select"]
    flags += ["--user", "default", "off", "--user", "baton", "on", ">secret-of-redis", "~baton:*"]
    server = RedisServer(fleet, *flags, *rights)
    shared = {"url": f"rediss://127.0.0.1:{server.port}/2", "user": "baton", "client_tls": own}
    shared |= {"password_file": key_file("redis"), "ca_file": tls["certificate_file"]}
    worker = fleet.worker("both", "--sim-instant")
    wait_until_shared([fleet.router(worker, shared_limits=shared)])

    def check(**changes):
        path = tmp_path / "check.yaml"
        path.write_text(json.dumps(fleet.config(worker, shared_limits=shared | changes)))
        return run_baton("check", "--config", path).stdout

    assert "limits cannot be shared" not in check()
    assert "it refused the user or the password" in check(password_file=key_file("other"))
    assert "TLS: self-signed" in check(ca_file=certify("other")["certificate_file"])
