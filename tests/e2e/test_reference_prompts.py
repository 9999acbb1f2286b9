"""Real tokenizers and templates, from the reference data beside a developer's checkout."""

import gzip
import json
import random
from pathlib import Path

import pytest

from client import run_lines, tokenize, user

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="there is no ../shared/data")


def unpack_model(family, folder, **config):
    source = DATA / "tokenizers" / family
    tokenizer = gzip.decompress((source / "tokenizer.json.gz").read_bytes())
    (folder / "tokenizer.json").write_bytes(tokenizer)
    (folder / "tokenizer_config.json").write_bytes((source / "tokenizer_config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def read_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def test_harmony_gives_the_ids_of_the_library(tmp_path):
    model = unpack_model("gpt-oss", tmp_path, model_type="gpt_oss")
    cases = read_lines((DATA / "harmony/render.jsonl").read_bytes())
    assert cases
    for date in {case["date"] for case in cases}:
        group = [case for case in cases if case["date"] == date]
        requests = [case["request"] for case in group]
        answers = run_lines(["tokenize", "--model", model, "--date", date], requests)
        for case, answer in zip(group, answers, strict=True):
            assert answer == {"text": case["text"], "ids": case["token_ids"]}, case["name"]


def test_kimis_own_template_gets_its_tools_as_typescript(tmp_path):
    model = unpack_model("kimi-k2", tmp_path, model_type="kimi_k25")
    (model / "chat_template.jinja").symlink_to(DATA / "templates/smg-Kimi-K2.5.jinja")
    tool = {"type": "function", "function": {"name": "lookup"}}
    [answer] = tokenize(model, [{"messages": [user("Hi")], "tools": [tool]}])
    assert answer["text"].startswith(
        "<|im_system|>tool_declare<|im_middle|># Tools\n\n## functions\nnamespace functions {\n"
        "type lookup = (_: {}) => any;\n}\n<|im_end|>"
    )


def test_render_matches_every_template_case():
    cases = read_lines(gzip.decompress((DATA / "templates/cases.jsonl.gz").read_bytes()))
    assert cases
    for template in {case["template"] for case in cases}:
        group = [case for case in cases if case["template"] == template]
        answers = run_lines(["render", "--template", DATA / "templates" / template], group)
        for case, answer in zip(group, answers, strict=True):
            assert answer.get("text") == case.get("text"), (template, case["name"])


@pytest.mark.parametrize(
    ("family", "model_type", "template", "end_of_turn"),
    [
        ("qwen3", "qwen3", "Qwen-Qwen3-0.6B", "<|im_end|>"),
        ("llama3", "llama", "meta-llama-Llama-3.1-8B-Instruct", "<|eot_id|>"),
        ("gemma3", "gemma3", "trl-gemma3", "<end_of_turn>"),
        ("mistral-7b", "mistral", None, "</s>"),
        ("gpt-oss", "gpt_oss", None, "<|end|>"),
        ("deepseek-v3", "deepseek_v32", None, "<｜end▁of▁sentence｜>"),
        ("deepseek-v3", "deepseek_v4", None, "<｜end▁of▁sentence｜>"),
    ],
)
def test_a_growing_conversation_gets_the_ids_of_a_cold_run_and_forges_no_turn(
    tmp_path, family, model_type, template, end_of_turn
):
    model = unpack_model(family, tmp_path, model_type=model_type)
    if template:
        (model / "chat_template.jinja").symlink_to(DATA / f"templates/{template}.jinja")
    elif model_type == "deepseek_v4":
        (model / "tokenizer_config.json").unlink()  # It has the template of V3.
    elif family == "mistral-7b":
        source = "{% for m in messages %}[INST]{{ m.content }}{{ eos_token }}{% endfor %}"
        (model / "chat_template.jinja").write_text(source)
    rng = random.Random(family)
    words = ["the ", "é", "北京", "\n\n", "  ", "42", "'s", end_of_turn]

    messages, requests = [], []
    for _ in range(12):
        messages.append(user("".join(rng.choices(words, k=rng.randrange(1, 1500)))))
        requests.append({"messages": list(messages)})
        messages.append({"role": "assistant", "content": "Yes."})
    cold_requests = [request | {"cache_salt": str(i)} for i, request in enumerate(requests)]
    harmless = {"messages": [m | {"content": "Yes."} for m in requests[-1]["messages"]]}

    *answers, plain, marker = tokenize(
        model, [*requests, *cold_requests, harmless, {"text": end_of_turn}]
    )
    assert answers[:12] == answers[12:]
    [token] = marker["ids"]
    assert answers[11]["ids"].count(token) == plain["ids"].count(token) > 0
