"""The real Claude Code and Codex, with only a base URL and a key. See docs/agents.md.

The model is Qwen3's tokenizer and template on a context of 40,960, and its replies are a script.
"""

import base64
import contextlib
import json
import os
import random
import re
import socket
import subprocess
from pathlib import Path

import pytest

import scripted
from harness.fleet import Fleet
from real_agents.recorder import Recorder
from scripted import call, thought
from test_reference_prompts import DATA, unpack_model

ENVIRONMENT = os.environ.get("BATON_AGENTS_ENV")
NOTES = 70
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PDF = "%PDF-1.1\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Count 0>>endobj\n"

pytestmark = [
    pytest.mark.skipif(not ENVIRONMENT, reason="BATON_AGENTS_ENV names no environment"),
    pytest.mark.skipif(not DATA.is_dir(), reason="there is no ../shared/data"),
    pytest.mark.skipif(
        [name for _, name in socket.if_nameindex()] != ["lo"],
        reason="the agents call their makers' hosts, so they need a network with only loopback",
    ),
]


@pytest.fixture
def fleet(tmp_path):
    config = {"model_type": "qwen3", "max_position_embeddings": 40960, "eos_token_id": 151645}
    (tmp_path / "model").mkdir()
    model = unpack_model("qwen3", tmp_path / "model", **config)
    (model / "chat_template.jinja").symlink_to(DATA / "templates/Qwen-Qwen3-0.6B.jinja")
    with contextlib.closing(Fleet(tmp_path, model)) as fleet:
        yield fleet


@pytest.fixture
def work(tmp_path):
    """Notes that add up to more than the context, and two files that the model cannot read."""
    folder = tmp_path / "work"
    folder.mkdir()
    rng = random.Random(0)
    for number in range(NOTES):
        words = " ".join(rng.choices(["teal", "sky", "sea", "cold", "paint", "blue"], k=550))
        (folder / f"{number}.txt").write_text(f"{words}\nEND-OF-NOTE-{number}.\n")
    (folder / "a.png").write_bytes(base64.b64decode(PIXEL))
    (folder / "a.pdf").write_text(PDF + "trailer<</Root 1 0 R>>\n%%EOF\n")
    return folder


def reading_on(read):
    steps = {f"END-OF-NOTE-{n}.": thought("Next.") + read(f"{n + 1}.txt") for n in range(NOTES - 1)}
    return steps | {"BEGIN-TASK": read("0.txt"), f"END-OF-NOTE-{NOTES - 1}.": "ALL-DONE"}


@contextlib.contextmanager
def recorded(fleet, script):
    router = scripted.start_pair(fleet, script, model={"aliases": ["claude-*", "gpt-*"]})
    with Recorder(router.url, fleet.directory / "exchanges.json") as recorder:
        yield recorder
    for each in recorder.exchanges:
        assert each.status in (200, 426) or "prompt is too long" in each.reply, each.reply


