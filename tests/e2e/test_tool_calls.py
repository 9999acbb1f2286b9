"""Reasoning and tool calls on the chat route, as OpenAI's SDK sees them."""

import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import scripted
import tiny_model
from client import chat, chat_body, sdk, start_chat, text_of, user
from harness.http import fetch_ok
from mock_worker import says
from scripted import CITIES, FILE, TOOLS

ROOMY = {"max_tokens": None, "tools": TOOLS}


def message_of(router, messages, **fields):
    reply = ChatCompletion.model_validate(chat(router, messages, **ROOMY | fields), strict=True)
    return reply.choices[0].message, reply.choices[0].finish_reason


def chunks_of(router, messages, **fields):
    with start_chat(router, messages, stream=True, **ROOMY | fields) as call:
        *events, done = call.events()
    assert done == "[DONE]"
    return [ChatCompletionChunk.model_validate(event, strict=True) for event in events]


def accumulated(router, messages, **fields):
    with sdk(router.url).chat.completions.stream(**chat_body(messages, **ROOMY | fields)) as stream:
        return stream.until_done().current_completion_snapshot.choices[0]


def calls_in(message):
    return [(c.function.name, c.function.arguments) for c in message.tool_calls or []]


def prompt_of(router, messages, **fields):
    ids = fetch_ok(router.url + "/tokenize", {"messages": messages, **fields})["tokens"]
    return fetch_ok(router.url + "/detokenize", {"tokens": ids})["prompt"]


def test_a_tool_loop_runs_to_its_answer_and_finds_its_earlier_turn_cached(agent):
    messages = [user("Three cities")]
    first = accumulated(agent, messages)
    assert (first.message.reasoning, first.message.content) == ("Three.", "On it.")
    assert [json.loads(text)["city"] for _, text in calls_in(first.message)] == CITIES
    assert first.finish_reason == "tool_calls"

    messages.append(first.message.model_dump())
    for call in first.message.tool_calls:
        messages.append({"role": "tool", "tool_call_id": call.id, "content": "9 degrees"})
    second = chat(agent, messages, **ROOMY)
    assert (text_of(second), second["choices"][0]["finish_reason"]) == ("It is mild.", "stop")
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] > 100
    assert scripted.SCRIPT["Three cities"] in prompt_of(agent, messages)


@pytest.mark.parametrize("cue", ["Greet", "Ponder", "One city", "Three cities", "Say nothing"])
def test_a_stream_has_one_role_and_one_finish_and_adds_up_to_the_whole(agent, cue):
    whole, finish = message_of(agent, cue)
    *chunks, last = chunks_of(agent, cue, stream_options={"include_usage": True})
    choices = [choice for chunk in chunks for choice in chunk.choices]
    assert [c.delta.role for c in choices] == ["assistant"] + [None] * (len(choices) - 1)
    assert [c.finish_reason for c in choices] == [None] * (len(choices) - 1) + [finish]
    assert (last.choices, last.usage.completion_tokens > 0) == ([], True)

    streamed = accumulated(agent, cue).message
    assert (streamed.content, calls_in(streamed)) == (whole.content, calls_in(whole))
    assert getattr(streamed, "reasoning", None) == getattr(whole, "reasoning", None)


def test_a_reply_of_calls_alone_has_no_content_and_can_be_sent_back(agent):
    message, _ = message_of(agent, "One city")
    assert (message.content, calls_in(message)) == (None, [("weather", '{"city": "Oslo"}')])
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "9 degrees"}
    again, _ = message_of(agent, [user("One city"), message.to_dict(), result, user("One city")])
    assert again.tool_calls[0].id != message.tool_calls[0].id


@pytest.mark.parametrize("frame_tokens", [1, 7, 1000])
def test_calls_and_logprobs_do_not_depend_on_the_workers_frames(
    fleet, mock, agent_model, frame_tokens
):
    output = scripted.SCRIPT["Three cities"].encode()

    def script(leg):
        leg.begin()
        for start in range(0, len(output), frame_tokens):
            leg.write(leg.frame(output[start : start + frame_tokens]))
        leg.end([tiny_model.IM_END], "stop")

    fleet.model = agent_model
    router = fleet.router(mock("both", script))
    choice = accumulated(router, "Hi", logprobs=True)
    assert (choice.message.content, choice.finish_reason) == ("On it.", "tool_calls")
    assert [call.index for call in choice.message.tool_calls] == [0, 1, 2]
    assert calls_in(choice.message) == calls_in(message_of(router, "Hi")[0])
    assert bytes(byte for entry in choice.logprobs.content for byte in entry.bytes) == output


def test_the_name_of_a_long_call_goes_out_while_the_worker_is_still_writing(
    fleet, mock, agent_model
):
    output = scripted.SCRIPT["Write it"].encode()

    def script(leg):
        leg.begin()
        leg.write(leg.frame(output[:10_000]))
        leg.run_until_aborted()

    fleet.model = agent_model
    worker = mock("both", script, max_req_input_len=scripted.CONTEXT)
    with start_chat(fleet.router(worker), stream=True, **ROOMY) as call:
        events = call.events()
        _, opening, more = (next(events)["choices"][0]["delta"] for _ in range(3))
    assert opening["tool_calls"][0]["function"]["name"] == "write"
    assert len(more["tool_calls"][0]["function"]["arguments"]) > 9900


