"""Keys, tenants, TLS and the admin port."""

import contextlib
import itertools
import socket
import ssl

import anthropic
import openai
import pytest

from client import cached_tokens, chat, chat_body, chat_url, key, text_of, words
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok, fetch_text
from mock_worker import hangs, says


def status_of(router, name, messages="Hello", **fields):
    return fetch(chat_url(router), chat_body(messages, **fields), key(name))[0]


def test_every_route_but_the_probes_needs_a_key(fleet, mock, tenant):
    worker = mock("both", says(b"ok"))
    router = fleet.router(worker, tenants=[tenant("a")])
    wrong = [
        None,
        key("b"),
        key(""),
        key("aa"),
        {"Authorization": "secret-of-a"},
        {"x-api-key": ""},
    ]
    for path in ["/v1/chat/completions", "/v1/messages", "/tokenize", "/v1/models", "/health"]:
        assert {fetch(router.url + path, chat_body(), headers)[0] for headers in wrong} == {401}
    assert not worker.requests
    assert fetch(router.url + "/health")[0] == fetch(router.url + "/ready")[0] == 200


def test_the_sdks_send_their_keys_and_understand_a_refusal(fleet, mock, tenant):
    worker = mock("both", says(b"ok"))
    router = fleet.router(worker, tenants=[tenant("a")])

    def ask_openai(api_key):
        client = openai.OpenAI(base_url=router.url + "/v1", api_key=api_key)
        return client.chat.completions.create(**chat_body()).choices[0].message.content

    def ask_anthropic(api_key):
        client = anthropic.Anthropic(base_url=router.url, api_key=api_key)
        return client.messages.create(model="m", max_tokens=5, messages=chat_body()["messages"])

    assert ask_openai("secret-of-a") == ask_anthropic("secret-of-a").content[0].text == "ok"
    with pytest.raises(openai.AuthenticationError):
        ask_openai("wrong")
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        ask_anthropic("wrong")
    assert "secret" not in str([headers.items() for _, headers in worker.heads])


def test_tenants_share_no_cache_unless_they_are_told_to(fleet, tenant):
    tenants = [tenant("a"), tenant("b"), tenant("c", own_cache=False), tenant("d", own_cache=False)]
    router = fleet.router(fleet.worker("both", "--sim-instant"), tenants=tenants)

    def hits(name, **fields):
        return (
            cached_tokens(fetch_ok(chat_url(router), chat_body(words(0, 500), **fields), key(name)))
            > 0
        )

    assert [hits(name) for name in "aabcd"] == [False, True, False, False, True]
    assert not hits("b", cache_salt="a")


def test_a_tenant_cannot_reach_anothers_cache_by_giving_its_salt(fleet, mock, tenant):
    worker = mock("both", says(b"ok"))
    router = fleet.router(worker, tenants=[tenant("a"), tenant("b", own_cache=False)])
    assert status_of(router, "a") == 200
    [salt] = {worker.requests[0].get(field) for field in ["cache_salt", "extra_key"]} - {None}
    assert status_of(router, "b", cache_salt=salt) == 200
    assert salt not in worker.requests[1].values()


def test_a_tenants_concurrency_holds_only_itself_back(fleet, mock, tenant):
    worker = mock("both", hangs)
    router = fleet.router(worker, tenants=[tenant("a", concurrency=1), tenant("b")])
    with Call(chat_url(router), chat_body(), key("a")):
        wait_for(lambda: worker.running, "the first request")
        worker.script = says(b"ok")
        with Call(chat_url(router), chat_body(), key("a")) as call:
            assert (call.response.status, call.response.getheader("Retry-After")) == (429, "1")
        assert status_of(router, "b") == 200
    wait_for(router.is_idle, "the first request to end")
    assert (status_of(router, "a"), status_of(router, "a", n=2)) == (200, 400)


