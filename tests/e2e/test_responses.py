"""/v1/responses, as OpenAI's SDK and Codex use it."""

import json

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

import scripted
from client import sdk, user, words
from harness.http import Call, fetch, fetch_ok
from scripted import CITIES, WEATHER

TOOLS = [{"type": "function", "strict": False, **WEATHER}]
PATCH = {"type": "custom", "name": "apply_patch", "description": "Edits files."}
OPEN = {"type": "function", "name": "open", "parameters": {"type": "object"}, "strict": False}
BROWSER = {"type": "namespace", "name": "browser", "description": "Pages.", "tools": [OPEN]}
EVENT = TypeAdapter(ResponseStreamEvent)


def respond(router, given, **fields):
    reply = fetch_ok(router.url + "/v1/responses", {"model": "m", "input": given, **fields})
    return Response.model_validate(reply, strict=True)


def events_of(router, given, **fields):
    body = {"model": "m", "input": given, "stream": True, **fields}
    with Call(router.url + "/v1/responses", body) as call:
        return [EVENT.validate_python(event, strict=True) for event in call.events()]


def without_ids(response):
    return [item.model_dump(exclude={"id", "call_id"}) for item in response.output]


def test_a_tool_loop_runs_through_the_sdks_stream(agent):
    def turn(items):
        with sdk(agent.url).responses.stream(model="m", input=items, tools=TOOLS) as stream:
            return stream.get_final_response()

    items = [user("Three cities")]
    first = turn(items)
    reasoning, _, *calls = first.output
    assert (reasoning.content[0].text, first.output_text) == ("Three.", "On it.")
    assert [json.loads(call.arguments)["city"] for call in calls] == CITIES

    items += [item.to_dict() for item in first.output]
    for call in calls:
        items.append(
            {"type": "function_call_output", "call_id": call.call_id, "output": "9 degrees"}
        )
    second = turn(items)
    assert (second.output_text, second.status) == ("It is mild.", "completed")
    assert second.usage.input_tokens_details.cached_tokens > 100
    assert second.usage.input_tokens > first.usage.total_tokens


@pytest.mark.parametrize("cue", ["Greet", "Three cities", "Patch it", "Open it", "Say nothing"])
def test_the_events_are_numbered_and_add_up_to_the_whole(agent, cue):
    tools = [*TOOLS, PATCH, BROWSER]
    events = events_of(agent, cue, tools=tools)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    final = events[-1].response
    assert without_ids(final) == without_ids(respond(agent, cue, tools=tools))
    assert [e.item for e in events if e.type == "response.output_item.done"] == final.output
    for item in final.output:
        text = (
            getattr(item, "arguments", None) or getattr(item, "input", None) or item.content[0].text
        )
        deltas = [e.delta for e in events if e.type.endswith(".delta") and e.item_id == item.id]
        assert "".join(deltas) == text


def test_codexs_tools_reach_the_model_and_come_back(engine, serve, fleet, agent, agent_model):
    declared = [{"type": "additional_tools", "role": "developer", "tools": [BROWSER]}]
    fields = {"tools": [PATCH, {"type": "web_search"}], "include": ["reasoning.encrypted_content"]}
    (patch,) = respond(agent, "Patch it", **fields).output
    assert (patch.type, patch.input) == ("custom_tool_call", '*** Begin "Patch"\n')
    (opened,) = respond(agent, [*declared, user("Open it")], **fields).output
    assert (opened.namespace, opened.name) == ("browser", "open")

    summary = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    output = [{"type": "input_text", "text": "Done"}]
    history = [*declared, user("Hi"), summary, patch.to_dict(), opened.to_dict()]
    history.append({"type": "custom_tool_call_output", "call_id": patch.call_id, "output": output})
    fleet.model = agent_model
    worker = engine("vllm", "both")
    respond(serve(worker), history, instructions="Be brief.", max_output_tokens=3, **fields)
    prompt = bytes(token for token in worker.requests[0]["token_ids"] if token < 256).decode()
    turn = scripted.thought("Hm.") + scripted.SCRIPT["Patch it"] + scripted.SCRIPT["Open it"]
    assert turn + "\ntool\nDone" in prompt
    assert ("Be brief." in prompt, "Edits files." in prompt, "web_search" in prompt) == (
        True,
        True,
        False,
    )


