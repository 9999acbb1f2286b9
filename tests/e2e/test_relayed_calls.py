"""Tool calls where an engine has passthrough: tools that the template omits, and custom tools."""

import json

import pytest

import scripted
import tiny_model
from client import chat, chat_body, refused, sdk, start_chat, user
from mock_engine import usage
from protocols import ASKERS, LOOKUP, TOOLS, call, calling, result

PASSTHROUGH = {"mode": "passthrough"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PATCH = {"type": "custom", "custom": {"name": "patch", "description": "Patches."}}
TEAL, RED = scripted.call("lookup", word="teal"), scripted.call("lookup", word="red")
LOOKUPS = [("lookup", {"word": "teal"}), ("lookup", {"word": "red"})]


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def answer_with(worker, message, deltas, finish, **fields):
    """Its own route gives `message` for each choice, or streams `deltas`."""

    def respond(exchange, *_):
        def event(finish_reason=None, **content):
            choice = {"finish_reason": finish_reason, **content}
            choices = [{"index": index} | choice for index in range(exchange.body.get("n", 1))]
            return {"created": 1, "choices": choices, "usage": usage(1, 1, 0)}

        role = {"role": "assistant"}
        if not exchange.body["stream"]:
            return exchange.reply(200, event(finish, message=role | message, **fields))
        events = [event(delta=delta) for delta in [role, *deltas[:-1]]]
        return exchange.stream([*events, event(finish, delta=deltas[-1], **fields)])

    worker.respond = respond


def write_text(worker, text, size=1, finish="stop", **fields):
    deltas = [{"content": piece} for piece in pieces(text, size)]
    answer_with(worker, {"content": text}, deltas, finish, **fields)


def write_calls(worker, calls, finish="tool_calls", **fields):
    deltas = []
    for index, each in enumerate(calls):
        head = each | {"index": index, "function": each["function"] | {"arguments": ""}}
        rest = pieces(each["function"]["arguments"], 3)
        entries = [head, *[{"index": index, "function": {"arguments": text}} for text in rest]]
        deltas += [{"tool_calls": [entry]} for entry in entries]
    answer_with(worker, {"content": None, "tool_calls": calls}, deltas, finish, **fields)


def choices_of(router, stream, **fields):
    """A stream is added up into the shape of a whole reply."""
    fields["max_tokens"] = 500
    if not stream:
        return chat(router, **fields)["choices"]
    choices = {}
    with start_chat(router, stream=True, **fields) as reply:
        events = list(reply.events())[:-1]
    for part in [part for event in events for part in event["choices"]]:
        choice = choices.setdefault(part["index"], {"message": {"content": None}})
        delta, message = part.pop("delta"), choice["message"]
        choice |= part
        if delta.get("content"):
            message["content"] = (message["content"] or "") + delta["content"]
        for entry in delta.get("tool_calls", []):
            calls, index = message.setdefault("tool_calls", []), entry.pop("index")
            if index == len(calls):
                calls.append(entry)
            else:
                assert list(entry) == ["function"]
                calls[index]["function"]["arguments"] += entry["function"]["arguments"]
    return list(choices.values())


def outcome(choice):
    functions = [each["function"] for each in choice["message"].get("tool_calls", [])]
    calls = [(function["name"], function["arguments"]) for function in functions]
    return choice["message"]["content"], calls, choice["finish_reason"]


def test_tools_that_the_template_omits_are_described_in_tokens_mode(engine, serve):
    worker = engine("vllm", "both")
    worker.words = [*f"On it.{TEAL}{RED}".encode(), tiny_model.IM_END]
    router = serve(worker)
    for ask in ASKERS:
        assert ask(router, [user("Q")], stream=False) == ("", "On it.", LOOKUPS)
        ids = worker.requests[-1]["token_ids"]
        assert LOOKUP["description"].encode() in bytes(token for token in ids if token < 256)
    assert refused(router, tools=[{"type": "web_search"}])["param"] == "tools[0].type"


def test_in_passthrough_their_calls_are_found_in_the_engines_text(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker, model=PASSTHROUGH)
    # With the third size, the second call's end shares an event with the text after it.
    for size, stream in [(1, False), (1, True), (len(TEAL + RED) - 20, True), (999, True)]:
        write_text(worker, f"{TEAL}{RED}\nOn it.", size)
        for ask in ASKERS:
            assert ask(router, [user("Q")], stream) == ("", "On it.", LOOKUPS)
            sent = worker.requests[-1]
            assert sent["messages"][0]["content"].count(LOOKUP["description"]) == 1
            assert not {"tools", "tool_choice"} & sent.keys()


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_with_an_image_keeps_its_tools(engine, serve, stream):
    worker = engine("vllm", "both")
    router = serve(worker)
    history = [user([IMAGE]), calling(call("c", word="a")), result("c", "R")]

    def ask(text, finish="stop", stop_reason=None, **fields):
        write_text(worker, text, finish=finish, stop_reason=stop_reason)
        choices = choices_of(router, stream, messages=history, tools=TOOLS, **fields)
        return [outcome(choice) for choice in choices]

    teal, red = [(name, json.dumps(arguments)) for name, arguments in LOOKUPS]
    assert ask(f"A{TEAL}B{RED}", n=2) == [("A\nB", [teal, red], "tool_calls")] * 2
    system, question, *_ = worker.requests[0]["messages"]
    assert (LOOKUP["description"] in system["content"], question) == (True, user([IMAGE]))
    assert ask("1 <tool ") == [("1 <tool ", [], "stop")]
    assert ask(TEAL + RED, "length", parallel_tool_calls=False) == [(None, [teal], "tool_calls")]
    only = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "lookup"}}]}
    only_lookup = {"type": "allowed_tools", "allowed_tools": only}
    other = scripted.call("erase")
    assert ask(TEAL + other, tool_choice=only_lookup) == [(other.strip(), [teal], "tool_calls")]
    cut, unfinished = TEAL.partition("eal")[0], [("lookup", '{"word": "t')]
    assert ask(cut, "length") == [(None, unfinished, "length")]
    assert ask(cut, stop=["eal"], stop_reason="eal") == [(None, unfinished, "stop")]
    assert ask(TEAL, tool_choice="none") == [(TEAL, [], "stop")]

    write_calls(worker, [call("c", word="teal")])
    [forced] = choices_of(router, stream, messages=history, tools=TOOLS, tool_choice="required")
    assert (outcome(forced), worker.requests[-1]["tools"]) == ((None, [teal], "tool_calls"), TOOLS)


