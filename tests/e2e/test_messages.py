"""/v1/messages, as Anthropic's SDK and Claude Code use it."""

import anthropic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

import scripted
from client import user, words
from harness.http import Call, fetch, fetch_ok
from mock_worker import says
from scripted import CITIES, CITY, anthropic_sdk

TOOLS = [{"name": "weather", "description": "Today's.", "input_schema": CITY}]
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
EVENT = TypeAdapter(RawMessageStreamEvent)


def body_of(messages, **fields):
    messages = [user(messages)] if isinstance(messages, str) else messages
    return {"model": "m", "messages": messages, "max_tokens": 2000, **fields}


def create(router, messages, **fields):
    reply = fetch_ok(router.url + "/v1/messages?beta=true", body_of(messages, **fields))
    return Message.model_validate(reply, strict=True)


def events_of(router, messages, **fields):
    with Call(router.url + "/v1/messages", body_of(messages, stream=True, **fields)) as call:
        return [EVENT.validate_python(event, strict=True) for event in call.events()]


def accumulated(router, messages, **fields):
    with anthropic_sdk(router.url).messages.stream(**body_of(messages, **fields)) as stream:
        return stream.get_final_message()


def blocks_of(message):
    return [b.model_dump(exclude={"id"}, exclude_none=True) for b in message.content]


def test_a_tool_loop_runs_through_the_sdks_stream(agent):
    messages = [user("Three cities")]
    first = accumulated(agent, messages, tools=TOOLS, **THINKING)
    thinking, text, *calls = first.content
    assert (thinking.thinking, text.text, first.stop_reason) == ("Three.", "On it.", "tool_use")
    assert [call.input for call in calls] == [{"city": city} for city in CITIES]

    results = [{"type": "tool_result", "tool_use_id": c.id, "content": "9 degrees"} for c in calls]
    messages += [{"role": "assistant", "content": first.content}, user(results)]
    second = accumulated(agent, messages, tools=TOOLS, **THINKING)
    assert (second.content[0].text, second.stop_reason) == ("It is mild.", "end_turn")

    count = anthropic_sdk(agent.url).messages.count_tokens
    counted = count(model="m", messages=messages, tools=TOOLS, **THINKING).input_tokens
    assert counted == second.usage.input_tokens + second.usage.cache_read_input_tokens
    assert counted > len(scripted.SCRIPT["Three cities"])


@pytest.mark.parametrize("cue", ["Greet", "Ponder", "Three cities", "Write it", "Say nothing"])
def test_a_stream_adds_up_to_the_whole(agent, cue):
    fields = {"tools": TOOLS, "max_tokens": 30_000, **THINKING}
    whole, streamed = create(agent, cue, **fields), accumulated(agent, cue, **fields)
    assert (blocks_of(streamed), streamed.stop_reason) == (blocks_of(whole), whole.stop_reason)
    types = [event.type for event in events_of(agent, cue, **fields)]
    assert (types[0], types[-2:]) == ("message_start", ["message_delta", "message_stop"])
    assert (
        types.count("content_block_start")
        == types.count("content_block_stop")
        == len(whole.content)
    )


def test_the_prompts_size_comes_first_and_the_final_figures_add_up_to_it(fleet, mock):
    router = fleet.router(mock("both", says(b"Hi", cached=900)))
    prompt = words(0, 1000 - 19)
    assert events_of(router, prompt)[0].message.usage.input_tokens == 1000
    for usage in (accumulated(router, prompt).usage, create(router, prompt).usage):
        assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (
            100,
            900,
            2,
        )


def test_claude_codes_changing_head_and_later_system_text_keep_the_prefix(agent):
    def turn(number, messages):
        head = f"x-anthropic-billing-header: cc_version=2.1; cch={number};"
        system = [{"type": "text", "text": text} for text in (head, words(1, 500))]
        return create(agent, messages, system=system, **THINKING).usage

    first = turn(1, [user("Greet")])
    later = [
        {"role": "assistant", "content": "Hi"},
        user("Greet"),
        {"role": "system", "content": "Mind."},
    ]
    assert turn(2, [user("Greet"), *later]).cache_read_input_tokens > first.input_tokens - 16 > 500


def test_thinking_is_off_unless_it_is_asked_for(agent):
    def prompt_tokens(**fields):
        return fetch_ok(agent.url + "/v1/messages/count_tokens", body_of("Hi", **fields))[
            "input_tokens"
        ]

    assert prompt_tokens() == prompt_tokens(**THINKING) + len(scripted.thought(""))
    stubborn = create(agent, "Ponder", chat_template_kwargs={"enable_thinking": True})
    assert blocks_of(stubborn) == [{"type": "text", "text": "It is 4."}]


