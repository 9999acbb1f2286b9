"""Each way of asking for more or less thinking, on each kind of scale."""

import pytest

import tiny_model
from client import chat, chat_body, sdk, tokenize, user
from harness.http import fetch_ok

SAYS = "{{ messages[0].content }}:"
ONLY_THREE = SAYS + (
    "{% if enable_thinking is false %}off{% else %}{% set e = reasoning_effort or 'xhigh' %}"
    "{{ e if e in ['low', 'medium', 'xhigh'] else raise_exception('No') }}{% endif %}"
)
OWN_WORD_FOR_OFF = SAYS + (
    "{% set e = reasoning_effort or 'no_think' %}"
    "{{ e if e in ['no_think', 'low', 'high'] else raise_exception('No') }}"
)
NO_DEFAULT = SAYS + (
    "{{ reasoning_effort if reasoning_effort in ['low', 'medium', 'xhigh'] "
    "else raise_exception('No') }}"
)
HIGH_OR_ELSE_MAX = SAYS + "{{ 'high' if reasoning_effort == 'high' else 'max' }}"
ONLY_MAX_ADDS = SAYS + "{{ 'most' if reasoning_effort == 'max' else 'usual' }}"
BUDGET = SAYS + "{{ thinking_budget | default('any') }}"
FLAG = SAYS + "{{ 'off' if enable_thinking is false else 'on' }}"


def effort(word):
    return {"reasoning_effort": word}


OFF = [
    effort("none"),
    {"reasoning": {"effort": "none"}},
    {"reasoning": {"enabled": False}},
    {"thinking": {"type": "disabled"}},
    {"think": False},
    {"thinking": "disabled"},
    {"chat_template_kwargs": effort("none")},
    {"enable_thinking": False},
    {"thinking_budget": 0},
    {"chat_template_kwargs": {"thinking": False}},
]


@pytest.mark.parametrize(
    ("template", "cases"),
    [
        (
            ONLY_THREE,
            [(effort("xhigh"), "xhigh"), (effort("high"), "xhigh"), (effort("max"), "xhigh")],
        ),
        (
            ONLY_THREE,
            [(effort("minimal"), "low"), ({"thinking": {"budget_tokens": 4000}}, "medium")],
        ),
        (
            ONLY_THREE,
            [({"chat_template_kwargs": effort("high")}, "xhigh"), ({"think": "low"}, "low")],
        ),
        (
            OWN_WORD_FOR_OFF,
            [({}, "no_think"), (effort("medium"), "high"), ({"think": True}, "high")],
        ),
        (NO_DEFAULT, [({}, "medium"), (effort("high"), "xhigh"), (effort("none"), "low")]),
        (HIGH_OR_ELSE_MAX, [(effort("low"), "high"), (effort("max"), "max"), ({}, "max")]),
        (ONLY_MAX_ADDS, [(effort("high"), "usual"), (effort("max"), "most")]),
        (
            BUDGET,
            [({}, "any"), (effort("low"), "2048"), ({"reasoning": {"max_tokens": 700}}, "700")],
        ),
        (ONLY_THREE, [(fields, "off") for fields in OFF]),
        (OWN_WORD_FOR_OFF, [(fields, "no_think") for fields in OFF]),
        (BUDGET, [(fields, "0") for fields in OFF]),
        (FLAG, [(fields, "off") for fields in OFF]),
    ],
)
def test_a_wish_is_put_in_the_templates_own_terms(tmp_path, template, cases):
    model = tiny_model.write_text_files(tmp_path, template=template)
    answers = tokenize(model, [{"messages": [user("Q")], **fields} for fields, _ in cases])
    assert [answer.get("text") for answer in answers] == [f"Q:{word}" for _, word in cases]


def test_harmony_thinks_as_little_or_as_much_as_it_can(tmp_path):
    bodies = [{"messages": [user("Q")], **effort(word)} for word in ["none", "medium", "max"]]
    answers = tokenize(tiny_model.write_harmony_model(tmp_path), bodies)
    assert [a["text"].split("Reasoning: ")[1].split()[0] for a in answers] == [
        "low",
        "medium",
        "high",
    ]


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
def test_each_protocol_asks_alike_and_an_engine_is_told_in_the_templates_terms(
    fleet, engine, serve, kind
):
    fleet.model = tiny_model.write_text_files(fleet.directory / "model", template=ONLY_THREE)
    worker = engine(kind, "both")
    router = serve(worker, model={"mode": "passthrough"})
    body = {"model": "m", "max_tokens": 5, "max_output_tokens": 5}
    fetch_ok(router.url + "/v1/responses", body | {"input": "Q", "reasoning": {"effort": "max"}})
    asked = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
    fetch_ok(router.url + "/v1/messages", body | {"messages": [user("Q")]} | asked)
    chat(router, "Q", reasoning={"effort": "xhigh"})
    on = {"enable_thinking": True, "thinking": True, "reasoning_effort": "xhigh"}
    assert [sent["chat_template_kwargs"] for sent in worker.requests] == [on] * 3

    chat(router, "Q", reasoning={"effort": "none"})
    assert worker.requests[3]["chat_template_kwargs"]["enable_thinking"] is False
    assert not any({"reasoning", "reasoning_effort"} & set(sent) for sent in worker.requests)


def test_an_engine_is_not_sent_a_stop_string_that_could_fire_in_the_reasoning(
    fleet, engine, serve, agent_model
):
    fleet.model = agent_model
    worker = engine("vllm", "both")
    worker.words = b"Sky or sea?\n</think>\n\nBlue. or red."
    router = serve(worker)
    opened = {"chat_template_kwargs": {"opens_thinking": True}}
    message = chat(router, stop=[" or "], max_tokens=99, **opened)["choices"][0]["message"]
    assert (message["reasoning"], message["content"]) == ("Sky or sea?", "Blue.")
    chat(router, stop=[" or "], reasoning_effort="none")
    assert [sent["sampling_params"].get("stop") for sent in worker.requests] == [None, [" or "]]


@pytest.mark.parametrize("stream", [False, True])
def test_nor_is_it_in_passthrough(fleet, engine, serve, agent_model, stream):
    fleet.model = agent_model
    worker = engine("vllm", "both")
    router = serve(worker, model={"mode": "passthrough"})
    reply = sdk(router.url).chat.completions.create(**chat_body(stop=["x", "o t"], stream=stream))
    if stream:
        assert "".join(chunk.choices[0].delta.content or "" for chunk in reply) == "one tw"
    else:
        assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (
            "one tw",
            "stop",
        )
    assert worker.requests[0]["stop"] == []
    # The stream is left before its last event, so the engine must tell its usage all along.
    assert not stream or worker.requests[0]["stream_options"]["continuous_usage_stats"]