def test_a_call_that_the_limit_cuts_is_incomplete_and_can_be_sent_back(agent):
    last = events_of(agent, "One city", tools=TOOLS, max_output_tokens=57)[-1]
    (call,) = last.response.output
    assert (last.type, call.status) == ("response.incomplete", "incomplete")
    assert last.response.incomplete_details.reason == "max_output_tokens"
    assert respond(agent, [user("One city"), call.to_dict(), user("Greet")]).output_text


def test_a_salt_keeps_the_cache_apart(agent):
    def cached(salt):
        reply = respond(agent, words(1, 300) + "Greet", cache_salt=salt)
        return reply.usage.input_tokens_details.cached_tokens

    assert [cached(salt) > 0 for salt in "aab"] == [False, True, False]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"background": True}, "background"),
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": [user("a"), {"type": "item_reference", "id": "b"}]}, "input[1].id"),
        ({"input": [user([{"type": "input_file"}])]}, "input[0].content[0].type"),
        ({"tools": [PATCH, {"type": "computer"}]}, "tools[1].type"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"temperature": "hot"}, "temperature"),
        ({"text": {"format": {"type": "json_object"}}}, "text.format"),
    ],
)
def test_a_refusal_names_the_item_and_the_field(agent, fields, param):
    status, reply = fetch(agent.url + "/v1/responses", {"model": "m", "input": "Greet"} | fields)
    assert (status, reply["error"]["param"]) == (400, param)
    assert param in reply["error"]["message"]


def test_a_prompt_that_is_too_long_has_openais_code(agent):
    with pytest.raises(openai.BadRequestError) as raised:
        sdk(agent.url).responses.create(model="m", input="x" * scripted.CONTEXT)
    assert raised.value.code == "context_length_exceeded"


def test_a_worker_that_fails_in_mid_stream_fails_the_response(fleet, mock):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(b"Half"))
        leg.end(finish="abort", message="out of memory", status_code=500)

    router = fleet.router(mock("both", script))
    failed, error = events_of(router, "Hi", seed=1)[-2:]
    assert (failed.response.status, "out of memory" in error.message) == ("failed", True)
    with pytest.raises(openai.APIError, match="out of memory"):
        list(sdk(router.url).responses.create(model="m", input="Hi", stream=True))


def test_an_image_goes_to_the_engines_chat_route(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker)
    image = [user([{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}])]
    assert respond(router, image, max_output_tokens=7).output_text == "one two"
    assert events_of(router, image, max_output_tokens=7)[-1].response.output_text == "one two"
    assert worker.requests[0]["messages"][0]["content"][0]["type"] == "image_url"


def test_a_tool_search_that_the_client_runs_round_trips(agent):
    tools = [{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}]
    (search,) = events_of(agent, "Look it up", tools=tools)[-1].response.output
    assert (search.type, search.arguments) == ("tool_search_call", {"query": "sky"})
    found = {"type": "tool_search_output", "execution": "client", "call_id": search.call_id}
    history = [user("Look it up"), search.to_dict(), found | {"tools": [PATCH]}, user("Patch it")]
    assert respond(agent, history, tools=tools).output[0].type == "custom_tool_call"


@pytest.mark.parametrize(
    ("cue", "limit", "wanted"), [("Patch it", 71, "*** Begin "), ("Raw patch", None, "a\nb")]
)
def test_a_custom_tools_input_is_unwrapped_even_if_its_json_is_broken(agent, cue, limit, wanted):
    assert respond(agent, cue, tools=[PATCH], max_output_tokens=limit).output[0].input == wanted
