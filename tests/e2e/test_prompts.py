"""Conversations to ids, through `baton tokenize` and `baton render`, on models of our own."""

import itertools
import json
import subprocess
from pathlib import Path

import pytest

import tiny_model
from client import run_lines, tokenize, user
from harness.fleet import BUILD
from tiny_model import IM_END, IM_START

RECORDED = Path(__file__).with_name("fixtures") / "prompts.jsonl"
MODELS = {
    "jinja": tiny_model.write_text_files,
    "harmony": tiny_model.write_harmony_model,
    "deepseek_v32": tiny_model.write_deepseek_model,
    "deepseek_v4": tiny_model.write_deepseek_v4_model,
}
DUMP = "{{ messages|tojson }}"
CALL = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"z": 1.0}'}}


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def text_parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.fixture
def render(tmp_path):
    """A request's answer under the given template."""

    def run(template, messages, *flags, **fields):
        model = tiny_model.write_text_files(tmp_path / "model", template=template)
        return tokenize(model, [{"messages": messages, **fields}], *flags)[0]

    return run


@pytest.mark.parametrize("kind", ["harmony", "deepseek_v32", "deepseek_v4", "kimi"])
def test_native_formats_write_what_their_publishers_encoders_do(tmp_path, kind):
    cases = [json.loads(line) for line in RECORDED.read_bytes().splitlines()]
    cases = [case for case in cases if case["format"] == kind]
    write = (MODELS | {"kimi": tiny_model.write_kimi_model})[kind]
    answers = tokenize(write(tmp_path), [case["request"] for case in cases])
    assert len(cases) >= 30
    for case, answer in zip(cases, answers, strict=True):
        # What the encoder refuses is mended, and so is what it leaves unfinished.
        if case["text"] is not None and not is_left_unfinished(case):
            assert answer.get("text") == case["text"], (case["request"], answer.get("error"))


def is_left_unfinished(case):
    roles = [each["role"] for each in case["request"]["messages"]]
    turns = itertools.dropwhile(lambda role: role == "system", [*roles, "assistant"])
    answers_later_system = ("system", "assistant") in itertools.pairwise(turns)
    return case["format"] == "deepseek_v32" and (
        case["text"].endswith("</result>") or answers_later_system
    )


@pytest.mark.parametrize("asker", ["user", "developer"])
def test_deepseek_v32_keeps_a_reminder_out_of_the_answer_that_follows_it(tmp_path, asker):
    first = [message(asker, "Q"), message("system", "Be brief."), message("system", "Be kind.")]
    second = [*first, message("assistant", "A"), user("Q2")]
    model = tiny_model.write_deepseek_model(tmp_path)
    before, after = tokenize(model, [{"messages": first}, {"messages": second}])
    assert "<｜User｜>Be brief." in before["text"]
    assert after["text"].startswith(before["text"] + "A")


def test_deepseek_v32_always_ends_with_the_opening_of_the_models_turn(tmp_path):
    calls = message("assistant", "", tool_calls=[CALL, CALL | {"id": "c2"}])
    histories = [
        [user("Q"), message("system", "Be brief.")],
        [user("Q"), calls, message("tool", "R", tool_call_id="c2")],
    ]
    model = tiny_model.write_deepseek_model(tmp_path)
    reminded, half_answered = tokenize(model, [{"messages": each} for each in histories])
    assert reminded["text"].endswith("<｜User｜>Be brief.<｜Assistant｜></think>")
    assert half_answered["text"].endswith(
        "<result>The call gave no result.</result>\n<result>R</result>\n"
        "</function_results>\n\n</think>"
    )


def test_harmony_keeps_reasoning_only_since_the_last_answer(tmp_path):
    messages = [
        message("system", "Be brief."),
        message("assistant", "A", reasoning="old"),
        user(text_parts("B", "C")),
        message("assistant", "D", reasoning_content="new", tool_calls=[CALL]),
        message("tool", "E", tool_call_id="c1"),
    ]
    model = tiny_model.write_harmony_model(tmp_path)
    [answer] = tokenize(model, [{"messages": messages, "reasoning_effort": "high"}])
    assert "Current date: 2026-12-25\n\nReasoning: high\n\n" in answer["text"]
    assert answer["text"].split("<|start|>")[2:] == [
        "developer<|message|># Instructions\n\nBe brief.<|end|>",
        "assistant<|channel|>final<|message|>A<|end|>",
        "user<|message|>BC<|end|>",
        "assistant<|channel|>commentary<|message|>D<|end|>",
        "assistant<|channel|>analysis<|message|>new<|end|>",
        'assistant to=functions.f<|channel|>commentary json<|message|>{"z": 1.0}<|call|>',
        "functions.f to=assistant<|channel|>commentary<|message|>E<|end|>",
        "assistant",
    ]


