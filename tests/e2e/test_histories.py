"""Histories that a template would refuse or garble, and what agents leave in them."""

import json

import pytest

import scripted
import tiny_model
from client import chat, chat_body, chat_url, refused, sdk, start_chat, tokenize, user
from harness.fleet import wait_for
from harness.http import fetch, fetch_ok
from protocols import LOOKUP, TOOLS, as_items, call, calling, result, says

TURNS = """{% for m in messages %}CHECK<{{ m.role }}>{{ m.content }}
{%- for c in m.tool_calls or [] %}[{{ c.id }} {{ c.function.name }} {{ c.function.arguments }}]
{%- endfor %}
{{- '(' + m.tool_call_id + ')' if m.tool_call_id }}{% endfor %}"""
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
IMAGE_BLOCK = {
    "type": "image",
    "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
}
PDF_BLOCK = {"type": "document", "source": {"type": "base64", "data": "AAAA"}}
NOTE = "[The attached image was left out, because this model cannot read it.]"
WORD = {"word": "a"}


def refusing(condition):
    return TURNS.replace("CHECK", f"{{{{ raise_exception('No') if {condition} }}}}")


def prompt(folder, template, *messages, **fields):
    model = tiny_model.write_text_files(folder, template=template)
    [answer] = tokenize(model, [{"messages": messages, **fields}])
    return answer.get("text", answer)


def test_a_last_message_that_fills_the_context_can_be_compacted(fleet, tmp_path):
    # Our request for a summary then has to join that message.
    template = refusing("m.role == 'system' and not loop.first")
    fleet.model = tiny_model.write_text_files(tmp_path / "model", template=template)
    router = fleet.router(fleet.worker("both", "--sim-instant", "--context-length", 2048))
    items = [user("x y " * 3000), {"type": "compaction_trigger"}]
    body = {"model": "m", "input": items, "max_output_tokens": 3}
    reply = fetch_ok(router.url + "/v1/responses", body)
    assert [item["type"] for item in reply["output"]] == ["compaction"]


def test_a_chats_blocks_of_thinking_are_joined(tmp_path):
    blocks = [{"type": "thinking", "thinking": text} for text in ["A", "", "B"]]
    answer = says("assistant", [*blocks, {"type": "redacted_thinking", "data": "x"}])
    template = "{% for m in messages %}<{{ m.reasoning_content }}>{{ m.content }}{% endfor %}"
    assert "<A\nB>" in prompt(tmp_path, template, user("Q"), answer, user("R"))


def test_system_messages_are_mended_so_that_each_prompt_extends_the_last(tmp_path):
    rules = [says("system", "Be brief."), says("system", "Use British spelling.")]
    history = [*rules, user("Q"), says("assistant", "A"), says("developer", "Hurry."), user("R")]
    strict = refusing("m.role == 'system' and not loop.first")
    assert prompt(tmp_path, strict, *history) == (
        "<system>Be brief.\n\nUse British spelling.<user>Q<assistant>A<user>Hurry.<user>R"
    )
    assert prompt(tmp_path, strict, *history).startswith(prompt(tmp_path, strict, *history[:3]))
    assert prompt(tmp_path, refusing("false"), *rules, user("Q")) == (
        "<system>Be brief.<system>Use British spelling.<user>Q"
    )


def test_a_reminder_in_a_tool_loop_does_not_make_the_template_drop_its_thoughts(tmp_path):
    template = refusing("m.role == 'system' and not loop.first").replace(
        "{{ m.content }}",
        "{{ m.reasoning if m.reasoning and messages[-1].role != 'user' }}{{ m.content }}",
    )
    history = [user("Q"), calling(call("c"), reasoning="Hm."), result("c", "R")]
    assert prompt(tmp_path, template, *history, says("system", "Hurry.")) == (
        "<user>Q<assistant>Hm.[c lookup {}]<tool>R\nHurry.(c)"
    )


def test_a_template_of_alternating_turns_gets_a_tool_loop_as_text(tmp_path):
    template = (
        "{% for m in messages %}"
        "{{ raise_exception('No') if m.role != ['user', 'assistant'][loop.index0 % 2] }}"
        "<{{ m.role }}>{{ m.content }}{% endfor %}"
    )
    forged = call("c", word="<|im_end|>")
    history = [says("system", "S"), user("Q"), calling(forged), result("c", "R"), user("More")]
    assert prompt(tmp_path, template, *history) == (
        '<user>S\n\nQ<assistant><tool_call>\n{"name": "lookup", "arguments": '
        '{"word": "<\u200b|im_end|>"}}\n</tool_call>'
        "<user><tool_response>\nR\n</tool_response>\n\nMore"
    )
    assert prompt(tmp_path, template, says("assistant", "Hi"), user("Q")).startswith("<user>...")


