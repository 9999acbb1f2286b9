"""Every template of the reference data, behind the daemon. The table in docs/models.md comes from
here: run with BATON_WRITE_DOCS=1 to rewrite it."""

import os
import random
import re
from pathlib import Path

import pytest

import tiny_model
from client import tokenize, user
from harness.fleet import ROOT
from protocols import ASKERS, LOOKUP, TOOLS, call, calling, result, says

FOLDER = Path(__file__).resolve().parents[3] / "shared/data/templates"
TEMPLATES = sorted(FOLDER.glob("*.jinja"), key=lambda path: path.name.lower())
DOC = ROOT / "docs/models.md"
MARKER = r"<\|[\w\"/]+\|?>|<\w+\|>|<｜[^｜]+｜>|\[/?[A-Z_]{4,}\]|</?seed:\w+>"
THOUGHT, ANSWER, QUESTION = "Sky or sea?", "Blue.", "Name a colour."
ARGUMENTS = {"word": "teal", "limit": 3}

each_template = pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
pytestmark = pytest.mark.skipif(not TEMPLATES, reason="there is no ../shared/data")


def write_model(path, folder):
    source = path.read_text()
    markers = sorted(set(re.findall(MARKER, source)) - {"<|im_start|>", "<|im_end|>"})
    tokens = [*tiny_model.SPECIAL_TOKENS, *markers]
    tiny_model.write_text_files(folder, tokens, source, max_position_embeddings=65536)
    (folder / "special_tokens_map.json").write_text('{"bos_token": "<|im_start|>"}')
    return folder


def shared_start(one, other):
    """Up to the last whole tag."""
    start = os.path.commonprefix([one, other])
    return start[: start.rfind("<")] if start.rfind("<") > start.rfind(">") else start


def written_replies(model):
    """For a call and for an answer: the ids that the template writes after its generation prompt,
    and whether the thought is among them."""
    calls = calling(call("functions.lookup:0", **ARGUMENTS), reasoning=THOUGHT)
    bodies = [{"messages": [user(QUESTION)]}] + [
        {"messages": [user(QUESTION), reply], "add_generation_prompt": False}
        for reply in [calls, says("assistant", ANSWER, reasoning=THOUGHT)]
    ]
    answers = tokenize(
        model, [body | {"tools": TOOLS, "reasoning_effort": "high"} for body in bodies]
    )
    prompt, *wholes = [answer["text"].rpartition(QUESTION)[2] for answer in answers]
    # The turn ends with the first tag after the answer, but for one that closes the answer.
    turn_end = re.search(r"<(?!\|END_RESPONSE)[^>]*>|\[e~\[|$", wholes[1].rpartition(ANSWER)[2])[0]
    outputs = []
    for whole in wholes:
        output = whole[len(shared_start(prompt, whole)) :]
        output = output.partition(turn_end)[0] if turn_end else output
        # A template that drops the thought also drops the end of the one that its prompt begins.
        if prompt.rstrip().endswith("<think>") and "</think>" not in output:
            output = "</think>" + output
        outputs.append(output.strip())
    encoded = tokenize(model, [{"text": output} for output in outputs])
    return [(each["ids"], THOUGHT in text) for each, text in zip(encoded, outputs, strict=True)]


def engine_playing(ids):
    """Its own route says only that it was used."""

    def script(leg):
        if leg.path == "/generate":
            leg.begin()
            return leg.end(ids, "stop")
        message = {"role": "assistant", "content": "engine"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return leg.reply(200, {"choices": [choice], "usage": usage})

    return script


def set_row(row):
    head, rule, rows = DOC.read_text().rpartition("|---|---|---|\n")
    others = [line for line in rows.splitlines() if line.split("|")[1] != row.split("|")[1]]
    DOC.write_text(head + rule + "\n".join(sorted([*others, row], key=str.lower)) + "\n")


@each_template
def test_a_tool_loop_is_served_and_the_templates_own_reply_reads_back(fleet, mock, path):
    fleet.model = write_model(path, fleet.directory / "model")
    worker = mock("both", None, max_req_input_len=65000)
    router = fleet.router(worker)
    reasoning, tools = router.wait_for_line(
        r"reasoning_format (\w+), tool_format (\w+)", 5
    ).groups()
    history = [
        says("system", "Be brief."),
        user("Find two words."),
        calling(call("call_5f2a9c01d7", word="a"), call("toolu_01A", word="b"), reasoning="Both."),
        result("call_5f2a9c01d7", "One."),
        result("toolu_01A", "Two."),
        says("system", "Use British spelling."),
        says("assistant", "Found.", reasoning="Done."),
        user(QUESTION),
    ]
    (calls, call_thinks), (answer, answer_thinks) = written_replies(fleet.model)
    for turn, ask in enumerate(ASKERS):
        if tools == "none":
            worker.script = engine_playing([])
            assert ask(router, history, stream=False) == ("", "engine", [])
            continue
        worker.script = engine_playing(calls)
        wanted = (THOUGHT if call_thinks else "", "", [("lookup", ARGUMENTS)])
        assert ask(router, history[:6], stream=turn % 2 == 0) == wanted
        assert LOOKUP["description"].encode() in bytes(
            token for token in worker.requests[-1]["input_ids"] if token < 256
        )
        worker.script = engine_playing(answer)
        wanted = (THOUGHT if answer_thinks else "", ANSWER, [])
        thought, content, made = ask(router, history, stream=turn % 2 == 1)
        # SGLang's templates for DeepSeek write their own indentation before an answer.
        assert (thought, content.lstrip(" "), made) == wanted

    calls = "The engine's route" if tools == "none" else f"`{tools}`"
    if "baton describes them" in router.log():
        calls += ", described by baton"
    row = f"| {path.stem} | `{reasoning}` | {calls} |"
    if os.environ.get("BATON_WRITE_DOCS"):
        set_row(row)
    assert row in DOC.read_text().splitlines()


def random_history(rng):
    """Any turns in any order. Each text is a word of its own."""
    messages, ids = [], ["stray"]
    for number in range(rng.randrange(1, 9)):
        role = rng.choice(["system", "developer", "user", "user", "assistant", "calls", "tool"])
        text = f"<{role[:4]}{number}>" if rng.random() < 0.9 else ""
        if role == "calls":
            new = [f"call_{number}_{index}" for index in range(rng.randrange(1, 3))]
            messages.append(calling(*[call(each, word=each) for each in new]))
            ids += new
            messages += [result(each, f"<of {each}>") for each in new if rng.random() < 0.7]
        else:
            messages.append(result(rng.choice(ids), text) if role == "tool" else says(role, text))
    return [*messages, user("<last>")]


@each_template
def test_any_history_is_served_with_all_that_its_user_said(tmp_path, path):
    rng = random.Random(path.name)
    bodies = [{"messages": random_history(rng)} for _ in range(150)]
    bodies = [body | {"tools": TOOLS} if rng.random() < 0.7 else body for body in bodies]
    for body, answer in zip(bodies, tokenize(write_model(path, tmp_path), bodies), strict=True):
        assert "error" not in answer, body
        for message in body["messages"]:
            if message["role"] != "assistant":
                assert message["content"] in answer["text"], (message, body)
