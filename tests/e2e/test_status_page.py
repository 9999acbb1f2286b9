"""The status page, in headless Chromium.

The page talks to a real daemon, except where a test calls `fake`.
"""

import json
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from client import cached_tokens, chat, chat_body, chat_url, key, program, start_chat, words
from harness.fleet import free_ports, wait_for
from harness.http import Call, fetch, fetch_ok, fetch_text
from mock_worker import refuses

# Markup, the syntax of /metrics, a right-to-left override, and a word too long for a phone.
HOSTILE = '<img src=x onerror=alert(1)></script>",a="\\n} 7 \u202e' + "W" * 80
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
EASY_TARGETS = {"targets": {"first_token": "60s", "token_gap": "10s"}}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[only_loopback])


@pytest.fixture
def open_page(browser):
    """Whatever a test did, no script failed or broke the policy, and the page asked nobody else."""
    pages, errors, asked, origins = [], [], [], []

    def open_for(router, fragment="", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        page.on("request", lambda request: asked.append(request.url))
        page.clock.install()
        origins.append(router.admin_url + "/")
        page.goto(origins[-1] + fragment)
        expect(page.locator("#connection")).not_to_have_text("Loading")
        return page

    yield open_for
    texts = [page.inner_text("body") for page in pages]
    for page in pages:
        page.close()
    assert not errors
    assert all(url.startswith(tuple(origins)) for url in asked)
    assert not re.search(r"\b(NaN|undefined|null|false|Infinity)\b|\[object", " ".join(texts))


def refresh(page):
    """Returns once the page has drawn what the daemon says from now on."""
    page.evaluate("refresh()")


def fake(page, path, body):
    text = body if isinstance(body, str) else json.dumps(body)
    page.route(f"**{path}", lambda route: route.fulfill(body=text))


def cells(page, region):
    """The rows of a region's first table, by their headings."""
    script = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    headings, *rows = page.locator(f"{region} table").first.evaluate(script)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def plot(page, title):
    return page.locator("figure", has_text=title)


def ask(router, request_id, text="Hello", headers=None, **fields):
    """A chat under that id. The daemon has counted it by the time that this returns."""
    headers = {"x-request-id": request_id} | (headers or {})
    answer = fetch(chat_url(router), chat_body(text, **fields), headers)
    wait_for(router.is_idle, "the request to be counted")
    return answer


def look_up(page, request_id):
    page.fill("#request-id", request_id)
    page.press("#request-id", "Enter")
    expect(page.locator("#explanation h3")).to_contain_text(request_id)
    return page.locator("#explanation")


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_it_follows_the_fleet_from_idle_to_down(fleet, open_page):
    prefill = fleet.worker("prefill", "--ranks", 2)
    decode = fleet.worker("decode", "--sim-decode-step", 0.05)
    router = fleet.router(prefill, decode)
    page = open_page(router)
    expect(page.locator("#headline")).to_have_text("baton is ready.")
    expect(page.locator("#summary")).to_contain_text("m: 2 of 2 workers are up")
    expect(page.locator("#targets")).to_contain_text("No model has targets")
    expect(page.locator("#usage")).to_have_text("No tokens were used since baton started.")
    expect(page.locator("#requests")).to_have_text("No request has ended yet.")
    expect(page.locator("#advice")).to_contain_text("--incremental-streaming-output")
    rows = [(row["Role"], row["Rank"]) for row in cells(page, "#fleet")]
    assert rows == [("prefill", "0"), ("", "1"), ("decode", "0")]

    headers = {"x-request-id": "long"}
    with Call(chat_url(router), chat_body(words(0, 500), max_tokens=3000), headers):
        # This is the page's own timer at work.
        expect(plot(page, "Load")).to_contain_text("1 running")
        assert cells(page, "#fleet")[2]["Running"] == "1"
        expect(look_up(page, "long")).to_contain_text("It is running on a worker.")
    wait_for(router.is_idle, "the request to be counted")
    refresh(page)
    expect(page.locator("#explanation")).to_contain_text("Its client left")
    expect(page.locator("#usage")).to_contain_text("Add tenants to the config")

    decode.kill()
    wait_for(lambda: router.states()[decode.url] == "down", "the worker to be down")
    refresh(page)
    expect(page.locator("#headline")).to_have_text("m cannot serve requests.")
    expect(page.locator("#advice")).to_contain_text("1 worker is down")
    assert cells(page, "#fleet")[0]["State"] == "down"


def test_a_worker_of_two_models_counts_once(fleet, open_page):
    worker = fleet.worker("both", "--sim-instant")
    page = open_page(fleet.router(models=[fleet.model_entry(name, worker) for name in "ab"]))
    expect(page.locator("#summary")).to_contain_text("2 models: 1 of 1 worker is up")
    expect(page.locator("#fleet")).to_contain_text("1 of 1 up")
    worker.kill()
    expect(page.locator("#advice")).to_contain_text("1 worker is down")


def test_one_models_traffic_is_no_stall_of_another_on_its_workers(fleet, open_page):
    worker = fleet.worker("both", "--sim-decode-step", 0.05)
    router = fleet.router(models=[fleet.model_entry(name, worker) for name in "ab"])
    page = open_page(router)
    with start_chat(router, model="a", max_tokens=3000, stream=True) as running:
        next(running.events())
        refresh(page)
        expect(page.locator("#fleet")).to_contain_text("with 1 request running")
        page.evaluate("stopRefreshing()")
        chat(router, model="a", max_tokens=1)
        wait_for(lambda: router.metric("baton_requests_in_flight") == 1, "the count")
        page.clock.fast_forward(121_000)
        refresh(page)
        expect(page.locator("#advice")).not_to_contain_text("has been served")
        page.clock.fast_forward(121_000)
        expect(page.locator("#advice")).to_contain_text("has been served for over")


def test_a_plot_has_axes_a_unit_and_its_values_in_words(fleet, open_page):
    router = fleet.router(fleet.worker("both", "--sim-instant"), model=EASY_TARGETS)
    ask(router, "cold", words(0, 1000))
    page = open_page(router)
    hits = plot(page, "Cache hits")
    expect(hits.get_by_role("img")).to_have_accessible_name(re.compile("reported: no data"))
    _, reply = ask(router, "warm", words(0, 1000))
    refresh(page)
    share = f"{100 * cached_tokens(reply) / reply['usage']['prompt_tokens']:.3g}"
    told = re.compile(f"reported: between {share} and {share}, and last {share} % of prompt tokens")
    expect(hits.get_by_role("img")).to_have_accessible_name(told)
    expect(hits.locator("text")).to_have_text(["0", "50", "100", "60 s ago", "30 s ago", "now"])
    drawn = re.match(r"M\S+?,([\d.]+)", hits.locator("path").first.get_attribute("d"))
    assert float(drawn[1]) == pytest.approx(1 - float(share) / 100, abs=0.001)
    expect(plot(page, "Mean token gap")).to_contain_text("10K target")


def test_it_says_which_model_misses_a_target_and_why(fleet, open_page):
    slow = fleet.model_entry("slow", fleet.worker("both", "--sim-prefill-rate", 2000))
    fast = fleet.model_entry("fast", fleet.worker("both", "--sim-instant"))
    router = fleet.router(models=[slow | {"targets": {"first_token": "50ms"}}, fast | EASY_TARGETS])
    page = open_page(router)
    expect(page.locator("#targets .mark")).to_have_text(["No data"] * 3)
    ask(router, "quick", model="fast")
    refresh(page)
    expect(page.locator("#headline")).to_have_text("The targets are met.")

    for seed in range(2):
        ask(router, f"late{seed}", words(seed, 400), model="slow", max_tokens=1)
    refresh(page)
    expect(page.locator("#headline")).to_have_text("The targets are not met for slow.")
    expect(page).to_have_title(re.compile("not met"))
    first = page.locator("#targets li").first
    expect(first).to_contain_text(re.compile(r"slowMissed.*0\s% of 2 requests in the last"))
    expect(first).to_contain_text("is spent on the workers")
    expect(plot(page, "first token")).to_contain_text("60K target")
    page.select_option("#model", "slow")
    expect(plot(page, "first token")).to_contain_text("50 target")
    expect(look_up(page, "late0")).to_contain_text("which misses the target of 50 ms")

    # The daemon's list moves on, and the page still has the misses.
    for _ in range(50):
        chat(router, model="fast")
    refresh(page)
    page.check("#only-trouble")
    rows = [(row["Request"], row["Result"]) for row in cells(page, "#requests")]
    assert rows == [("late1", "missed first token"), ("late0", "missed first token")]


def test_usage_equals_what_clients_were_told(fleet, tenant, open_page):
    tenants = [tenant("large"), tenant("small", tokens_per_minute=1), tenant("idle")]
    router = fleet.router(fleet.worker("both", "--sim-instant"), tenants=tenants)
    replies = [ask(router, "a", words(0, 2000), key("large"))[1] for _ in range(2)]
    page = open_page(router)
    statuses = [ask(router, "b", headers=key(name))[0] for name in ["small", "small", "nobody"]]
    assert statuses == [200, 429, 401]
    refresh(page)
    expect(page.locator("#usage")).to_contain_text("large used the most of 2 tenants")
    large, small = cells(page, "#usage")
    cached = sum(map(cached_tokens, replies))
    new = sum(reply["usage"]["prompt_tokens"] for reply in replies) - cached
    shown = [large[column] for column in ["Tenant", "New prompt", "Cached prompt", "Output"]]
    assert shown == ["large", f"{new:,}", f"{cached:,}", "40"]
    page.select_option("#period", "recent")
    assert [(row["Tenant"], row["Output"]) for row in cells(page, "#usage")] == [
        ("small", small["Output"])
    ]
    for more in page.locator("#advice button").all():
        more.click()
    expect(page.locator("#advice")).to_contain_text("Limits turn away small")
    expect(page.locator("#advice")).to_contain_text("missing or wrong key: 1 in the last")
    expect(look_up(page, "b")).to_contain_text("its tenant had reached a limit")


def test_a_request_is_explained_in_words(router, open_page):
    ask(router, "first", words(1, 1000))
    wait_for(lambda: router.ranks("decode")[0]["indexed_blocks"] >= 62, "the events")
    _, reply = ask(router, "turn:2", words(1, 1000) + words(2, 100))
    record = router.ask_admin("/requests/turn:2")
    page = open_page(router, "#request/turn%3A2")
    explanation = page.locator("#explanation")
    prompt = reply["usage"]["prompt_tokens"]
    expect(explanation).to_contain_text(f"{cached_tokens(reply):,} of its {prompt:,} prompt tokens")
    expect(explanation).to_contain_text(f"at about token {record['diverges_at']:,}")
    expect(explanation).to_contain_text("there was no hand-off")
    expect(explanation).to_contain_text(re.compile(r"on a prefill rank would have cost [\d.]+\sms"))
    costs = {row["Way"]: row["Cost"] for row in cells(page, "#explanation")}
    shown_ms = float(costs["Compute on a decode rank (taken)"].split()[0])
    assert shown_ms == pytest.approx(1000 * record["ways"]["decode"]["cost"], abs=0.5)

    expect(look_up(page, "first")).to_contain_text("with a hand-off to")
    expect(look_up(page, "unknown")).to_contain_text("is not among the last 4096 requests")
    for text in ["../workers", "..", "%", HOSTILE]:
        expect(look_up(page, text)).to_contain_text("That is not a request id")
    page.get_by_role("link", name="Close").click()
    expect(explanation).to_be_hidden()


def test_a_wait_is_explained_while_it_lasts_and_afterwards(fleet, open_page):
    worker = fleet.worker("both", "--sim-decode-step", 0.05)
    router = fleet.router(worker, limits={"concurrency": 1})
    page = open_page(router)
    with start_chat(router, max_tokens=3000, stream=True) as running:
        next(running.events())
        with Call(chat_url(router), chat_body(max_tokens=1), {"x-request-id": "held"}) as held:
            wait_for(lambda: router.metric("baton_slot_queue"), "the request to wait")
            expect(look_up(page, "held")).to_contain_text("It is waiting in baton.")
            refresh(page)
            expect(page.locator("#advice")).to_contain_text("1 request is waiting for a slot")
            expect(page.locator("#advice")).not_to_contain_text("has been served")
            page.clock.fast_forward(121_000)
            expect(page.locator("#advice")).to_contain_text("No request has been served for over")
            running.close()
            assert held.response.status == 200
    waited = re.compile(r"It waited [\d.]+\sm?s in baton.*may have waited for a slot")
    refresh(page)
    expect(page.locator("#explanation")).to_contain_text(waited)


def test_passthrough_and_another_policy_are_explained_in_their_own_terms(engine, serve, open_page):
    model = {"mode": "passthrough", "routing": {"policy": "least_load"}}
    router = serve(engine("vllm", "both"), model=model)
    assert ask(router, "relayed")[0] == 200
    page = open_page(router, "#request/relayed")
    explanation = page.locator("#explanation")
    expect(explanation).to_contain_text("Status 200 · Passthrough")
    expect(explanation).to_contain_text("Costs are in the unit of the policy least_load.")
    # A reply that is not streamed shows no first token.
    expect(explanation).not_to_contain_text("first token")
    assert cells(page, "#requests")[0]["First token"] == "\N{EN DASH}"


def test_hostile_names_stay_text_and_fit_a_phone(fleet, mock, tenant, open_page):
    worker = mock(
        "both",
        refuses,
        enable_deterministic_inference=True,
        attention_backend=HOSTILE,
        disable_radix_cache=True,
    )
    served = fleet.model_entry(HOSTILE, fleet.worker("both", "--sim-instant")) | EASY_TARGETS
    # The daemon allows a tenant and a request id only letters, digits and -_.:
    name, request_id = "javascript:" + "W" * 100, "javascript:" + "M" * 100
    models = [served, fleet.model_entry("__proto__", worker)]
    router = fleet.router(models=models, tenants=[tenant(name)])
    assert ask(router, "refused", headers=key(name), model="__proto__")[0] == 400
    assert ask(router, request_id, headers=key(name), model=HOSTILE)[0] == 200
    page = open_page(router, **PHONE)
    page.locator("#requests a").first.tap()
    expect(page.locator("#explanation")).to_contain_text(f"Tenant {name} · Model {HOSTILE}")
    expect(page.locator("#targets h3")).to_have_text(HOSTILE)
    expect(page.locator("#targets .mark").first).to_have_text("Met")
    expect(page.locator("#model option")).to_have_text([HOSTILE, "__proto__"])
    for region in ["#usage", "#requests", "#fleet"]:
        assert cells(page, region)[0]["Model"] == HOSTILE
    for more in page.locator("#advice button").all():
        more.tap()
    # The daemon shortens what it quotes from a worker.
    expect(page.locator("#advice")).to_contain_text(HOSTILE[:60])
    assert not scrolls_sideways(page)

    # Then in every other string, also where this daemon would never put it.
    def poisoned(value, field=""):
        if isinstance(value, dict):
            return {each: poisoned(value[each], each) for each in value}
        if isinstance(value, list):
            return [poisoned(each) for each in value]
        return HOSTILE if isinstance(value, str) and field != "way" else value

    [listed, _] = poisoned(router.workers())
    down = listed | {"state": "down", "down_because": HOSTILE, "pod": HOSTILE}
    record = poisoned(router.ask_admin(f"/requests/{request_id}") | {"error": "", "trace_id": ""})
    fake(page, "/workers", {"workers": [listed, down]})
    fake(page, "/requests", {"requests": [record]})
    fake(page, "/requests/other", record)
    fake(page, "/sizing", poisoned(sizing({"prefill": 3})))
    refresh(page)
    expect(look_up(page, "other").locator("p.bad")).to_have_text(HOSTILE)
    assert cells(page, "#fleet")[0]["Down because"] == HOSTILE
    assert page.locator("img, main script").count() == 0
    assert not scrolls_sideways(page)


def test_the_browser_refuses_markup_from_strings(router, open_page):
    attempt = "() => { try { document.body.innerHTML = '<b>'; } catch (e) { return e.name; } }"
    assert open_page(router).evaluate(attempt) == "TypeError"


def sizing(desired, basis="replay", other_routers=False):
    model = {
        "other_routers": other_routers,
        "model": "m",
        "basis": basis,
        "explanation": "The daemon's own words.",
        "current": {"prefill": 2, "decode": 2, "both": 0},
        "desired": desired,
        "at_current": {"within_targets": 0.8, "hit_rate": 0.6},
        "at_desired": {"within_targets": 0.97, "hit_rate": 0.5},
    }
    return {"models": [model]}


def test_it_shows_the_daemons_advice_on_size(fleet, open_page):
    roles = ["prefill", "decode", "decode"]
    workers = [fleet.worker(role, "--sim-instant") for role in roles]
    router = fleet.router(*workers, model=EASY_TARGETS)
    page = open_page(router)
    advice = page.locator("#advice")
    [model] = router.ask_admin("/sizing")["models"]
    expect(advice).to_contain_text(model["explanation"])

    ask(router, "a", words(0, 2000))

    def decode_with_least_to_lose():
        decode = [worker for worker in router.workers() if worker["role"] == "decode"]
        empty, used = sorted(decode, key=lambda worker: worker["cache_loss_tokens"])
        return used["cache_loss_tokens"] > 0 and empty["url"].removeprefix("http://")

    best = wait_for(decode_with_least_to_lose, "a decode worker to hold the conversation")
    fake(page, "/sizing", sizing({"prefill": 3, "decode": 1}))
    refresh(page)
    expect(advice).to_contain_text("prefill workers from 2 to 3 and decode workers from 2 to 1")
    expect(advice).to_contain_text("The present fleet has 80 % within the targets")
    expect(advice).to_contain_text("cache hits from 60 % to 50 %")
    expect(advice).to_contain_text(f"drain {best} first")
    for answer, title in [
        (sizing({"prefill": 2, "decode": 2}), "Keep the number of workers"),
        (sizing({}, "unreachable"), "More workers would not meet the targets"),
        (sizing({"decode": 1}, other_routers=True), "This router's requests need 1 decode"),
        ("not JSON", "/sizing did not answer"),
    ]:
        fake(page, "/sizing", answer)
        refresh(page)
        expect(advice).to_contain_text(title)


def test_a_thousand_workers_and_tenants_stay_a_short_page(fleet, tenant, open_page):
    tenants = [tenant(f"t{number}") for number in range(1000)]
    router = fleet.router(fleet.worker("both", "--sim-instant"), tenants=tenants)
    for number in range(1000):
        fetch_ok(chat_url(router), chat_body(max_tokens=1 + (number == 777)), key(f"t{number}"))
    wait_for(router.is_idle, "the requests to be counted")
    page = open_page(router, **PHONE)
    [real] = router.workers()
    workers = [real | {"url": f"http://worker-{number}:80"} for number in range(1000)]
    workers[-10:] = [w | {"state": "down", "down_because": "gone"} for w in workers[-10:]]
    fake(page, "/workers", {"workers": workers})
    refresh(page)
    expect(page.locator("#headline")).to_have_text("baton is serving, but 10 workers are down.")
    expect(page.locator("#usage")).to_contain_text("t777 used the most of 1,000 tenants")
    expect(page.locator("#advice")).to_contain_text("worker-2:80 and 997 more")
    assert page.locator("tr").count() < 50
    assert cells(page, "#fleet")[0]["Worker"] == "worker-990:80"
    page.locator("#fleet button").tap()
    expect(page.locator("#fleet")).to_contain_text("200 of 1,000")
    page.fill("#fleet-filter", "worker-555 up")
    assert [row["Worker"] for row in cells(page, "#fleet")] == ["worker-555:80"]
    page.fill("#usage-filter", "T999")
    assert [row["Tenant"] for row in cells(page, "#usage")] == ["t999"]
    assert not scrolls_sideways(page)


def test_the_keyboard_reaches_everything_and_a_refresh_takes_nothing_away(router, open_page):
    for number in range(10):
        ask(router, f"old{number}")
    page = open_page(router)
    controls = page.locator(":is(a, button, input, select, [tabindex='0']):visible").all()
    for control in controls:
        page.keyboard.press("Tab")
        expect(control).to_be_focused()
        expect(control).to_have_accessible_name(re.compile(r"\w"))

    link = page.get_by_role("link", name="old9")
    link.focus()
    ask(router, "new0")
    refresh(page)
    expect(link).to_be_focused()
    expect(page.locator("#requests")).to_have_class(re.compile("held"))
    page.keyboard.press("Enter")
    expect(page.locator("#explanation")).to_be_focused()
    page.locator("#explanation summary").press("Enter")
    refresh(page)
    expect(page.locator("#explanation details table")).to_be_visible()
    expect(page.locator("#explanation summary")).to_be_focused()
    page.get_by_role("link", name="Close").press("Enter")
    expect(link).to_be_focused()

    page.locator("#requests button").press("Enter")
    page.locator("#summary").select_text()
    selected = page.evaluate("getSelection().toString()")
    ask(router, "new1")
    refresh(page)
    assert cells(page, "#requests")[0]["Request"] == "new1"
    assert "workers are up" in selected
    assert page.evaluate("getSelection().toString()") == selected


def test_pause_stops_the_calls(router, open_page):
    page = open_page(router)
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#connection")).to_contain_text("Paused.")
    ask(router, "meanwhile")
    page.clock.run_for(60_000)
    expect(look_up(page, "meanwhile")).to_contain_text("It was served.")
    expect(page.locator("#requests")).not_to_contain_text("meanwhile")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#requests")).to_contain_text("meanwhile")


def test_it_outlasts_a_restart_of_the_daemon(fleet, open_page):
    worker = fleet.worker("both", "--sim-instant")
    admin_listen = f"127.0.0.1:{free_ports()}"
    router = fleet.router(worker, admin_listen=admin_listen)
    page = open_page(router)
    for _ in range(3):
        ask(router, "before")
    refresh(page)
    router.stop()
    refresh(page)
    expect(page.locator("#connection")).to_contain_text("baton does not answer. What is shown is")
    expect(page).to_have_title(re.compile("Not up to date"))

    ask(fleet.router(worker, admin_listen=admin_listen), "after")
    expect(page.locator("#summary")).to_contain_text(
        "1 has ended since baton started. It restarted"
    )
    expect(page.locator("#connection")).to_be_empty()
    assert cells(page, "#usage")[0]["Output"] == "20"
    page.select_option("#period", "recent")
    assert cells(page, "#usage")[0]["Output"] == "80"
    # Five minutes on, none of that is recent.
    page.clock.fast_forward(301_000)
    expect(page.locator("#usage")).to_contain_text("No tokens were used in the last")


def test_failing_requests_come_before_all_else(router, open_page):
    page = open_page(router)
    failed = 'baton_requests_total{model="m",outcome="upstream"} 3\n'
    fake(page, "/metrics", fetch_text(router.admin_url + "/metrics")[1] + failed)
    refresh(page)
    expect(page.locator("#headline")).to_have_text("Requests are failing.")
    expect(page.locator("#advice li").first).to_contain_text("3 of 3 requests failed in the last")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(router, open_page, scheme):
    page = open_page(router, color_scheme=scheme)

    def luminance(name):
        script = "name => getComputedStyle(document.body).getPropertyValue(name)"
        parts = [byte / 255 for byte in bytes.fromhex(page.evaluate(script, f"--{name}")[1:])]
        red, green, blue = (((part + 0.055) / 1.055) ** 2.4 for part in parts)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    assert (luminance("page") < 0.5) == (scheme == "dark")
    for text in ["ink", "faint", "first", "good", "warn", "bad"]:
        for ground in ["page", "card"]:
            darker, lighter = sorted([luminance(text), luminance(ground)])
            # WCAG's level AA.
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (text, ground)


def test_it_asks_for_the_admin_key(fleet, key_file, open_page):
    router = fleet.router(fleet.worker("both", "--sim-instant"), admin_key_file=key_file("admin"))
    ask(router, "linked")
    page = open_page(router, "#request/linked", **PHONE)
    expect(page.locator("#connection")).to_have_text("This page needs an admin key.")
    expect(page.locator("#key")).to_be_focused()
    for wrong in ["wrong", "ключ"]:
        page.fill("#key", wrong)
        page.press("#key", "Enter")
        expect(page.locator("#connection")).to_have_text("baton did not accept that admin key.")
        expect(page.locator("main")).to_be_hidden()
    assert not scrolls_sideways(page)

    page.clock.run_for(60_000)
    page.fill("#key", "secret-of-admin")
    page.press("#key", "Enter")
    expect(page.locator("#explanation")).to_contain_text("It was served.")
    expect(page.locator("#login")).to_be_hidden()
    # Once with no key and once with the wrong one: the page does not keep trying either.
    assert router.metric("baton_admin_responses_total", '"401"') == 2