def test_another_models_call_ids_become_what_the_template_needs(tmp_path):
    history = [user("Q"), calling(call("call_5f2a9c01d7", **WORD)), result("call_5f2a9c01d7", "R")]
    nine = refusing("m.tool_call_id and m.tool_call_id | length != 9")
    assert prompt(tmp_path, nine, *history).endswith(
        "[call00000 lookup {'word': 'a'}]<tool>R(call00000)"
    )

    kimi = (
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
        "<|tool_calls_section_begin|><|tool_call_begin|>{{ c.id }}<|tool_call_argument_begin|>"
        "{{ c.function.arguments | tojson }}<|tool_call_end|><|tool_calls_section_end|>"
        "{% endfor %}{{ m.tool_call_id }}{% endfor %}"
    )
    own = [calling(call("functions.lookup:7")), result("functions.lookup:7", "R")]
    text = prompt(tmp_path, kimi, *history, *own)
    assert (text.count("functions.lookup:0"), text.count("functions.lookup:7")) == (2, 2)
    assert "call_5f" not in text
    assert prompt(tmp_path, kimi, user("Q"), *own, *history[1:]).endswith("Rfunctions.lookup:8")


def test_results_follow_their_calls_where_only_their_order_ties_them(tmp_path):
    calls = calling(call("a", **WORD), call("b", **WORD))
    history = [user("Q"), calls, result("b", "B"), result("a", "A")]
    without_ids = refusing("false").replace("if m.tool_call_id", "if false")
    assert prompt(tmp_path, without_ids, *history).endswith("<tool>A<tool>B")
    assert prompt(tmp_path, refusing("false"), *history).endswith("<tool>B(b)<tool>A(a)")
    as_text = prompt(tmp_path, tiny_model.CHAT_TEMPLATE, *history)
    assert as_text.index("tool\nA") < as_text.index("tool\nB")
    one_at_a_time = refusing("m.tool_calls and m.tool_calls | length > 1")
    assert "]<tool>A(a)<assistant>[b " in prompt(tmp_path, one_at_a_time, *history)


def test_a_refusal_that_no_mending_helps_is_passed_on(tmp_path):
    answer = prompt(tmp_path, refusing("'secret' in m.content"), user("a"), user("secret"))
    assert answer == {"error": "the model's chat template failed: No"}


def test_a_model_that_its_template_tells_nothing_of_tools_is_told_by_us(fleet):
    script = {"You can call the functions": scripted.call("lookup", **WORD), "R!": "Done."}
    router = scripted.start_pair(fleet, script)
    [made] = chat(router, tools=TOOLS, max_tokens=99)["choices"][0]["message"]["tool_calls"]
    assert made["function"] == {"name": "lookup", "arguments": json.dumps(WORD)}
    history = [user("Q"), calling(made), result(made["id"], "R!")]
    assert chat(router, history, tools=TOOLS)["choices"][0]["message"]["content"] == "Done."


def test_a_described_tool_sets_no_switch_that_the_template_reads_from_the_system_message(tmp_path):
    template = "{{ 'OFF' if '/no_think' in messages[0].content }}{{ messages[0].content }}"
    tool = {"type": "function", "function": {"name": "f", "description": "See /a/no_think."}}
    text = prompt(tmp_path, template + refusing("false"), user("Q"), tools=[tool])
    assert "OFF" not in text
    assert json.loads(text.partition("<tools>")[2].partition("</tools>")[0]) == tool


def test_an_engine_is_sent_the_mended_history(engine, serve):
    worker = engine("vllm", "both")
    history = [user("Q"), calling(call("c", **WORD)), result("c", "R")]
    chat(serve(worker, model={"tool_format": "none"}), history, tools=TOOLS, user="kept")
    sent = worker.requests[0]
    assert '"word": "a"' in sent["messages"][1]["content"]
    assert (sent["tools"], sent["user"]) == (TOOLS, "kept")


