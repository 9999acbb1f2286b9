"""Images in tokens mode."""

import base64
import json

import pytest

import scripted
from client import (
    HAND_OFFS,
    cached_tokens,
    chat,
    chat_body,
    chat_url,
    deltas,
    key,
    outlast_guesses,
    predicted_hit,
    refused,
    start_chat,
    text_of,
    user,
)
from harness.fleet import wait_for
from harness.http import fetch, fetch_ok
from images import (
    IMAGE_PAD,
    TEMPLATE,
    data_url,
    image_part,
    png,
    showing,
    with_wrong_checksum,
    write_vision_model,
)
from mock_vision import image_tokens
from mock_vllm import TOKEN_ROUTE

SIZE = (280, 168)
# "<|im_start|>user\n", the marks around an image, and "<|im_end|>\n<|im_start|>assistant\n".
AROUND_AN_IMAGE = 6 + 2 + 13
ROUTES = ["chat/completions", "responses", "messages"]


@pytest.fixture(scope="module")
def text_model(tmp_path_factory):
    return write_vision_model(tmp_path_factory.mktemp("model"))


def show(router, route, content, kind="png", headers=None, **fields):
    """A picture and nothing else, in one of the three protocols."""
    source = {"type": "base64", "media_type": f"image/{kind}"}
    source["data"] = base64.b64encode(content).decode()
    body = {
        "chat/completions": {"messages": [user([image_part(content, kind)])], "max_tokens": 3},
        "responses": {
            "input": [user([{"type": "input_image", "image_url": data_url(content, kind)}])],
            "max_output_tokens": 3,
        },
        "messages": {"messages": [user([{"type": "image", "source": source}])], "max_tokens": 3},
    }[route.removesuffix("/count_tokens")]
    return fetch(f"{router.url}/v1/{route}", {"model": "m", **body, **fields}, headers)


def last_record(router):
    wait_for(router.is_idle, "the request to be counted")
    return router.ask_admin("/requests")["requests"][0]


@pytest.mark.parametrize("roles", [["both"], ["prefill", "decode"]])
def test_ten_screenshots_stay_on_one_rank_and_another_tenant_misses(engine, serve, tenant, roles):
    workers = [engine("vision", role, ranks=3) for role in roles]
    router = serve(*workers, tenants=[tenant("a"), tenant("b")], model=HAND_OFFS)
    messages, last_tokens = [], 0
    for turn in range(10):
        messages.append(showing(png(turn, 280, 168 + turn % 3 * 28), f"Screen {turn}"))
        if turn == 9:
            outlast_guesses()
        reply = fetch_ok(chat_url(router), chat_body(messages, max_tokens=3), key("a"))
        assert (
            last_record(router)["predicted_hit"] == cached_tokens(reply) == last_tokens // 16 * 16
        )
        last_tokens = reply["usage"]["prompt_tokens"]
        messages.append({"role": "assistant", "content": text_of(reply)})
    assert sorted(workers[0].served) == [0, 0, 10]

    reply = fetch_ok(chat_url(router), chat_body(messages[:-1]), key("b"))
    assert (last_record(router)["predicted_hit"], cached_tokens(reply)) == (0, 0)
    ours, theirs = (request["content_parts"][0] for request in workers[0].requests[-2:])
    assert (ours["url"] == theirs["url"], ours["uuid"] == theirs["uuid"]) == (True, False)


def test_another_picture_of_the_same_size_ends_the_credit(engine, serve):
    router = serve(engine("vision", "both"))
    before = "x" * 57
    chat(router, [showing(before, png(1, *SIZE), "y" * 100)])
    outlast_guesses()
    assert predicted_hit(router, [showing(before, png(2, *SIZE), "y" * 100)]) == (64, 64)
    assert predicted_hit(router, [showing(before, png(1, *SIZE), "y" * 100)]) == (224, 224)


def test_each_protocol_sends_the_same_prompt_and_counts_the_expanded_one(engine, serve):
    worker = engine("vision", "both")
    router = serve(worker)
    for route in ROUTES:
        status, reply = show(router, route, png(1, *SIZE))
        assert status == 200, reply
        usage = reply["usage"]
        tokens = usage.get("prompt_tokens") or usage["input_tokens"]
        tokens += usage.get("cache_read_input_tokens") or 0
        assert (
            tokens == last_record(router)["prompt_tokens"] == AROUND_AN_IMAGE + image_tokens(*SIZE)
        )
    assert {path for path, _ in worker.heads} == {TOKEN_ROUTE}
    assert len({json.dumps([r["token_ids"], r["content_parts"]]) for r in worker.requests}) == 1
    assert worker.requests[0]["token_ids"].count(IMAGE_PAD) == 1