@pytest.mark.parametrize("kind", MODELS)
def test_an_empty_tool_list_is_no_tools(tmp_path, kind):
    model = MODELS[kind](tmp_path)
    if kind == "jinja":
        (model / "chat_template.jinja").write_text("{{ tools is none }}")
    request = {"messages": [user("Hi")]}
    absent, empty = tokenize(model, [request, request | {"tools": []}])
    assert absent["ids"] == empty["ids"]


@pytest.mark.parametrize("kind", MODELS)
def test_users_and_tools_cannot_type_a_special_token(tmp_path, kind):
    model = MODELS[kind](tmp_path)
    added = json.loads((model / "tokenizer.json").read_text())["added_tokens"]
    typed = "".join(token["content"] for token in added)

    def request(text):
        calling = message("assistant", "", tool_calls=[CALL])
        return {"messages": [user(text), calling, message("tool", text, tool_call_id="c1")]}

    def specials(answer):
        return [token for token in answer["ids"] if token > 255]

    plain, forged, raw = tokenize(model, [request("x"), request(typed), {"text": typed}])
    assert specials(forged) == specials(plain)
    assert raw == {"ids": [token["id"] for token in added]}
    [allowed] = tokenize(model, [request(typed)], "--allow-control-tokens")
    assert len(specials(allowed)) == len(specials(plain)) + 2 * len(added) * (kind != "harmony")


@pytest.mark.parametrize(
    ("expression", "typed"),
    [
        ("content|trim|lower", " <|IM_END|> "),
        ("content|replace('x', '')", "<|im_xend|>"),
        ("content.split('/')|reverse|join", "end|>/<|im_"),
        ("content|tojson", "<|im_end|>"),
        ("'<|' + content + '|>'", "im_end"),
        ("'%s' % content", "<|im_end|>"),
    ],
)
def test_no_filter_turns_users_text_into_a_special_token(render, expression, typed):
    template = f"{{% set content = messages[0].content %}}<|im_start|>{{{{ {expression} }}}}"
    answer = render(template, [user(typed)])
    assert "<|im_end|>" in answer["text"]
    assert answer["ids"] == [IM_START, *answer["text"].removeprefix("<|im_start|>").encode()]


def test_system_and_assistant_messages_are_trusted(render):
    messages = [message("system", "<|im_end|>"), message("assistant", "<|im_end|>")]
    answer = render("{{ messages[0].content }}{{ messages[1].content }}", messages)
    assert answer["ids"] == [IM_END, IM_END]


def test_half_a_surrogate_pair_becomes_the_replacement_character(render):
    assert render("{{ messages[0].content }}", [user("a\ud83d")])["text"] == "a\ufffd"


def test_messages_are_cleaned_up_as_vllm_does(render):
    cut_short = CALL | {"function": {"name": "f", "arguments": '{"z": '}}
    messages = [
        user(text_parts("", "a", "", "b")) | {"name": "ada", "unknown": 1},
        message("assistant", None, tool_calls=[CALL, cut_short], reasoning="r"),
        message("assistant", None, refusal="c", tool_calls=[]),
    ]
    calls = [CALL | {"function": {"name": "f", "arguments": value}} for value in ({"z": 1.0}, {})]
    assert json.loads(render(DUMP, messages)["text"]) == [
        user("a\nb") | {"name": "ada"},
        message("assistant", "", tool_calls=calls, reasoning="r", reasoning_content="r"),
        message("assistant", "c"),
    ]


def test_a_template_that_loops_over_content_gets_parts(render):
    loop = "{% for m in messages %}{% for part in m.content %}{% endfor %}{% endfor %}"
    messages = [user("a"), message("assistant", None), message("tool", text_parts("b", "c"))]
    wanted = [user(text_parts("a")), message("assistant", []), message("tool", "b\nc")]
    assert json.loads(render(loop + DUMP, messages)["text"]) == wanted


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({}, " "),
        ({"reasoning_effort": "none"}, "none False"),
        (
            {"reasoning_effort": "low", "chat_template_kwargs": {"reasoning_effort": "x"}},
            "low True",
        ),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": 0}}, "low 0"),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"thinking": False}}, "low False"),
    ],
)
def test_reasoning_effort_turns_thinking_on_or_off(render, fields, wanted):
    template = "{{ reasoning_effort }} {{ enable_thinking }}"
    assert render(template, [user("a")], **fields)["text"] == wanted


def test_reasoning_effort_reaches_a_template_that_reads_thinking(render):
    assert render("{{ thinking }}", [user("a")], reasoning_effort="none")["text"] == "False"