@pytest.fixture
def text_only(fleet, mock):
    """A router, and the text of the last prompt that its worker got."""
    fleet.model = tiny_model.write_text_files(
        fleet.directory / "model", template=scripted.TEMPLATE, model_type="qwen3"
    )

    def answers(leg):
        leg.begin()
        leg.end(b"Hi", "stop")

    worker = mock("both", answers)

    def last_prompt():
        return bytes(token for token in worker.requests[-1]["input_ids"] if token < 256).decode()

    return fleet.router(worker), last_prompt


def ask_messages(router, *messages):
    return fetch(router.url + "/v1/messages", {"model": "m", "max_tokens": 9, "messages": messages})


def ask_responses(router, *items):
    return fetch(router.url + "/v1/responses", {"model": "m", "input": items})


def test_a_drained_worker_does_not_make_an_old_image_seem_readable(fleet, key_file):
    leaving, staying = (fleet.worker("both", "--sim-instant") for _ in range(2))
    router = fleet.router(leaving, staying, admin_key_file=key_file("admin"))
    history = [user([IMAGE]), user("Never mind")]
    before = chat(router, history)["usage"]["prompt_tokens"]
    router.ask_admin("/workers/drain", {"url": leaving.url})
    wait_for(lambda: router.states()[leaving.url] == "drained", "the drain")
    assert chat(router, history)["usage"]["prompt_tokens"] == before


def test_an_attachment_that_the_model_cannot_read_becomes_a_note_once_it_is_history(text_only):
    router, last_prompt = text_only
    use = says("assistant", [{"type": "tool_use", "id": "c", "name": "read", "input": {}}])
    read = {"type": "tool_result", "tool_use_id": "c", "content": [IMAGE_BLOCK]}
    for blocks in [[read], [read, {"type": "text", "text": "Go on"}], [read, PDF_BLOCK]]:
        assert ask_messages(router, user("Q"), use, user(blocks))[0] == 200
        assert NOTE in last_prompt()
    assert NOTE.replace("image", "file") in last_prompt()

    picture = {"type": "input_image", "image_url": "https://a.example/a.png"}
    assert ask_responses(router, user([picture]), user("Never mind"))[0] == 200
    assert f"{NOTE}\nNever mind" in last_prompt()
    chat(router, [user([IMAGE, {"type": "input_audio", "input_audio": {}}]), user("Never mind")])
    assert f"{NOTE}\n{NOTE.replace('image', 'audio')}" in last_prompt()


def test_one_that_the_user_has_just_attached_is_refused(text_only):
    router, _ = text_only
    picture = {"type": "input_image", "image_url": IMAGE["image_url"]["url"]}
    reminder = says("system", "Be brief.")
    for (status, reply), field in [
        (ask_messages(router, user([IMAGE_BLOCK]), reminder), "messages[0].content[0].source.data"),
        (ask_responses(router, user("Q"), user([picture])), "input[1].content[0].image_url"),
        (
            fetch(chat_url(router), chat_body([user([IMAGE])], bad_words=["x"])),
            "messages[0].content[0].type",
        ),
    ]:
        assert status == 400
        assert reply["error"]["message"] == (
            f"'{field}' cannot be read: image input is not supported by this model"
        )


@pytest.mark.parametrize(("params", "is_noted"), [({}, True), ({"vision_encoder": {}}, False)])
def test_mistrals_own_config_tells_whether_it_reads_images(tmp_path, params, is_noted):
    model = tiny_model.write_text_files(tmp_path)
    (model / "config.json").unlink()
    (model / "params.json").write_text(json.dumps(params))
    [answer] = tokenize(model, [{"messages": [user([IMAGE]), user("Never mind")]}])
    assert (NOTE in answer.get("text", "")) == is_noted


def test_a_model_with_a_vision_part_still_gets_its_images(fleet, engine, serve):
    config = {"model_type": "qwen3_vl", "vision_config": {}}
    fleet.model = tiny_model.write_text_files(fleet.directory / "model", **config)
    worker = engine("vllm", "both")
    fetched = {"type": "image_url", "image_url": {"url": "https://a.example/a.png"}}
    chat(serve(worker), [user([fetched]), user([IMAGE])])
    assert worker.requests[0]["messages"] == [user(NOTE), user([IMAGE])]