def test_count_tokens_estimates_an_image_until_an_engine_has_expanded_its_size(engine, serve):
    router = serve(engine("vision", "both"))

    def count():
        return show(router, "messages/count_tokens", png(2, *SIZE))[1]

    assert count() == {"input_tokens": AROUND_AN_IMAGE + 280 * 168 // 750}
    assert show(router, "messages", png(1, *SIZE))[0] == 200
    assert count() == {"input_tokens": AROUND_AN_IMAGE + image_tokens(*SIZE)}
    assert image_tokens(*SIZE) != 280 * 168 // 750


def test_in_passthrough_count_tokens_leaves_a_broken_image_to_the_engine(engine, serve):
    router = serve(engine("vision", "both"), model={"mode": "passthrough"})
    whole, cut = png(1, *SIZE), png(1, *SIZE)[:40]
    counts = [
        show(router, "messages/count_tokens", each)[1]["input_tokens"] for each in (whole, cut)
    ]
    assert counts[0] - counts[1] == 280 * 168 // 750


def test_limits_count_the_expanded_prompt(engine, serve, tenant):
    worker = engine("vision", "both", context=200)
    router = serve(worker, tenants=[tenant("a"), tenant("b", tokens_per_minute=100)])
    large = png(1, 280, 336)
    assert show(router, ROUTES[0], large, headers=key("a"))[0] == 200
    status, reply = fetch(chat_url(router), chat_body([showing(large, large)]), key("a"))
    assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
    assert len(worker.requests) == 1

    assert show(router, ROUTES[0], large, headers=key("b"))[0] == 200
    assert fetch(chat_url(router), chat_body("Hi"), key("b"))[0] == 429


def test_a_tool_call_is_parsed(fleet, engine, serve, tmp_path):
    fleet.model = write_vision_model(tmp_path / "model", "{{ tools | tojson }}" + TEMPLATE)
    words = [*scripted.call("weather", city="Oslo").lstrip().encode(), 257]
    router = serve(engine("vision", "both", words=words), model={"tool_format": "hermes"})
    reply = chat(router, [showing(png(1))], tools=scripted.TOOLS, max_tokens=200)
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Oslo"}
    assert last_record(router)["mode"] == "tokens"


def test_a_reply_goes_on_elsewhere_with_its_images(engine, serve):
    workers = [engine("vision", "both") for _ in range(2)]
    router = serve(*workers)
    for worker in workers:
        worker.later_gate.clear()
    usage = {"include_usage": True}
    with start_chat(router, [showing(png(1, *SIZE))], stream=True, stream_options=usage) as call:
        events = call.events()
        assert "o" in (delta for event in events for delta in deltas([event]))
        first, second = sorted(workers, key=lambda worker: -len(worker.requests))
        first.last_exchange.connection.shutdown(2)
        second.later_gate.set()
        rest = list(events)
    assert second.requests[0]["content_parts"] == first.requests[0]["content_parts"]
    assert second.requests[0]["token_ids"] == [*first.requests[0]["token_ids"], ord("o")]
    assert rest[-2]["usage"]["completion_tokens"] == 20
    assert rest[-2]["usage"]["prompt_tokens"] == AROUND_AN_IMAGE + image_tokens(*SIZE)


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (png(1)[:-20], "invalid_image", "broken image"),
        (b"<html>Not found</html>", "invalid_image", "not a PNG, JPEG, GIF or WebP"),
        (png(1, claimed=(0, 9)), "invalid_image", "broken image"),
        (png(1, claimed=(9000, 9000)), "image_too_large", "9000 by 9000 pixels"),
        (with_wrong_checksum(png(1)), "invalid_image", "broken image"),
    ],
    ids=["cut", "text", "empty", "large", "checksum"],
)
def test_a_bad_image_is_named_and_no_worker_is_blamed(engine, serve, content, code, cause):
    router = serve(engine("vision", "prefill"), engine("vision", "decode"))
    error = refused(router, [showing("Look", content)])
    assert (error["param"], error["code"]) == ("messages[0].content[1]", code)
    for route, part in zip(
        ROUTES[1:], ["input[0].content[0]", "messages[0].content[0]"], strict=True
    ):
        status, reply = show(router, route, content)
        assert status == 400
        assert part in reply["error"]["message"]
        assert cause in reply["error"]["message"]
    assert set(router.states().values()) == {"up"}


