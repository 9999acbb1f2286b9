"""Sim workers move real models' layouts. A reply depends on every byte of its prompt's cache."""

import subprocess

import pytest

from client import HAND_OFFS, chat, chat_body, chat_url, generate, text_of, words
from harness.fleet import BUILD, wait_for
from harness.http import Call, fetch

V32 = ["--sim-instant", "--layout", "deepseek-v3.2", "--layers", 2, "--page-size", 64]
STAND_IN = BUILD / "tests" / "libstandin.so"


def sized(tokens):
    return ["--capacity-tokens", tokens, "--context-length", tokens]


def transport_of(worker):
    return {rank["baton"]["last_transport"] for rank in worker.loads()} - {""}


def legs(prefill, tokens, room):
    """The body that both legs get, as a router sends it."""
    return {
        "input_ids": [3 + i % 200 for i in range(tokens)],
        "sampling_params": {"temperature": 0, "max_new_tokens": 8},
        "bootstrap_host": "127.0.0.1",
        "bootstrap_port": fetch(prefill.url + "/server_info")[1]["disaggregation_bootstrap_port"],
        "bootstrap_room": room,
    }


@pytest.fixture
def stand_in(monkeypatch):
    if not STAND_IN.exists():
        pytest.skip("this build found no nvcc or no nccl.h, so it has no GPU path")
    monkeypatch.setenv("BATON_CUDA_LIBRARY", str(STAND_IN))
    monkeypatch.setenv("BATON_NCCL_LIBRARY", str(STAND_IN))


@pytest.mark.parametrize(
    ("layouts", "way", "transport"),
    [
        (("gqa-hnd", "gqa-nhd"), [], "shm"),
        (("mla-fp8", "mla-fp8"), ["--transport", "tcp"], "tcp"),
        (("mla", "mla"), ["--no-shared-memory", "--transfer-tls"], "tls"),
        (("deepseek-v3.2",) * 2, ["--transport", "fabric"], "fabric"),
        (("gqa-hnd",) * 2, ["--transport", "fabric", "--fabric-provider", "shm"], "fabric"),
        (("deepseek-v3.2",) * 2, ["--device", "cuda"], "ipc"),
        (("deepseek-v3.2",) * 2, ["--device", "cuda", "--transport", "nccl"], "nccl"),
    ],
)
def test_other_parallel_and_page_sizes_give_one_workers_reply(
    request, fleet, monkeypatch, layouts, way, transport
):
    base = ["--sim-instant", "--layers", 3, *sized(2048), "--layout"]
    single = fleet.router(fleet.worker("both", *base, layouts[0]))
    if "cuda" in way:
        request.getfixturevalue("stand_in")
    sizes = ["--tp-size", 4, "--pp-size", 2, "--page-size", 16, "--chunk-tokens", 100]
    prefill = fleet.worker("prefill", *base, layouts[0], *way, *sizes)
    monkeypatch.setenv("NCCL_HOSTID", "another")  # Both workers take the first GPU.
    sizes = ["--tp-size", 4, "--ranks", 2, "--dp-attention", "--page-size", 64]
    decode = fleet.worker("decode", *base, layouts[1], *way, *sizes)
    split = fleet.router(prefill, decode, model=HAND_OFFS)

    for length in [1, 65, 700, 700]:
        prompt = words(length, length)
        assert text_of(chat(split, prompt)) == text_of(chat(single, prompt))
    assert transport_of(decode) == {transport}
    decode.wait_for_line(f"a cache moved by {transport}", 10)
    assert decode.total("prompt_tokens_computed") == 0