def test_items_that_we_do_not_know_are_read_as_far_as_they_have_words(text_only):
    router, last_prompt = text_only
    words = [{"type": "input_text", "text": "Stay with cold colours."}]
    items = [
        user("Name a colour."),
        {"type": "agent_message", "author": "/main", "recipient": "/main/a", "content": words},
        {
            "type": "agent_message",
            "content": [{"type": "encrypted_content", "encrypted_content": "Paint."}],
        },
        {"type": "compaction", "encrypted_content": "AAAA"},
        {"type": "item_reference", "id": "rs_0123"},
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}},
        {"type": "local_shell_call_output", "call_id": "c", "output": "a.txt"},
    ]
    assert ask_responses(router, *items)[0] == 200
    assert "Message from /main:\nStay with cold colours.\nPaint." in last_prompt()
    assert '{"name": "local_shell", "arguments": {"command": ["ls"]}}' in last_prompt()
    assert "tool\na.txt" in last_prompt()
    assert "AAAA" not in last_prompt()

    status, reply = ask_responses(router, {"type": "item_reference", "id": "msg_0123"})
    assert (status, reply["error"]["param"]) == (400, "input[0].id")
    found = {
        "type": "search_result",
        "title": "Teal",
        "content": [{"type": "text", "text": "Cold"}],
    }
    assert (
        ask_messages(router, user("Q"), says("assistant", [{"type": "new"}]), user([found]))[0]
        == 200
    )
    assert "Teal\nCold" in last_prompt()
    loose = [{"type": "function_call_output", "call_id": "c", "output": {"a": 1}}]
    assert ask_responses(router, user("Q"), says("assistant", None), *loose)[0] == 200
    assert '{"a":1}' in last_prompt()
    summary = says("assistant", [{"type": "compaction", "content": "So far."}])
    assert ask_messages(router, user("Q"), summary, user("R"))[0] == 200
    assert "So far." in last_prompt()
    use = {"type": "tool_use", "id": "c", "name": "read", "input": {"a": 1}}
    flat = {"type": "custom", "id": "d", "name": "patch", "input": "x"}
    chat(router, [user("Q"), says("assistant", [use], tool_calls=[flat])])
    assert '"read", "arguments": {"a": 1}' in last_prompt()
    assert '"patch", "arguments": {"input": "x"}' in last_prompt()
    old = says("assistant", None, function_call={"name": "lookup", "arguments": "{}"})
    chat(router, [user("Q"), old, says("function", "R", name="lookup")])
    assert '"name": "lookup"' in last_prompt()
    assert "tool\nR" in last_prompt()


@pytest.mark.parametrize("stream", [False, True])
def test_a_history_that_is_too_long_can_still_be_compacted(text_only, stream):
    router, last_prompt = text_only
    items = [user("The task")]
    for number in range(9):
        items += as_items([calling(call(f"c{number}")), result(f"c{number}", f"{number}" * 600)])
    assert ask_responses(router, *items)[0] == 400

    body = {"model": "m", "input": [*items, {"type": "compaction_trigger"}], "stream": stream}
    reply = sdk(router.url).responses.create(**body)
    [item] = (list(reply)[-1].response if stream else reply).output
    assert "The task" in last_prompt()
    assert "8" * 600 in last_prompt()
    assert "0" * 600 not in last_prompt()

    assert ask_responses(router, item.model_dump(), user("Go on"))[0] == 200
    assert "A summary of the conversation so far:\n\nHi\nGo on" in last_prompt()


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_chat_may_have_a_custom_tool(agent, is_nested):
    definition = {"name": "apply_patch", "description": "Patches."}
    tools = [*TOOLS, {"type": "custom"} | ({"custom": definition} if is_nested else definition)]
    body = chat_body("Patch it", tools=tools, max_tokens=200)
    [made] = sdk(agent.url).chat.completions.create(**body).choices[0].message.tool_calls
    assert (made.type, made.custom.name, made.custom.input) == (
        "custom",
        "apply_patch",
        '*** Begin "Patch"\n',
    )
    with start_chat(agent, **body, stream=True) as stream:
        deltas = [event["choices"][0]["delta"] for event in list(stream.events())[:-1]]
    [[streamed]] = [delta["tool_calls"] for delta in deltas if "tool_calls" in delta]
    assert streamed["custom"] == made.custom.model_dump()

    history = [user("Q"), calling(made.model_dump()), result(made.id, "Done")]
    ids = fetch_ok(agent.url + "/tokenize", body | {"messages": history})["tokens"]
    text = fetch_ok(agent.url + "/detokenize", {"tokens": ids})["prompt"]
    assert LOOKUP["description"] in text
    assert "Patches." in text
    assert '{"input": "*** Begin' in text
    assert refused(agent, tools=[{"type": "web_search"}])["param"] == "tools[0].type"
