"""The structural tags that baton composes, read by the xgrammar that vLLM installs."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

import scripted
import tiny_model
from client import chat, text_of
from harness.fleet import Fleet
from mock_worker import MockWorker
from real_engines.real_fleet import environment

FORMATS = [
    "hermes",
    "qwen3_coder",
    "deepseek_v3",
    "deepseek_v31",
    "deepseek_v32",
    "deepseek_v4",
    "glm",
    "kimi_k2",
    "minimax",
    "mistral",
    "mistral_json",
    "llama3_json",
    "gemma4",
    "seed_oss",
]
PROPERTIES = {
    "zip": {"type": "string", "enum": ["00501", "a b"]},
    "days": {"type": "integer", "minimum": 1, "maximum": 9},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["zip", "days"]}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in ("f", "g")]
AS_JSON = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
OPENED = {"chat_template_kwargs": {"opens_thinking": True}}
CALL = scripted.call("f", zip="00501", days=7).lstrip()
ANSWER = '{"zip": "00501", "days": 7}'


@pytest.fixture(scope="module")
def xgrammar():
    if not environment("vllm"):
        pytest.skip("BATON_VLLM_ENV names no environment")
    command = [environment("vllm") / "bin/python", Path(__file__).with_name("walk_grammar.py")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as tool:

        def run(tag, texts=(), start="", walks=0):
            task = {"tag": tag, "texts": texts, "start": start, "walks": walks}
            print(json.dumps(task), file=tool.stdin, flush=True)
            return json.loads(tool.stdout.readline())

        yield run


class Model:
    """A router, and a worker that says what the test gives it."""

    def __init__(self, stack, folder, files, **settings):
        def script(leg):
            leg.begin()
            leg.end([*self.output, tiny_model.IM_END], "stop")

        self.output = []
        self.worker = stack.enter_context(MockWorker("both", script))
        fleet = stack.enter_context(contextlib.closing(Fleet(folder, files)))
        self.router = fleet.router(self.worker, model=settings)

    def tag_for(self, **fields):
        self.reply_to("", **fields)
        return self.worker.requests[-1]["sampling_params"]["structural_tag"]

    def reply_to(self, output, **fields):
        self.output = list(output.encode())
        return chat(self.router, max_tokens=None, **fields)


@pytest.fixture
def model(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda write=scripted.write_model, **settings: Model(
            stack, tmp_path, write(tmp_path / "model"), **settings
        )


def keeps_to_the_schema(text):
    arguments = json.loads(text)
    # In tags, xgrammar allows white space around a value, and a string keeps it.
    return arguments["zip"].strip() in PROPERTIES["zip"]["enum"] and arguments["days"] in range(
        1, 10
    )


@pytest.mark.parametrize("tool_format", FORMATS)
def test_whatever_a_forced_call_may_be_is_read_as_calls(xgrammar, model, tool_format):
    served = model(tool_format=tool_format)
    fields = {"tools": TOOLS, "tool_choice": "required", **OPENED}
    result = xgrammar(served.tag_for(**fields), ["Hm.</think>No."], "Hm.</think>", walks=20)
    assert result["accepted"] == [False]
    for output in result["walks"]:
        message = served.reply_to(output, **fields)["choices"][0]["message"]
        assert (message["reasoning"], message["content"]) == ("Hm.", None), output
        for call in message["tool_calls"]:
            assert call["function"]["name"] in ("f", "g"), output
            assert keeps_to_the_schema(call["function"]["arguments"]), output


def test_whatever_json_may_be_is_read_as_content(xgrammar, model):
    served, fields = model(), {"response_format": AS_JSON, **OPENED}
    for output in xgrammar(served.tag_for(**fields), start="{</think>", walks=20)["walks"]:
        assert keeps_to_the_schema(text_of(served.reply_to(output, **fields))), output


STRICT = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
THOUGHT = scripted.thought("Hm.")


@pytest.mark.parametrize(
    ("fields", "good", "bad"),
    [
        ({"response_format": AS_JSON}, [ANSWER, THOUGHT + ANSWER], ["Hi", THOUGHT, THOUGHT + "{}"]),
        ({"response_format": AS_JSON, "tools": TOOLS}, [ANSWER, THOUGHT + CALL], ["Hi"]),
        ({"regex": "[0-9]+"}, ["7", THOUGHT + "7"], ["x"]),
        ({"guided_choice": ["a", "b"]}, ["a", THOUGHT + "b"], ["c"]),
        ({"ebnf": 'root ::= "a"'}, ["a", THOUGHT + "a"], ["b"]),
        ({"tools": TOOLS, "tool_choice": "none"}, ["Hi", THOUGHT + "Hi"], [CALL]),
        ({"tools": TOOLS, "tool_choice": "required"}, [CALL, f"{THOUGHT}{CALL}\n{CALL}"], [ANSWER]),
        ({"tools": STRICT}, ["Hi", f"{THOUGHT}Hi\n{CALL}\n{CALL}"], [CALL.replace("7", '"x"')]),
    ],
)
def test_a_model_that_may_think_can_write_what_it_was_trained_to(
    xgrammar, model, fields, good, bad
):
    accepted = xgrammar(model().tag_for(**fields), good + bad)["accepted"]
    assert accepted == [True] * len(good) + [False] * len(bad)


def test_gpt_oss_thinks_before_its_json_or_its_call(xgrammar, model):
    served = model(tiny_model.write_harmony_model)
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    answer = "<|channel|>final<|message|>" + ANSWER
    call = "<|channel|>commentary to=functions.f <|constrain|>json<|message|>" + ANSWER
    texts = [thought + answer, answer, thought + call]
    assert xgrammar(served.tag_for(response_format=AS_JSON), texts)["accepted"] == [
        True,
        True,
        False,
    ]
    forced = served.tag_for(tools=TOOLS, tool_choice="required")
    assert xgrammar(forced, texts)["accepted"] == [False, False, True]