def test_the_reported_crash(fleet):
    """DeepSeek V3.2 and 131,000 tokens, from TP 8 x PP 2 into DP-attention 16."""
    groups = ["--tp-size", 16, "--ranks", 16, "--dp-attention"]
    long = ["--context-length", 131_072, "--capacity-tokens"]
    prefill = fleet.worker("prefill", *V32, *long, 132_096, "--tp-size", 8, "--pp-size", 2)
    small = fleet.worker("decode", *V32, *groups, *long, 96_000)
    roomy = fleet.worker("decode", *V32, *groups, *long, 132_096)
    single = fleet.worker("both", *V32, *long, 132_096)

    def hand_off(decode, tokens, room):
        body = legs(prefill, tokens, room)
        with Call(prefill.url + "/generate", body) as prefill_leg:
            status, reply = fetch(decode.url + "/generate", body)
            return status, prefill_leg.response.status, reply

    def alone(tokens):
        return generate(single, legs(prefill, tokens, 0)["input_ids"], max_new_tokens=8)

    *statuses, reply = hand_off(small, 131_000, 1)
    assert statuses == [400, 500]
    cause = r"the prompt has 131000 tokens, and this worker takes at most 959\d\d"
    prefill.wait_for_line(cause, 10)
    assert hand_off(small, 1000, 2)[2]["output_ids"] == alone(1000)["output_ids"]
    assert hand_off(roomy, 131_000, 3)[2]["output_ids"] == alone(131_000)["output_ids"]


@pytest.mark.parametrize("transport", ["auto", "fabric"])
def test_a_killed_prefill_worker_fails_its_request_and_leaks_no_page(fleet, transport):
    slow = [*V32[1:], *sized(8192), "--chunk-tokens", 64, "--sim-prefill-rate", 500]
    prefill = fleet.worker("prefill", *slow, "--transport", transport)
    decode = fleet.worker("decode", *V32, *sized(8192), "--transport", transport)
    body = legs(prefill, 4000, 1)
    with Call(prefill.url + "/generate", body), Call(decode.url + "/generate", body) as decode_leg:
        wait_for(lambda: prefill.total("prompt_tokens_computed") > 64, "the first chunks")
        prefill.kill()
        assert decode_leg.response.status == 500
    decode.wait_for_line("Decode transfer failed", 10)


def test_workers_with_different_layouts_are_never_paired(fleet):
    router = fleet.router(fleet.worker("prefill"), fleet.worker("decode", *V32))
    status, reply = fetch(chat_url(router), chat_body())
    assert (status, router.is_ready()) == (503, False)
    assert "cache layout" in reply["error"]["message"]


def test_a_secret_file_counts_however_it_was_saved_and_another_secret_is_refused(fleet):
    def worker(role, content):
        path = fleet.next_path("secret")
        path.write_bytes(content)
        return fleet.worker(role, "--sim-instant", "--transfer-secret-file", path)

    prefill = worker("prefill", b"sixteen characters")
    same = worker("decode", b"\xef\xbb\xbfsixteen characters \r\n\r\n")
    assert chat(fleet.router(prefill, same))["usage"]["completion_tokens"] == 20

    other = worker("decode", b"some other long secret")
    status, reply = fetch(chat_url(fleet.router(prefill, other)), chat_body())
    assert status == 502
    assert "different transfer secrets" in reply["error"]["message"]
    assert prefill.total("prompt_tokens_computed") == same.total("prompt_tokens_received")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--layout", "gqa-nhd", "--tp-size", 3], "8 heads cannot be shared evenly by 3"),
        (["--layout", "mla", "--layers", 2, "--pp-size", 3], "pipeline stages is 3"),
        (["--tp-size", 4, "--ranks", 3, "--dp-attention"], "must be a multiple of --ranks (3)"),
        (["--transfer-secret-file", "short"], "at least 16 plain ASCII characters"),
        (["--transfer-secret-file", "utf-16"], "at least 16 plain ASCII characters"),
        (["--transfer-secret-file", "missing"], "missing"),
        (["--device", "cuda"], "GPU"),
        (["--transport", "rdma"], 'there is no transport "rdma"'),
        (["--transport", "fabric", "--fabric-provider", "nope"], "finds no device for nope"),
        (["--transport", "fabric", "--transfer-tls"], "TLS rules out fabric"),
    ],
)
def test_wrong_flags_are_refused_by_name(tmp_path, monkeypatch, flags, cause):
    (tmp_path / "short").write_text("secret\n")
    (tmp_path / "utf-16").write_text("sixteen characters", "utf-16")
    monkeypatch.setenv("BATON_CUDA_LIBRARY", str(tmp_path / "no-driver.so"))
    command = [BUILD / "baton-worker", "--engine", "sim", "--role", "prefill", "--port", 0, *flags]
    result = subprocess.run(
        list(map(str, command)), cwd=tmp_path, capture_output=True, text=True, timeout=20
    )
    assert result.returncode in (1, 2)
    assert cause in result.stderr
