"""`baton demo`, as a newcomer meets it."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from client import sdk, user
from harness.fleet import BUILD, Process, wait_for


@pytest.fixture
def start_demo(fleet):
    def start(*flags):
        demo = Process([BUILD / "baton", "demo", "--port", 0, *flags], fleet.next_path("demo.log"))
        fleet.processes.append(demo)
        demo.url = demo.wait_for_line(r"OpenAI base URL: (\S+)/v1\n")[1]
        pid = demo.popen.pid
        demo.children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return demo

    return start


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def run_printed_curl(demo):
    line = demo.wait_for_line(r"^  (curl .*)$")[1]
    return json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)


def test_the_openai_client_holds_a_streamed_conversation_with_the_real_model(
    start_demo, demo_model
):
    demo = start_demo()
    client = sdk(demo.url)
    messages, cached = [], []
    for question, answer in [
        ("What is the capital of France?", "Paris"),
        ("And of Italy?", "Rome"),
    ]:
        messages.append(user(question))
        *chunks, last = client.chat.completions.create(
            model=demo_model,
            messages=messages,
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
        )
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        assert answer in text
        assert chunks[-1].choices[0].finish_reason == "stop"
        messages.append({"role": "assistant", "content": text})
        cached.append(last.usage.prompt_tokens_details.cached_tokens)
    # The demo's own conversation has left the template's head in the caches.
    assert cached[0] <= 16 < 32 <= cached[1]
    turns = re.findall(r"(\d+) of (\d+) prompt tokens were cached, and the (\w+)", demo.log())
    (_, first_prompt, first_way), (second_cached, _, second_way) = turns
    assert (first_way, second_way) == ("prefill", "decode")
    assert int(second_cached) > int(first_prompt)
    assert run_printed_curl(demo)["choices"][0]["message"]["content"]


def test_the_printed_curl_line_works_whatever_the_model_is_called(start_demo, text_model, tmp_path):
    odd_name = tmp_path / 'Ada\'s "model" $HOME'
    odd_name.symlink_to(text_model)
    demo = start_demo("--engine", "sim", "--model", odd_name)
    assert run_printed_curl(demo)["model"] == str(odd_name)
    assert "replies are random tokens" in demo.log()


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9"])
def test_no_process_is_left_behind(start_demo, text_model, ending):
    demo = start_demo("--engine", "sim", "--model", text_model)
    assert len(demo.children) == 2
    if ending == "Ctrl-C":
        os.killpg(demo.popen.pid, signal.SIGINT)
        assert demo.popen.wait(20) == 0
    else:
        demo.kill()
    wait_for(lambda: not any(map(is_running, demo.children)), "the workers to end")


def test_without_llama_cpp_it_names_the_cause_and_serves_no_random_tokens(
    llama, text_model, tmp_path
):
    (tmp_path / "bin").mkdir()
    for name in ["baton", "baton-worker"]:
        shutil.copy(BUILD / name, tmp_path / "bin")
    (tmp_path / "lib/baton").mkdir(parents=True)
    (tmp_path / "lib/baton/libllama.so.0").write_text("damaged")
    command = [tmp_path / "bin/baton", "demo", "--port", "0", "--model", text_model]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert re.search("libllama.so.0: file too short.*--engine sim", result.stderr)


def test_a_port_in_use_is_reported_before_anything_is_started(text_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [BUILD / "baton", "demo", "--port", port, "--model", text_model]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert "already in use; choose another with --port" in result.stderr