def start(pattern, *arguments, work, **variables):
    """An agent in an empty environment. It is ended if it takes too long."""
    [program] = Path(ENVIRONMENT).glob(f"lib/*/site-packages/{pattern}")
    (work.parent / "home").mkdir(exist_ok=True)
    return subprocess.Popen(
        ["timeout", "60", program, *arguments],
        cwd=work,
        env={"HOME": str(work.parent / "home"), "PATH": "/usr/bin:/bin"} | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def without_cache_marks(value):
    """Claude Code moves them along, and writes a lone text with or without its block."""
    if isinstance(value, list):
        if len(value) == 1 and isinstance(value[0], dict) and value[0].get("type") == "text":
            return value[0]["text"]
        return [without_cache_marks(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: without_cache_marks(item) for key, item in value.items() if key != "cache_control"}


def last_count(name, exchange):
    return int(re.findall(rf'"{name}":(\d+)', exchange.reply)[-1])


def hit_shares(exchanges, turns_key, usage_of):
    """Of each request that only adds to the last one of its agent."""
    latest, shares, count = {}, [], 0
    for exchange in exchanges:
        # A history that has outgrown the context is cut down, by the agent or for its compaction.
        if exchange.status == 400:
            latest.clear()
        if '"usage":{' not in exchange.reply:
            continue
        turns = without_cache_marks(exchange.body[turns_key])
        agent = json.dumps([exchange.body.get("tools"), turns[0]])
        if agent in latest and turns[: len(latest[agent])] == latest[agent]:
            cached, prompt = usage_of(exchange)
            shares.append(cached / prompt)
        latest[agent] = turns
        count += 1
    print(f"{len(shares)} of {count} requests add to the last; least hit {min(shares):.3f}")
    return shares


def was_sent(exchanges, words):
    return any(words in json.dumps(each.body) for each in exchanges if each.status == 200)


def test_claude_code(fleet, work):
    def read(name):
        return call("Read", file_path=str(work / name))

    delegate = call("Agent", description="A part", prompt="BEGIN-PART", run_in_background=False)
    script = reading_on(read) | {
        "END-OF-NOTE-1.": read("a.png"),
        "attached image was left out": read("a.pdf"),
        "attached file was left out": delegate,
        "BEGIN-PART": "PART-DONE",
        "PART-DONE": read("2.txt"),
        "create a detailed summary": "<summary>SUMMARY-MADE</summary>",
        "SUMMARY-MADE": "ALL-DONE",
    }
    with recorded(fleet, script) as recorder:
        variables = {"ANTHROPIC_BASE_URL": recorder.url, "ANTHROPIC_API_KEY": "none"}
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        claude = start(
            "claude_agent_sdk/_bundled/claude", "-p", "BEGIN-TASK", work=work, **variables
        )
        output, errors = claude.communicate()
    exchanges = recorder.exchanges
    assert output.strip() == "ALL-DONE", errors
    for words in ['"type": "image"', '"type": "document"', "PART-DONE", "SUMMARY-MADE"]:
        assert was_sent(exchanges, words), words

    def usage_of(exchange):
        cached = last_count("cache_read_input_tokens", exchange)
        return cached, cached + last_count("input_tokens", exchange)

    shares = hit_shares([e for e in exchanges if e.path == "/v1/messages"], "messages", usage_of)
    assert len(shares) > 30
    assert min(shares) > 0.9


def compact_by_hand(server, thread):
    """What its command /compact does."""

    def ask(method, awaited, **params):
        print(
            json.dumps({"id": method, "method": method, "params": params}),
            file=server.stdin,
            flush=True,
        )
        assert any(awaited in line for line in server.stdout), method

    ask("initialize", '"result"', clientInfo={"name": "test", "version": "0"})
    ask("thread/resume", '"result"', threadId=thread)
    ask("thread/compact/start", "turn/completed", threadId=thread)
    server.communicate()


# Codex asks no server for the context's length. Unless it is told that, it runs out of room.
@pytest.mark.parametrize("is_told_the_context", [False, True])
def test_codex(fleet, work, is_told_the_context):
    def run(code):
        return call("functions__exec", input=code)

    def read(name):
        return run(f"text((await tools.exec_command({{cmd: 'cat {name}'}})).output)")

    spawn = call(
        "collaboration__spawn_agent", task_name="part", message="BEGIN-PART", fork_turns="none"
    )
    script = reading_on(read) | {
        "END-OF-NOTE-1.": run("image((await tools.view_image({path: 'a.png'})).image_url)"),
        "attached image was left out": spawn,
        "BEGIN-PART": "PART-DONE",
        # The end of what Codex answers to the spawn.
        '/part"}': call("collaboration__wait_agent"),
        "PART-DONE": read("2.txt"),
        "replaced by your summary": "SUMMARY-MADE",
        "SUMMARY-MADE": "ALL-DONE",
    }
    with recorded(fleet, script) as recorder:

        def codex(*arguments):
            # Its own sandbox needs namespaces that a container may not give.
            settings = [f'openai_base_url="{recorder.url}/v1"', 'sandbox_mode="danger-full-access"']
            settings += ["model_context_window=40960"] if is_told_the_context else []
            flags = [f"--config={each}" for each in settings]
            return start(
                "codex_cli_bin/bin/codex", *flags, *arguments, work=work, CODEX_API_KEY="none"
            )

        output, errors = codex("exec", "--skip-git-repo-check", "BEGIN-TASK").communicate()
        if not is_told_the_context:
            assert "ran out of room" in errors
            thread = re.search(r"session id: (\S+)", errors)[1]
            compact_by_hand(codex("app-server"), thread)
            output, errors = codex(
                "exec", "--skip-git-repo-check", "resume", thread, "Go on."
            ).communicate()
    exchanges = recorder.exchanges
    assert output.strip() == "ALL-DONE", errors[-2000:]
    for words in ['"type": "input_image"', "PART-DONE", "SUMMARY-MADE"]:
        assert was_sent(exchanges, words), words

    def usage_of(exchange):
        return last_count("cached_tokens", exchange), last_count("input_tokens", exchange)

    shares = hit_shares(exchanges, "input", usage_of)
    assert len(shares) > 30
    assert min(shares) > 0.9