def test_a_tenants_tokens_count_prompt_and_output_and_tell_how_long_to_wait(fleet, tenant):
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(worker, tenants=[tenant("a", tokens_per_minute=600)])
    assert status_of(router, "a", words(0, 5000)) == 400  # which costs nothing
    assert status_of(router, "a", words(0, 481), max_tokens=1100) == 200
    wait_for(router.is_idle, "the request to be counted")
    with Call(chat_url(router), chat_body(), key("a")) as call:
        assert call.response.status == 429
        assert 80 < int(call.response.getheader("Retry-After")) <= 101
    assert router.metric("baton_tenant_tokens_total", 'tenant="a"') == 1600


def test_a_passthrough_stream_is_charged_though_its_client_leaves(engine, serve, tenant):
    router = serve(engine("vllm", "both"), tenants=[tenant("a")], model={"mode": "passthrough"})
    with Call(chat_url(router), chat_body(stream=True, max_tokens=4000), key("a")) as call:
        list(itertools.islice(call.events(), 500))
    wait_for(router.is_idle, "the request to be counted")
    assert router.metric("baton_tenant_tokens_total") > 500


@pytest.mark.parametrize(("order", "sign"), [("higher_first", 1), ("lower_first", -1)])
def test_a_priority_past_the_tenants_is_forbidden(fleet, mock, tenant, order, sign):
    router = fleet.router(
        mock("both", says(b"ok"), enable_priority_scheduling=True),
        tenants=[tenant("a", max_priority=5)],
        model={"routing": {"priority": order}},
    )
    assert [status_of(router, "a", priority=sign * p) for p in (-9, 5, 6)] == [200, 200, 403]


def test_neither_prompts_nor_keys_nor_a_clients_lines_reach_logs_or_metrics(fleet, mock, tenant):
    def quotes_the_prompt(leg):
        leg.reply(leg.server.status, {"error": {"message": "cannot take 'PRIVATE'"}})

    worker = mock("both", quotes_the_prompt)
    router = fleet.router(worker, tenants=[tenant("a")], log_requests=True)
    for worker.status in (400, 500):
        status_of(router, "a", "PRIVATE")
    status_of(router, "PRIVATE")
    status_of(router, "a", [{"role": "PRIVATE", "content": "PRIVATE"}])
    status_of(router, "a", model='m"} 1\nforged line')
    fetch(chat_url(router), b'{"PRIVATE', key("a") | {"x-request-id": "forged id"})
    wait_for(lambda: router.log().count("tenant=a") == 5, "the log")

    shown = router.log() + fetch_text(router.admin_url + "/metrics")[1]
    assert [word for word in ["PRIVATE", "secret", "\nforged", "forged id"] if word in shown] == []


def test_with_no_key_the_admin_port_only_reads_and_only_by_a_loopback_name(router):
    url = router.admin_url + "/workers"
    assert fetch(url, headers={"Host": "localhost:1"})[0] == 200
    assert fetch(url, headers={"Host": "rebound.example"})[0] == 403
    assert fetch(url, {})[0] == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://page.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ],
)
def test_a_web_page_cannot_use_the_admin_port(router, headers):
    assert fetch(router.admin_url + "/explain", chat_body(), headers)[0] == 403
    assert fetch(router.admin_url + "/explain", chat_body(), {"Origin": router.admin_url})[0] == 200


def test_the_admin_key_and_a_tenants_open_only_their_own_ports(fleet, mock, tenant, key_file):
    router = fleet.router(
        mock("both", says(b"ok")), tenants=[tenant("a")], admin_key_file=key_file("admin")
    )
    url = router.admin_url + "/workers"
    assert [fetch(url, None, h)[0] for h in (None, key("a"), key("admin"))] == [401, 401, 200]
    assert status_of(router, "admin") == 401


def test_both_ports_speak_tls(monkeypatch, fleet, certify):
    tls = certify("baton")
    monkeypatch.setenv("SSL_CERT_FILE", tls["certificate_file"])
    worker = fleet.worker("both", "--sim-instant")
    plain, secure = fleet.router(worker), fleet.router(worker, tls=tls, admin_tls=tls)
    assert secure.url.startswith("https://")
    assert secure.admin_url.startswith("https://")
    body = chat_body(max_tokens=3000, n=100, padding="x" * 3_000_000)
    assert fetch_ok(chat_url(secure), body)["choices"] == fetch_ok(chat_url(plain), body)["choices"]
    with pytest.raises(ConnectionError):
        fetch(secure.url.replace("https", "http") + "/health")