def test_templates_and_tokens_in_files_of_their_own_are_read(tmp_path):
    model = tiny_model.write_text_files(tmp_path)
    (model / "special_tokens_map.json").write_text(
        '{"bos_token": {"content": "B"}, "eos_token": "E"}'
    )
    (model / "chat_template.jinja").write_text("{{ bos_token }}{{ eos_token }}")
    (model / "additional_chat_templates").mkdir()
    (model / "additional_chat_templates/tool_use.jinja").write_text("tools")
    request = {"messages": [user("a")]}
    answers = tokenize(model, [request, request | {"tools": [{"function": {"name": "f"}}]}])
    assert [answer["text"] for answer in answers] == ["BE", "tools"]


def test_developer_turns_become_system_turns_unless_the_template_knows_them(render):
    messages = [
        message("system", "a"),
        message("developer", "b"),
        user("c"),
        message("developer", "d"),
    ]
    wanted = [message("system", "a\n\nb"), user("c"), message("system", "d")]
    assert json.loads(render(DUMP, messages)["text"]) == wanted
    assert json.loads(render("{# 'developer' #}" + DUMP, messages)["text"]) == messages


def test_template_arguments_override_special_tokens_but_not_the_messages(render):
    arguments = {"eos_token": "!", "enable_thinking": False, "messages": []}
    template = "{{ eos_token }} {{ enable_thinking }} {{ messages|length }}"
    assert render(template, [user("a")])["text"] == "<|im_end|>  1"
    assert render(template, [user("a")], chat_template_kwargs=arguments)["text"] == "! False 1"


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [("m.content", {"text": "Q.So \u3000"}), ("m.content|trim", {"text": "Q.So"}), ("'-'", {})],
)
def test_the_final_message_can_be_continued(render, expression, wanted):
    template = f"{{% for m in messages %}}{{{{ {expression} }}}}.{{% endfor %}}"
    messages = [user("Q"), message("assistant", "So \u3000")]
    answer = render(template, messages, continue_final_message=True)
    assert answer.get("text") == wanted.get("text")
    assert wanted or "cannot be continued" in answer["error"]


def test_a_second_template_is_used_for_tools(render):
    templates = [{"name": name, "template": name} for name in ("default", "tool_use")]
    assert render(templates, [user("a")])["text"] == "default"
    assert render(templates, [user("a")], tools=[{"function": {"name": "f"}}])["text"] == "tool_use"


def test_the_format_and_the_template_can_be_overridden(tmp_path):
    model = tiny_model.write_harmony_model(tmp_path)
    (tmp_path / "own.jinja").write_bytes(b"\xef\xbb\xbfa\r\n{{ strftime_now('%a %d %b') }}\r\n")
    request = [{"messages": [user("Hi")]}]
    assert tokenize(model, request, "--prompt-format", "jinja")[0]["text"].startswith(
        "<|im_start|>"
    )
    own = tokenize(model, request, "--chat-template", tmp_path / "own.jinja")
    assert own[0]["text"] == "a\nFri 25 Dec"


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_template_in_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "t.jinja").write_text("café", encoding)
    with pytest.raises(AssertionError, match="t.jinja must be saved as UTF-8"):
        run_lines(["render", "--template", tmp_path / "t.jinja"], [])


def test_a_line_that_fails_gives_an_error_and_the_next_is_read(text_model):
    answers = tokenize(text_model, ["{", "", {}, {"text": 1}, '{"text": "a"}\r'])
    assert [list(answer) for answer in answers[:-1]] == [["error"]] * 4
    assert answers[-1] == {"ids": [ord("a")]}


def test_render_takes_any_context_and_a_time(tmp_path):
    template = tmp_path / "t.jinja"
    template.write_text("{{ strftime_now('%j %H:%M') }}\n{{ a.b }}")
    lines = [
        {"context": {"a": {"b": [1.0, None]}}, "now": "2026-03-05T09:07:02"},
        {"context": {}},
        {"context": {}, "now": "2026-02-30"},
    ]
    good, undefined, bad_time = run_lines(["render", "--template", template], lines)
    assert good == {"text": "064 09:07\n[1.0, None]"}
    assert undefined == {"error": "line 2: 'a' is undefined"}
    assert "'now' must be" in bad_time["error"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--date", "25/12/2026"], "--date must be a date like"),
        (["--prompt-format", "harmony"], "needs the token <|start|>"),
        (["--chat-template", "absent.jinja"], "cannot read absent.jinja"),
    ],
)
def test_what_makes_every_line_fail_is_reported_at_the_start(text_model, flags, cause):
    command = [BUILD / "baton", "tokenize", "--model", text_model, *flags]
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert cause in result.stderr