def test_a_bad_image_in_the_history_gives_way_to_a_note(engine, serve):
    worker = engine("vision", "both")
    history = [showing(png(1)[:-20], png(2), png(3, claimed=(9000, 9000)))]
    chat(serve(worker), [*history, {"role": "assistant", "content": "Oh."}, user("Go on")])
    [request] = worker.requests
    assert [part["url"] for part in request["content_parts"]] == [data_url(png(2))]
    text = bytes(token for token in request["token_ids"] if token < 256)
    assert (
        b"because its file is broken.][The attached image was left out, because it is too" in text
    )


def test_base64_as_other_tools_write_it_is_the_same_image(engine, serve):
    worker, picture = engine("vision", "both"), png(1)
    router = serve(worker)
    forms = [base64.encodebytes(picture), base64.urlsafe_b64encode(picture).rstrip(b"=")]
    for digits in [base64.b64encode(picture), *forms]:
        url = "data:image/png;base64," + digits.decode()
        chat(router, [user([{"type": "image_url", "image_url": {"url": url}}])])
    assert len({json.dumps(request["content_parts"]) for request in worker.requests}) == 1


def test_a_context_that_images_have_filled_can_be_compacted(engine, serve):
    router = serve(engine("vision", "both", context=1000))
    picture = {"type": "input_image", "image_url": data_url(png(1, 560, 560))}
    body = {"model": "m", "input": [*[user([picture])] * 3, {"type": "compaction_trigger"}]}
    assert show(router, ROUTES[1], png(1, 560, 560))[0] == 200
    reply = fetch_ok(router.url + "/v1/responses", body | {"max_output_tokens": 3})
    assert [item["type"] for item in reply["output"]] == ["compaction"]


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_the_largest_size_is_a_setting(engine, serve, mode):
    router = serve(engine("vision", "both"), model={"max_image_pixels": 112 * 84, "mode": mode})
    chat(router, [showing(png(1, 112, 84))])
    assert refused(router, [showing(png(1, 113, 84))])["code"] == "image_too_large"


@pytest.mark.parametrize("case", ["option", "template"])
def test_the_largest_size_holds_for_an_image_that_the_engine_reads(engine, serve, case):
    router = serve(engine("vision", "both"), model={"max_image_pixels": 112 * 84})
    fields = {"chat_template": "{{ messages }}"} if case == "template" else {}

    def messages(width):
        message = showing(png(1, width, 84))
        if case == "option":
            message["content"][0]["image_url"]["max_dynamic_patch"] = 1
        return [message]

    chat(router, messages(112), **fields)
    error = refused(router, messages(113), **fields)
    assert (error["code"], error["param"]) == ("image_too_large", "messages[0].content[0]")


def test_a_typed_placeholder_is_no_place_for_an_image(engine, serve):
    worker = engine("vision", "both")
    router = serve(worker)
    chat(router, [showing("<|image_pad|>")])
    assert IMAGE_PAD not in worker.requests[0]["token_ids"]
    chat(router, [showing("<|image_pad|>", png(1))])
    assert "<|image_pad|>" not in json.dumps(worker.requests[1]["messages"])


@pytest.mark.parametrize("case", ["old", "trtllm", "format", "processor"])
def test_what_tokens_mode_cannot_carry_goes_by_passthrough(engine, serve, case):
    traits = {"version": "0.35.0"} if case == "old" else {}
    worker = engine("trtllm" if case == "trtllm" else "vision", "both", **traits)
    fields = {"mm_processor_kwargs": {"max_pixels": 9}} if case == "processor" else {}
    picture = (b"BM" + bytes(60), "bmp") if case == "format" else (png(1), "png")
    assert show(serve(worker), ROUTES[0], *picture, **fields)[0] == 200
    assert [path for path, _ in worker.heads] == ["/v1/chat/completions"]
