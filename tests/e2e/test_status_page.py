"""The status page, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from client import chat, chat_body, chat_url, program, start_chat, words
from harness.fleet import wait_for
from harness.http import fetch
from mock_worker import refuses

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[only_loopback])


@pytest.fixture
def open_page(browser):
    """Whatever a test did, no script failed, and the page asked nobody else."""
    page, errors, asked, origins = browser.new_page(), [], [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: asked.append(request.url))

    def open_for(router):
        origins.append(router.admin_url + "/")
        page.goto(origins[-1])
        return page

    yield open_for
    page.close()
    assert not errors
    assert all(url.startswith(tuple(origins)) for url in asked)


def cells(page, table):
    """The rows of a table, by their headings."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    headings, *rows = page.eval_on_selector_all(f"{table} tr", script)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_it_follows_the_fleet_by_rank(fleet, open_page):
    prefill = fleet.worker("prefill", "--ranks", 2)
    decode = fleet.worker("decode", "--sim-decode-step", 0.05)
    router = fleet.router(prefill, decode)
    page = open_page(router)
    expect(page.locator("#summary")).to_have_text("2 of 2 workers are up")
    rows = [(row["Role"], row["Rank"]) for row in cells(page, "#fleet")]
    assert rows == [("prefill", "0"), ("", "1"), ("decode", "0")]
    expect(page.locator("#warnings")).to_contain_text("--incremental-streaming-output")

    with start_chat(router, words(0, 500), max_tokens=3000):
        expect(page.locator("#plots figure").first).to_contain_text("1 in flight")
        wait_for(lambda: cells(page, "#fleet")[2]["Running"] == "1", "the load to show")
        assert sum(int(row["Cached blocks"]) for row in cells(page, "#fleet")[:2]) > 30
    expect(page.locator("#plots path.first").first).to_have_attribute("d", re.compile(r"M\S+ \d"))

    decode.kill()
    expect(page.locator("#summary")).to_have_text("1 of 2 workers are up")
    expect(page.locator("#warnings")).to_contain_text(f"{decode.url} it is down")
    router.stop()
    expect(page.locator("#summary")).to_contain_text("Not up to date")


def test_a_recent_request_opens_its_explanation(router, open_page):
    for _ in range(2):
        reply = chat(router, words(0, 1000))
    page = open_page(router)
    expect(page.locator("#requests a")).to_have_count(2)
    page.locator("#requests a").first.click()
    explanation = page.locator("#explanation")
    expect(explanation).to_contain_text("there was no hand-off")
    expect(explanation.locator("td b")).to_have_text("decode")
    hit = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    expect(explanation).to_contain_text(f"{hit:,} tokens from")
    explanation.get_by_text("close").click()
    expect(explanation).to_be_hidden()


def test_what_a_worker_or_the_config_says_stays_text(fleet, mock, open_page):
    worker = mock(
        "both",
        refuses,
        enable_deterministic_inference=True,
        attention_backend=MARKUP,
        disable_radix_cache=True,
    )
    router = fleet.router(worker, model={"name": MARKUP})
    assert fetch(chat_url(router), chat_body(model=MARKUP))[0] == 400
    page = open_page(router)
    page.locator("#requests a").click()
    expect(page.locator("#explanation")).to_contain_text("It ended as invalid.")
    expect(page.locator("#warnings")).to_contain_text(MARKUP)
    assert cells(page, "#fleet")[0]["Model"] == MARKUP
    assert page.locator("img").count() == 0


def test_it_asks_for_the_admin_key(fleet, key_file, open_page):
    router = fleet.router(fleet.worker("both"), admin_key_file=key_file("admin"))
    page = open_page(router)
    expect(page.locator("#login")).to_be_visible()
    assert page.locator("#fleet tr").count() == 0
    page.fill("#key", "secret-of-admin")
    page.press("#key", "Enter")
    expect(page.locator("#summary")).to_have_text("1 of 1 workers are up")
    expect(page.locator("#login")).to_be_hidden()