def test_a_stop_sequence_is_named(agent):
    message = accumulated(agent, "Greet", stop_sequences=["lo"])
    assert (message.content[0].text, message.stop_reason, message.stop_sequence) == (
        "Hel",
        "stop_sequence",
        "lo",
    )


def test_a_last_assistant_message_is_continued(agent):
    begun = [user("Hi"), {"role": "assistant", "content": "Greet"}]
    usage = create(agent, begun).usage
    assert usage.input_tokens + usage.cache_read_input_tokens == 19 + len("HiGreet")


def test_a_call_that_the_limit_cuts_never_looks_complete_and_can_be_sent_back(agent):
    fields = {"tools": TOOLS, "max_tokens": 57}
    whole, streamed = create(agent, "One city", **fields), accumulated(agent, "One city", **fields)
    assert (whole.content, whole.stop_reason, streamed.stop_reason) == (
        [],
        "max_tokens",
        "max_tokens",
    )
    replay = [user("One city"), {"role": "assistant", "content": streamed.content}, user("Greet")]
    assert accumulated(agent, replay).stop_reason == "end_turn"


def test_a_prompt_that_is_too_long_is_refused_in_the_words_that_clients_know(agent):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        accumulated(agent, "x" * scripted.CONTEXT)


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"max_tokens": None}, 400, "'max_tokens' is required"),
        ({"model": "claude"}, 404, "'claude' does not exist"),
        ({"messages": [user([{"type": "audio"}])]}, 400, "messages[0].content[0].type"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, 400, "tools[0].type"),
        ({"stop_sequences": [1]}, 400, "'stop_sequences'"),
        ({"tools": TOOLS, "tool_choice": {"type": "any"}}, 400, "'tool_choice'"),
        ({"output_config": {"format": {"schema": CITY}}}, 400, "'output_config.format'"),
    ],
)
def test_an_error_has_anthropics_shape_and_names_the_cause(agent, fields, status, cause):
    got, reply = fetch(agent.url + "/v1/messages", body_of("Greet") | fields)
    kind = "not_found_error" if status == 404 else "invalid_request_error"
    assert (got, reply["type"], reply["error"]["type"]) == (status, "error", kind)
    assert cause in reply["error"]["message"]


def test_a_worker_that_fails_in_mid_stream_raises_in_the_sdk(fleet, mock):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(b"Half"))
        leg.end(finish="abort", message="out of memory", status_code=500)

    with pytest.raises(anthropic.APIStatusError, match="out of memory"):
        accumulated(fleet.router(mock("both", script)), "Hi")


def test_in_passthrough_the_engines_own_calls_become_blocks(engine, serve):
    call = {"index": 0, "id": "call_1", "function": {"name": "weather", "arguments": '{"city": '}}
    rest = {"index": 0, "function": {"arguments": '"Oslo"}'}}
    worker = engine("vllm", "both")

    def respond(exchange, *_):
        deltas = [{"reasoning": "Hm."}, {"tool_calls": [call]}, {"tool_calls": [rest]}]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices[-1]["finish_reason"] = "tool_calls"
        exchange.stream({"choices": [choice]} for choice in choices)

    worker.respond = respond
    router = serve(worker, model={"tool_format": "none"})
    message = accumulated(router, "Hi", tools=TOOLS, **THINKING)
    assert (message.content[0].thinking, message.content[1].input) == ("Hm.", {"city": "Oslo"})
    assert (message.stop_reason, worker.requests[0]["tools"]) == ("tool_use", scripted.TOOLS)


def test_text_after_a_result_joins_it_where_the_template_refuses_a_user_there(
    engine, serve, fleet, tmp_path
):
    strict = """{%- for m in messages %}{% if m.role != 'tool' and m.role != 'assistant' and
        not loop.first and loop.previtem.role == 'tool' %}{{ raise_exception('alternate') }}
        {% endif %}{% endfor %}"""
    fleet.model = scripted.write_model(tmp_path / "model", strict + scripted.TEMPLATE)
    call = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "Mild."}
    messages = [user("Hi"), {"role": "assistant", "content": [call]}]
    messages += [
        user([result, {"type": "text", "text": "Go."}]),
        {"role": "system", "content": "Mind."},
    ]
    worker = engine("vllm", "both")
    create(serve(worker), messages, max_tokens=1)
    assert b"tool\nMild.\nGo.\nMind." in bytes(
        t for t in worker.requests[0]["token_ids"] if t < 256
    )
