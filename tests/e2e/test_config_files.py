"""The schema, the examples, and files as people save them."""

import codecs
import functools
import json
import operator
import re

import jsonschema
import pytest
import yaml

from client import chat, run_baton, text_of
from harness.fleet import BUILD, ROOT
from mock_worker import says

SCHEMA = json.loads((ROOT / "configs/baton.schema.json").read_text())


@pytest.fixture
def complaint(tmp_path):
    """What the daemon says against a config. Empty if it is valid."""

    def check(config):
        path = tmp_path / "baton.yaml"
        path.write_bytes(config if isinstance(config, bytes) else json.dumps(config).encode())
        result = run_baton("check", "--offline", "--config", path)
        assert result.returncode == (2 if result.stderr else 0)
        return result.stderr.strip()

    return check


def walk(schema=SCHEMA, path=()):
    """Every place in a config, with its schema."""
    if "$ref" in schema:
        schema = SCHEMA["$defs"][schema["$ref"].split("/")[-1]]
    yield path, schema
    for name, child in schema.get("properties", {}).items():
        yield from walk(child, (*path, name))
    if "items" in schema:
        yield from walk(schema["items"], (*path, 0))


@pytest.fixture
def config_with(text_model, tenant, certify):
    """A valid config that has every section, but for one value."""
    tls = certify("baton")

    def make(path, value):
        worker = {"url": "a:1", "engine": "trtllm", "role": "both"}
        worker["adapters"] = [{"name": "a", "path": "/a"}]
        if "kubernetes" in path:
            del worker["url"]
            ports = {"ports": [1]} if "ports" in path else {"port": 1}
            worker["kubernetes"] = {"selector": "app=llm", **ports}
        if "client_tls" in path:
            worker |= {"url": "https://a:1", "client_tls": dict(tls)}
        model = {"name": "m", "path": str(text_model), "workers": [worker]}
        model["routing"] = {"policy": "dynamo", "dynamo": {}}
        model["targets"] = {}
        config = {section: {} for section in ["threads", "timeouts", "limits", "retries"]}
        config |= {"tls": dict(tls), "admin_tls": dict(tls), "tenants": [tenant("a")]}
        config["tracing"] = {"otlp_endpoint": "http://a"}
        config["record"] = {"folder": "traffic"}
        config |= {
            "shared_limits": {"url": "rediss://a", "client_tls": dict(tls)},
            "store": {"url": "rediss://a", "client_tls": dict(tls)},
            "models": [model],
        }
        functools.reduce(operator.getitem, path[:-1], config)[path[-1]] = value
        return config

    return make


def test_the_schema_has_just_the_keys_and_choices_that_the_daemon_has(complaint, config_with):
    assert complaint(config_with(["log_requests"], True)) == ""
    for path, schema in walk():
        if "properties" in schema:
            message = complaint(config_with([*path, "surplus"], 1))
            assert set(message.split("allowed: ")[1].split(", ")) == set(schema["properties"])
        if "enum" in schema:
            choices = re.search("one of (.*), found", complaint(config_with(path, "other")))[1]
            assert set(choices.split(", ")) == set(schema["enum"])


def test_the_schema_and_the_daemon_agree_on_values(complaint, config_with):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for path, schema in walk():
        values = []
        if schema.get("description", "").startswith("vllm"):
            continue  # The worker here is TensorRT-LLM's.
        if schema.get("type") == "integer":
            values = [schema["minimum"] - 1, schema["minimum"], "many"]
            values += [schema["maximum"], schema["maximum"] + 1] if "maximum" in schema else []
        elif schema.get("type") == "boolean":
            values = [True, "perhaps"]
        elif "pattern" in schema:
            values = ["30s", "1.5 h", "64MiB", 4096, "soon"]
        for value in values:
            config = config_with(path, value)
            assert validator.is_valid(config) == (complaint(config) == ""), (path, value)


def examples():
    yield pytest.param((ROOT / "configs/baton.yaml").read_text(), id="baton.yaml")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for text in re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.S | re.M):
            if "models:" in text:
                yield pytest.param(text, id=page.name)


@pytest.mark.parametrize("text", list(examples()))
def test_every_example_is_valid(complaint, text):
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    assert complaint(text.encode()) == ""


def test_the_manual_names_every_key():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    keys = {path[-1] for path, _ in walk() if path and path[-1] != 0}
    assert [key for key in keys if not re.search(rf"`(\w+\.)*{key}[`.]", manual)] == []


CLEAN = """\
listen: 127.0.0.1:0
admin_listen: 127.0.0.1:0
timeouts: {{connect: 30s}}
limits: {{body: 64MiB}}
models:
  - name: m  # café
    path: {model}
    workers:
      - url: {url}
        engine: sglang
        role: both
"""

SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no scheme": lambda text: text.replace("http://", "").encode(),
    "trailing slash": lambda text: re.sub("(url|path).*", r"\g<0>/", text).encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").rstrip().encode(),
    "document marks": lambda text: f"---\n{text}...\n".encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_serves(fleet, mock, tmp_path, way):
    worker, path = mock("both", says(b"ok")), tmp_path / "baton.yaml"
    path.write_bytes(SAVED[way](CLEAN.format(model=fleet.model, url=worker.url)))
    router = fleet.start_router(BUILD / "baton", "serve", "--config", path)
    router.wait_until_it_listens()
    assert router.states() == {worker.url: "up"}
    assert text_of(chat(router)) == "ok"


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("30s", "30", "timeouts.connect: expected a duration such as"),
        ("64MiB", "64 megs", "limits.body: expected a size such as"),
        ("engine: ", "engine:\u00a0", "no-break space"),
        ("a:1", "a:1/v1", "url"),
        ("        role", "\trole", "tab"),
        ("role: both", "role: both\n        role: decode", "role"),
    ],
)
def test_a_slip_is_named_with_its_line(complaint, text_model, right, wrong, cause):
    message = complaint(CLEAN.format(model=text_model, url="a:1").replace(right, wrong).encode())
    assert re.search(r"baton.yaml:\d+", message)
    assert cause in message