def test_a_long_argument_arrives_whole(agent):
    ((_, arguments),) = calls_in(accumulated(agent, "Write it").message)
    assert json.loads(arguments) == {"text": FILE}


def test_a_call_that_the_limit_cuts_looks_cut_and_can_be_sent_back(agent):
    message, finish = message_of(agent, "One city", max_tokens=57)
    assert (finish, calls_in(message)) == ("length", [("weather", '{"city": "Os')])
    assert text_of(chat(agent, [user("One city"), message.to_dict(), user("Greet")], **ROOMY))


def test_the_prompt_decides_whether_the_output_begins_as_reasoning(agent):
    opened = {"chat_template_kwargs": {"opens_thinking": True}}
    message, _ = message_of(agent, "Go on", **opened)
    assert (message.reasoning, message.content) == ("Let me see.", "It is 4.")
    message, finish = message_of(agent, "Go on", max_tokens=6, **opened)
    assert (message.reasoning, message.content, finish) == ("Let me", "", "length")
    message, _ = message_of(agent, "One city", reasoning_effort="none")
    assert (hasattr(message, "reasoning"), len(message.tool_calls)) == (False, 1)


def test_reasoning_is_counted_and_can_be_left_out(agent):
    reply = chat(agent, "Ponder", max_tokens=None, include_reasoning=False)
    assert reply["choices"][0]["message"] == {"role": "assistant", "content": "It is 4."}
    assert 11 <= reply["usage"]["completion_tokens_details"]["reasoning_tokens"] <= 28


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_the_operator_can_name_the_field_for_reasoning(fleet, agent_model, field):
    fleet.model = agent_model
    message, _ = message_of(scripted.start_pair(fleet, model={"reasoning_field": field}), "Ponder")
    assert message.model_extra == {field: "Let me see."}


def test_reasoning_comes_back_under_any_of_its_three_names(agent):
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes."}]
    for fields in [{"reasoning": "Hm."}, {"reasoning_content": "Hm."}, {"content": blocks}]:
        turn = {"role": "assistant", "content": "Yes."} | fields
        assert scripted.thought("Hm.") + "Yes." in prompt_of(agent, [user("a"), turn, user("b")])


def test_without_parallel_calls_the_reply_ends_with_the_first(agent):
    message, finish = message_of(agent, "Three cities", parallel_tool_calls=False)
    assert (len(message.tool_calls), finish) == (1, "tool_calls")


@pytest.mark.parametrize("fields", [{"tools": []}, {"tool_choice": "none"}])
def test_where_no_call_is_allowed_markup_is_text(agent, fields):
    message, finish = message_of(agent, "One city", **fields)
    assert (message.content, finish) == (scripted.SCRIPT["One city"], "stop")


def test_an_override_reads_another_format_by_the_schemas_types(fleet, agent_model):
    values = {"zip": "00501", "flag": "true", "json": '{"a":1}', "count": "7"}
    tags = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in values.items())
    types = dict.fromkeys(values, {"type": "string"}) | {"count": {"type": "integer"}}
    tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": types}}}
    fleet.model = agent_model
    script = {"Hi": f"<tool_call>\n<function=f>\n{tags}</function>\n</tool_call>"}
    router = scripted.start_pair(fleet, script, model={"tool_format": "qwen3_coder"})
    ((_, arguments),) = calls_in(accumulated(router, "Hi", tools=[tool]).message)
    assert json.loads(arguments) == values | {"count": 7}


def test_gpt_oss_runs_a_tool_loop(fleet, tmp_path):
    fleet.model = tiny_model.write_harmony_model(tmp_path / "model")
    script = {
        "One city": "<|channel|>analysis<|message|>Ask.<|end|><|start|>assistant"
        '<|channel|>commentary to=functions.weather json<|message|>{"city":"Oslo"}<|call|>',
        "degrees": "<|channel|>final<|message|>Mild.",
    }
    router = scripted.start_pair(fleet, script)
    first = accumulated(router, "One city").message
    assert (first.reasoning, calls_in(first)) == ("Ask.", [("weather", '{"city":"Oslo"}')])
    result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "9 degrees"}
    assert message_of(router, [user("One city"), first.to_dict(), result])[0].content == "Mild."


def test_startup_names_the_formats_and_says_who_describes_the_tools(agent, router):
    assert "reasoning_format think, tool_format hermes" in agent.log()
    assert "leaves tools out" not in agent.log()
    assert "reasoning_format none, tool_format hermes" in router.log()
    assert "leaves tools out, so baton describes them" in router.log()


@pytest.mark.parametrize("stop", [[], ["ZZZ", "🙂Z"]])
def test_a_character_split_over_tokens_is_never_split_over_deltas(fleet, mock, stop):
    text = "안녕 🙂🙂"
    chunks = chunks_of(fleet.router(mock("both", says(text.encode()))), "Hi", stop=stop, tools=[])
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