def test_an_engine_needs_no_tool_parser_for_that(fleet, mock):
    def script(leg):
        choice = {"index": 0, "message": {"content": TEAL}, "finish_reason": "stop"}
        leg.reply(200, {"choices": [choice], "usage": usage(1, 1, 0)})

    router = fleet.router(mock("both", script, tool_call_parser=None))
    assert ASKERS[0](router, [user([IMAGE])], stream=False) == ("", "", LOOKUPS[:1])
    error = refused(router, messages=[user([IMAGE])], tools=TOOLS, tool_choice="required")
    assert "--tool-call-parser" in error["message"]


def test_with_a_template_that_shows_the_tools_the_engine_reads_the_calls(engine, serve, tmp_path):
    (tmp_path / "better.jinja").write_text("{{ tools | tojson }}" + tiny_model.CHAT_TEMPLATE)
    worker = engine("vllm", "both")
    write_calls(worker, [call("c", word="teal")])
    router = serve(worker, model={"chat_template": "better.jinja"})
    assert ASKERS[0](router, [user("Q")], stream=False) == ("", "", LOOKUPS[:1])
    assert (worker.requests[0]["messages"], worker.requests[0]["tools"]) == ([user("Q")], TOOLS)
    assert "requests with tools go by passthrough" in router.log()


@pytest.mark.parametrize("stream", [False, True])
def test_in_passthrough_a_custom_tool_gets_a_custom_call(fleet, engine, serve, agent_model, stream):
    fleet.model = agent_model
    worker = engine("vllm", "both")
    router = serve(worker, model=PASSTHROUGH)
    tools, lookup = [*TOOLS, PATCH], call("b", word="teal")
    made = [call("a", "patch", input='"é"\n'), lookup, call("c", "patch", input="x")]

    def custom(call_id, text):
        return {"id": call_id, "type": "custom", "custom": {"name": "patch", "input": text}}

    wanted = [custom("a", '"é"\n'), lookup, custom("c", "x")]
    write_calls(worker, made, token_ids=[7])
    choices = choices_of(router, stream, tools=tools, n=2, return_token_ids=True)
    assert [(each["message"]["tool_calls"], each["token_ids"]) for each in choices] == [
        (wanted, [7])
    ] * 2
    assert [tool["function"]["name"] for tool in worker.requests[0]["tools"]] == ["lookup", "patch"]
    # Here baton holds the stop string, and writes the reply anew.
    [choice] = choices_of(router, stream, tools=tools, stop=["z"])
    assert (choice["message"]["tool_calls"], choice["finish_reason"]) == (wanted, "tool_calls")

    cut = lookup | {"function": {"name": "patch", "arguments": '{"input": "ab'}}
    write_calls(worker, [cut], "length")
    [choice] = choices_of(router, stream, tools=tools)
    assert choice["message"]["tool_calls"] == [custom("b", "ab")]
    assert choice["finish_reason"] == "length"


def test_so_does_one_that_baton_has_described(engine, serve):
    worker = engine("vllm", "both")
    write_text(worker, scripted.call("patch", input="x"))
    client = sdk(serve(worker, model=PASSTHROUGH).url)
    [made] = (
        client.chat.completions.create(**chat_body(tools=[PATCH])).choices[0].message.tool_calls
    )
    assert (made.type, made.custom.name, made.custom.input) == ("custom", "patch", "x")
    tools = [{"type": "custom", "name": "patch"}]
    [item] = client.responses.create(model="m", input="Q", tools=tools).output
    assert (item.type, item.input) == ("custom_tool_call", "x")