def test_an_intermediate_authority_is_trusted_without_its_root(fleet, mock, certify):
    middle = certify("middle", issuer=certify("root"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certify("worker", issuer=middle).values())
    worker = mock("both", says(b"ok"), tls=context)
    worker.settings["ca_file"] = middle["certificate_file"]
    assert text_of(chat(fleet.router(worker))) == "ok"


def test_with_a_client_authority_only_its_clients_are_served(fleet, mock, certify):
    own, known, stranger = certify("baton"), certify("known"), certify("stranger")
    tls = own | {"client_ca_file": known["certificate_file"]}
    router = fleet.router(mock("both", says(b"ok")), tls=tls)
    address = ("127.0.0.1", int(router.url.rsplit(":", 1)[1]))

    def client(files):
        context = ssl.create_default_context(cafile=own["certificate_file"])
        if files:
            context.load_cert_chain(*files.values())
        return context

    def ask(context, session=None):
        plain = socket.create_connection(address)
        with context.wrap_socket(plain, server_hostname=address[0], session=session) as secure:
            secure.sendall(b"GET /health HTTP/1.1\r\nHost: baton\r\n\r\n")
            return secure.recv(12), secure.session, secure.session_reused

    context = client(known)
    status, session, _ = ask(context)
    assert status == b"HTTP/1.1 200"
    assert ask(context, session)[::2] == (b"HTTP/1.1 200", True)
    for files in [None, stranger]:
        with contextlib.suppress(ssl.SSLError, ConnectionError):
            assert ask(client(files))[0] == b""


def test_a_worker_that_asks_for_a_certificate_gets_batons(fleet, mock, certify):
    theirs, ours = certify("worker"), certify("baton")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*theirs.values())
    context.load_verify_locations(ours["certificate_file"])
    context.verify_mode = ssl.CERT_REQUIRED
    worker = mock("both", says(b"ok"), tls=context)
    worker.settings["ca_file"] = theirs["certificate_file"]
    router = fleet.router(worker, wait=False)
    assert not router.is_ready()

    worker.settings["client_tls"] = ours
    assert router.reload(fleet.config(worker)) == "reloaded the config"
    router.wait_until_all_are_up()
    assert text_of(chat(router)) == "ok"


def test_a_client_that_leaves_over_tls_is_noticed(monkeypatch, fleet, mock, certify):
    tls = certify("baton")
    monkeypatch.setenv("SSL_CERT_FILE", tls["certificate_file"])
    worker = mock("both", hangs)
    with Call(chat_url(fleet.router(worker, tls=tls)), chat_body()):
        wait_for(lambda: worker.running, "the request")
    wait_for(lambda: worker.aborted, "the abort")


@pytest.mark.parametrize(
    ("subject", "trusted", "problem"),
    [
        ("IP:127.0.0.1", "worker", None),
        ("IP:127.0.0.2", "worker", "IP address mismatch"),
        ("IP:127.0.0.1", "stranger", "self-signed"),
        ("IP:127.0.0.1", None, "self-signed"),
    ],
)
def test_a_workers_certificate_is_verified(fleet, mock, certify, subject, trusted, problem):
    files = {"worker": certify("worker", subject), "stranger": certify("stranger")}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files["worker"].values())
    worker = mock("both", says(b"ok"), tls=context)
    if trusted:
        worker.settings["ca_file"] = files[trusted]["certificate_file"]
    router = fleet.router(worker, wait=not problem)
    if problem:
        wait_for(lambda: problem in router.workers()[0]["down_because"], "the reason")
    else:
        assert [text_of(chat(router)) for _ in range(3)] == ["ok"] * 3
