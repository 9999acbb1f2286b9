"""`baton replay` as a command: its flags, its three outputs and its refusals."""

import gzip
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from harness.fleet import BUILD, ROOT

POLICIES = ["predictive", "round_robin", "least_load", "dynamo", "cache_aware"]
SVG = "{http://www.w3.org/2000/svg}"
ONE_RANK = ["--policy", "round_robin", "--prefill", 1, "--decode", 1]


def request(milliseconds, blocks, output=2):
    lengths = {"input_length": 512 * len(blocks) + 1, "output_length": output}
    return {"timestamp": milliseconds, **lengths, "hash_ids": [*blocks, -1]}


def prefill_seconds(tokens, rate=12000):
    return 0.01 + tokens / rate * (1 + tokens / 131072)


def run(*arguments, **options):
    command = [str(part) for part in [BUILD / "baton", "replay", *arguments]]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def reports(*arguments):
    result = run(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def mean(*arguments):
    (report,) = reports(*arguments)
    return report["ttft_s"]["mean"]


@pytest.fixture
def write(tmp_path):
    def to_file(*lines):
        path = tmp_path / "trace.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    return to_file


@pytest.fixture
def busy(write):
    """Bursts of requests from seven conversations that grow."""
    return write(
        *(
            request(i // 4 * 400, [1000 * (i % 7) + block for block in range(4 + i // 3 + i % 5)])
            for i in range(120)
        )
    )


def test_json_has_the_contracts_keys(write):
    trace = write(request(0, range(20)))
    flags = ["--prefill", 3, "--decode", 2, "--cache-tokens", 100000, "--speed", 1.5]
    (report,) = reports(trace, "--policy", "predictive", *flags)
    seconds = pytest.approx(prefill_seconds(10241), abs=0.001)
    assert report == {
        "policy": "predictive",
        "prefill": 3,
        "decode": 2,
        "speed": 1.5,
        "requests": 1,
        "rejected": 0,
        "hit_rate": 0,
        "prefill_utilization": pytest.approx(1 / 3, abs=0.01),
        "ttft_s": dict.fromkeys(["mean", "p50", "p90", "p99"], seconds),
        "token_gap_s": {"mean": 0.02, "p99": 0.02},
    }


@pytest.mark.parametrize(
    ("flags", "way"),
    [
        (["--prefill-on-decode"], "decode"),
        (["--fetch-us-per-token", 6], "fetch"),
        (["--prefill-on-decode", "--policy", "dynamo", "--dynamo-conditional"], "decode"),
    ],
)
def test_a_second_turn_takes_the_way_that_the_flags_open(write, flags, way):
    trace = write(request(0, range(20)), request(60_000, range(21)))
    fleet = ["--prefill", 1, "--decode", 1, "--cache-tokens", 512, "--decode-tokens", 100_000]
    report = reports(trace, *flags, "--policy", "predictive", *fleet)[0]
    assert report["ways"] == {"prefill": 1, "fetch": 0, "decode": 0} | {way: 1}


def test_with_no_flags_a_table_compares_all_policies(busy):
    head, *rows = (line.split() for line in run(busy).stdout.splitlines())
    table = [dict(zip(head, row, strict=True)) for row in rows]
    assert [row["policy"] for row in table] == POLICIES
    for row, report in zip(table, reports(busy), strict=True):
        assert (row["prefill"], row["decode"], row["speed"]) == ("8", "8", "1")
        assert row["hits"] == f"{report['hit_rate']:.1%}"
        assert row["busy"] == f"{report['prefill_utilization']:.1%}"
        for name, seconds in report["ttft_s"].items():
            assert row[f"{name}_s"] == f"{seconds:.3f}"


@pytest.mark.parametrize(
    ("flags", "key", "values"),
    [
        (["--prefill", "2,4-6, 8"], "prefill", [2, 4, 5, 6, 8]),
        (["--prefill", "2-9:3"], "prefill", [2, 5, 8]),
        (["--decode", "3,1", "--decode", "1-2"], "decode", [3, 1, 2]),
        (["--speed", "1-1.3:0.1,5e-1"], "speed", [1, 1.1, 1.2, 1.3, 0.5]),
        (["--dynamo-weight", "0.5,4"], "dynamo_weight", [0.5, 4]),
    ],
)
def test_lists_and_ranges(busy, flags, key, values):
    assert [report[key] for report in reports(busy, "--policy", "dynamo", *flags)] == values


def test_a_sweep_gives_what_its_runs_give_alone(busy):
    sweep = reports(
        busy, "--policy", "least_load,dynamo", "--prefill", "2-3", "--dynamo-weight", "1,8"
    )
    policies = [["least_load"], ["dynamo"], ["dynamo", "--dynamo-weight", 8]]
    alone = [reports(busy, "--prefill", n, "--policy", *p)[0] for n in (2, 3) for p in policies]
    assert sweep == alone
    assert "dynamo_weight" not in sweep[0]


@pytest.mark.parametrize(
    ("flags", "seconds"),
    [
        (["--prefill-rate", 3000], prefill_seconds(10241, rate=3000)),
        (["--slow-ranks", 1], 2 * prefill_seconds(10241)),
        (["--slow-ranks", 1, "--slowdown", 3], 3 * prefill_seconds(10241)),
        (["--transfer-us-per-token", 50], prefill_seconds(10241) + 10241 * 50e-6),
        (["--chunk-tokens", 1024], prefill_seconds(10241) + 10 * 0.01),
    ],
)
def test_timing_flags_have_their_units(write, flags, seconds):
    assert mean(write(request(0, range(20))), *ONE_RANK, *flags) == pytest.approx(seconds, rel=0.01)


def test_a_small_decode_rank_makes_a_prompt_wait_for_a_reply(write):
    trace = write(request(0, range(10), output=100), request(0, range(10, 20), output=100))
    tight = [trace, *ONE_RANK, "--decode-tokens", 8000]
    assert mean(trace, *ONE_RANK) < 1 < mean(*tight) < 2
    assert mean(*tight, "--decode-step", 0.2) > 10


def test_a_small_cache_forgets(write):
    trace = write(request(0, range(10)), request(5000, range(10, 20)), request(10000, range(10)))
    assert reports(trace, *ONE_RANK)[0]["hit_rate"] == pytest.approx(1 / 3, abs=0.001)
    assert reports(trace, *ONE_RANK, "--cache-tokens", 6144)[0]["hit_rate"] < 0.1


@pytest.mark.parametrize(
    "flags",
    [
        ["--dynamo-weight", 64],
        ["--dynamo-predicted-blocks"],
        ["--dynamo-queue"],
        ["--noise", 0.2],
        ["--speed", 9],
    ],
)
def test_a_flag_changes_the_run(write, flags):
    trace = write(
        *(request(i * 100, [1000 * (i % 7) + n for n in range(9 + i * 5 % 90)]) for i in range(99))
    )
    dynamo = [trace, "--policy", "dynamo", "--prefill", 3]
    assert mean(*dynamo, *flags) != mean(*dynamo)
    assert mean(*dynamo, *flags) == mean(*dynamo, *flags)


@pytest.mark.parametrize(
    "flags",
    [[*ONE_RANK, "--noise", 0.2], ["--policy", "dynamo", "--prefill", 2, "--slow-ranks", 1]],
)
def test_the_seed_draws_the_noise_and_breaks_ties(write, flags):
    trace = write(request(0, range(20)))
    assert len({mean(trace, *flags, "--seed", seed) for seed in range(8)}) > 1


def test_a_gzipped_weka_trace_says_what_it_left_out(tmp_path):
    turns = [
        {"in": tokens, "out": 5, "think_time": 1, "hash_ids": list(range(tokens // 64))}
        for tokens in (650, 1300, 300_000)
    ]
    path = tmp_path / "weka.jsonl.gz"
    path.write_bytes(gzip.compress(json.dumps({"block_size": 64, "requests": turns}).encode()))
    result = run(path, *ONE_RANK, "--json")
    report = json.loads(result.stdout)
    assert (report["requests"], report["hit_rate"]) == (2, pytest.approx(640 / 1950))
    assert "left out for their length: 1" in result.stderr


def test_the_chart_sweeps_around_one_speed(busy, tmp_path):
    flags = ["--policy", "round_robin,dynamo", "--prefill", "1,2", "--speed", 2, "--json"]
    result = run(busy, *flags, "--svg", "chart.svg", cwd=tmp_path)
    speeds = sorted({json.loads(line)["speed"] for line in result.stdout.splitlines()})
    assert speeds == [1, 1.25, 1.5, 1.75, 2, 2.25, 2.5]

    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    assert "dynamo (weight 1), 2 prefill, 8 decode" in [t.text for t in chart.iter(SVG + "text")]
    curves = [line for line in chart.iter(SVG + "polyline") if line.get("points").count(",") == 7]
    assert len(curves) == 2 * 4
    assert len({(line.get("stroke"), line.get("stroke-dasharray")) for line in curves}) == 4
    points = [map(float, point.split(",")) for point in curves[0].get("points").split()]
    across, down = map(list, zip(*points, strict=True))
    assert 0 < across[0] < across[-1] < float(chart.get("width"))
    assert 0 < down[-1] < down[0] < float(chart.get("height"))


@pytest.mark.parametrize("flags", [[], ["--cache-tokens", 600, "--decode-tokens", 600]])
def test_a_chart_with_no_rate_or_no_reply_is_still_drawn(write, tmp_path, flags):
    path = tmp_path / "chart.svg"
    assert run(write(request(0, range(4))), "--svg", path, *flags).returncode == 0
    assert ElementTree.parse(path).getroot().tag == SVG + "svg"
    assert "nan" not in path.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy", "best"], "--policy must be one of predictive, round_robin"),
        (["--prefill", "0"], "--prefill must be an integer from 1 to 4096, not '0'"),
        (["--prefill", "2.5"], "--prefill must be an integer"),
        (["--prefill", "2-"], "--prefill must be an integer"),
        (["--prefill", "8-4"], "a range is LOW-HIGH"),
        (["--prefill", "4-8:0"], "a range is LOW-HIGH"),
        (["--decode=-1"], "--decode must be an integer"),
        (["--speed", "nan"], "--speed must be a number from 0.001 to 1000"),
        (["--speed", "1-2:1e-300"], "--speed takes at most 1000 values"),
        (["--cache-tokens", "1.5M"], "--cache-tokens must be an integer"),
        (["--noise", "20"], "--noise must be a number from 0 to 1"),
        (["--slow-ranks", 3, "--prefill", "2-4"], "3 of 2 prefill ranks cannot be slow"),
        (["--prefill", "1-100", "--decode", "1-3"], "make 1500 runs, and the most is 1000"),
        (["--prefill", "1-7", "--svg", "chart.svg"], "--svg draws at most 32 lines"),
        (["--svg", "absent/chart.svg"], "cannot write absent/chart.svg: No such file"),
    ],
)
def test_a_wrong_flag_is_named(busy, tmp_path, flags, message):
    result = run(busy, *flags, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_wrong_trace_is_named(write):
    trace = write(request(0, [1]), {"timestamp": 1})
    result = run(trace)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{trace}: line 2: 'input_length' is required" in result.stderr


@pytest.fixture
def steady(write):
    """Five cold prompts a second, which take a rank 0.74 s each."""
    return write(*(request(200 * i, range(100 * i, 100 * i + 16), 50) for i in range(400)))


def test_the_smallest_fleet_meets_the_targets_and_a_smaller_one_does_not(steady):
    (found,) = reports(steady, "--smallest", "--first-token", 2)
    assert (found["prefill"], found["decode"], found["meets_targets"]) == (4, 1, True)
    (smaller,) = reports(steady, "--policy", "predictive", "--prefill", 3, "--first-token", 2)
    assert smaller["within_targets"] < 0.95

    (both,) = reports(steady, "--smallest", "--first-token", 2, "--both", 1)
    assert (both["prefill"], both["decode"], both["meets_targets"]) == (0, 0, True)
    assert both["both"] in (4, 5)


def test_targets_that_no_fleet_meets_are_reported(steady):
    result = run(steady, "--smallest", "--first-token", 0.1)
    assert "no fleet meets the targets" in result.stderr
    heading, row = (line.split() for line in result.stdout.splitlines())
    assert dict(zip(heading, row, strict=True))["within"] == "0.0%"


@pytest.mark.parametrize("scaler", ["baton", "dynamo", "dynamo_eager"])
def test_a_scaler_grows_a_fleet_that_is_too_small(steady, scaler):
    flags = ["--prefill", 1, "--decode", 1, "--first-token", 2, "--startup", 5]
    (report,) = reports(steady, "--scaler", scaler, *flags)
    fleets = report["scaling"]["fleets"]
    assert fleets[0] == {"time_s": 0, "prefill": 1, "decode": 1}
    assert max(fleet["prefill"] for fleet in fleets) >= 3
    assert report["scaling"]["rank_hours"] > 2 * 80 / 3600


def test_a_recording_is_played_for_one_model():
    recording = ROOT / "tests/replay/recording-v1.jsonl"
    result = run(recording, "--model", "qwen3", "--json", *ONE_RANK)
    assert json.loads(result.stdout)["requests"] == 4
    assert "as recorded: mean first token 0.040 s, hit rate 29.1%" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--smallest", "--smallest needs a target"),
        ("--scaler baton", "--scaler baton needs a target"),
        ("--smallest --first-token 1 --prefill 1,2", "cannot be lists"),
        ("--both 2 --prefill 2", "excludes"),
        ("--startup 5", "requires --scaler"),
        ("--model m", "--model is for baton's own recordings"),
    ],
)
def test_sizing_flags_that_make_no_sense_are_refused(steady, flags, message):
    result = run(steady, *flags.split())
    assert result.returncode == 2
    assert message in result.stderr


def test_the_man_page_names_every_flag():
    page = (ROOT / "packaging/baton.1").read_text().replace("\\-", "-")
    flags = re.findall(r"--[\w-]+", run("--help").stdout)
    assert {flag for flag in flags if flag not in page} <= {"--help"}
