"""A model's folder, in each of the layouts in which models are published."""

import base64
import json
import struct

import pytest

import scripted
import tiny_model
from client import chat, refused, run_baton, text_of, tokenize, user
from harness.http import fetch, fetch_ok
from mock_worker import says

QUESTION = {"messages": [user("Name a colour.")]}
LOOKUP = {
    "type": "function",
    "function": {
        "name": "lookup",
        "parameters": {
            "type": "object",
            "properties": {"word": {"type": "string"}, "limit": {"type": "integer"}},
            "required": ["word"],
        },
    },
}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 7\n"


def write(folder, files):
    """None removes a file, and what is neither text nor bytes is written as JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if content is not None:
            data = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def byte_model(folder, files, **config):
    return write(tiny_model.write_text_files(folder, template=None, **config), files)


def ids_of(model, *texts):
    return [answer["ids"] for answer in tokenize(model, [{"text": text} for text in texts])]


def failure(model):
    result = run_baton("tokenize", "--model", model)
    assert result.returncode == 2, result.stderr
    return result.stderr


# Templates


def test_each_place_for_a_template_comes_before_the_next(tmp_path):
    places = {
        "additional_chat_templates/default.jinja": "0",
        "chat_template.jinja": "1",
        "tokenizer_config.json": {"chat_template": "2"},
        "processor_config.json": {"chat_template": "3"},
        "chat_template.json": {"chat_template": "4"},
    }
    model = byte_model(tmp_path, places)
    for number, name in enumerate(places):
        assert tokenize(model, [QUESTION])[0]["text"] == str(number)
        (model / name).unlink()


@pytest.mark.parametrize("name", ["tokenizer_config.json", "chat_template.json"])
@pytest.mark.parametrize(
    "templates",
    [
        [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}],
        {"rag": "other", "default": "plain", "tool_use": "tools"},
    ],
)
def test_named_templates(tmp_path, name, templates):
    model = byte_model(tmp_path, {name: {"chat_template": templates}})
    answers = tokenize(model, [QUESTION, QUESTION | {"tools": [LOOKUP]}])
    assert [answer["text"] for answer in answers] == ["plain", "tools"]


# Special tokens


@pytest.mark.parametrize(("has_list", "wanted"), [(False, "<old>"), (True, "<new>")])
def test_the_special_tokens_map_wins_until_the_config_lists_its_tokens(tmp_path, has_list, wanted):
    config = {"bos_token": {"__type": "AddedToken", "content": "<new>"}, "pad_token": None}
    config |= {"extra_special_tokens": {"image": "<img>"}}
    files = {
        "tokenizer_config.json": config | ({"added_tokens_decoder": {}} if has_list else {}),
        "special_tokens_map.json": {"bos_token": "<old>", "eos_token": {"content": "<end>"}},
        "chat_template.jinja": "{{ bos_token }} {{ eos_token }} {{ image }} {{ pad_token }}.",
    }
    assert tokenize(byte_model(tmp_path, files), [QUESTION])[0]["text"] == f"{wanted} <end> <img> ."


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": {"added_tokens_decoder": {"258": {"content": "<|x|>"}}}},
        {"added_tokens.json": {"<|x|>": 258}},
        {"tokenizer_config.json": {"pad_token": "<|x|>"}},
        {"tokenizer_config.json": {"extra_special_tokens": ["<|x|>"]}},
        {"special_tokens_map.json": {"additional_special_tokens": [{"content": "<|x|>"}]}},
    ],
)
def test_a_token_that_tokenizer_json_lacks_is_added_and_users_cannot_type_it(tmp_path, files):
    template = {"chat_template.jinja": "{{ messages[0].content }}"}
    model = byte_model(tmp_path, files | template, vocab_size=300)
    raw, typed = tokenize(model, [{"text": "a<|x|>"}, {"messages": [user("<|x|>")]}])
    assert (raw["ids"], typed["ids"]) == ([97, 258], list(b"<|x|>"))


def test_a_named_token_gets_no_id_that_the_model_has_no_embedding_for(tmp_path):
    model = byte_model(tmp_path, {"tokenizer_config.json": {"pad_token": "<|x|>"}})
    assert ids_of(model, "<|x|>") == [list(b"<|x|>")]


@pytest.mark.parametrize(
    "files",
    [
        {"config.json": {"thinker_config": {"text_config": {"max_position_embeddings": 777}}}},
        {"config.json": {"llm_config": {"max_position_embeddings": 777}}},
        {"config.json": None, "params.json": {"vocab_size": -1, "max_seq_len": 777}},
    ],
)
def test_the_context_length_is_found(fleet, mock, files):
    fleet.model = byte_model(fleet.directory / "model", files)
    # A worker's own figure would take its place.
    router = fleet.router(mock("both", says([1]), max_req_input_len=None), wait=False)
    assert fetch_ok(router.url + "/tokenize", {"prompt": "a"})["max_model_len"] == 777


# Tokenizers. The ids are those of mistral-common, sentencepiece and transformers for these files.

RANKED = [bytes([byte]) for byte in range(256)] + [b"ab", b" ab", b"12", b"unused"]


def tekken(**more):
    sizes = {"default_vocab_size": 1259, "default_num_special_tokens": 1000}
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
        for rank, token in enumerate(RANKED)
    ]
    config = {"pattern": r" ?\p{L}+|\p{N}|\s|.", "version": "v3", **sizes}
    return {"tekken.json": {"config": config, "vocab": vocab, **more}}


def rank_file(**config):
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(RANKED)]
    config["added_tokens_decoder"] = {"260": {"content": "<|end|>", "special": True}}
    return {"tokenizer.model": "".join(lines), "tokenizer_config.json": config}


def vocab_and_merges(**config):
    tokens = [*tiny_model.byte_spellings(), "ab", "Ġab", "12", "<|endoftext|>"]
    return {
        "vocab.json": {token: number for number, token in enumerate(tokens)},
        "merges.txt": "#version: 0.2\na b\nĠ ab\n1 2\n",
        "tokenizer_config.json": config,
    }


def protobuf(*fields):
    """From pairs of a field's number and its integer, float or bytes."""

    def varint(number):
        return (
            bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
        )

    def encode(number, value):
        if isinstance(value, bytes):
            return varint(number << 3 | 2) + varint(len(value)) + value
        if isinstance(value, float):
            return varint(number << 3 | 5) + struct.pack("<f", value)
        return varint(number << 3) + varint(value)

    return b"".join(encode(*field) for field in fields)


def sentencepiece(kind=2, **config):
    """The ids from 259 on are ▁, a, b, ▁a, ab and <tag>. ab has the better score."""
    pieces = [("<unk>", 0.0, 2), ("<s>", 0.0, 3), ("</s>", 0.0, 3)]
    pieces += [(f"<0x{byte:02X}>", 0.0, 6) for byte in range(256)]
    pieces += [(text, -9.0, 1) for text in "▁ab"]
    pieces += [("▁a", -2.0, 1), ("ab", -1.0, 1), ("<tag>", 0.0, 4)]
    model = protobuf(
        *[(1, protobuf((1, text.encode()), (2, score), (3, of))) for text, score, of in pieces],
        (2, protobuf((3, kind), (35, 1))),
        (3, protobuf((1, b"identity"), (4, 0))),
    )
    return {"tokenizer.model": model, "tokenizer_config.json": config or None}


QWEN_BY_TYPE = vocab_and_merges() | {"config.json": {"model_type": "qwen3"}}
LAYOUTS = {
    "tekken": (tekken(), "ab ab12[INST]", [1256, 1257, 1049, 1050, 3]),
    "tekken with a list": (
        tekken(special_tokens=[{"rank": 0, "token_str": "[THINK]", "is_control": True}]),
        "[THINK]<SPECIAL_3>",
        [0, 3],
    ),
    "rank file": (rank_file(), "ab ab12<|end|>", [256, 257, 258, 260]),
    "gpt2": (vocab_and_merges(), "ab ab12<|endoftext|>", [256, 257, 258, 259]),
    "no class of its own": (vocab_and_merges(tokenizer_class="TokenizersBackend"), "12", [258]),
    "padded lines": (vocab_and_merges() | {"merges.txt": "#version\ra b \r \r"}, "ab", [256]),
    "qwen": (vocab_and_merges(tokenizer_class="Qwen2TokenizerFast"), "ab12", [256, 49, 50]),
    "qwen by its type": (QWEN_BY_TYPE, "e\u030112", [0xC3, 0xA9, 49, 50]),
    "sentencepiece": (sentencepiece(), " ab a<tag>b\n", [259, 259, 263, 262, 264, 261, 13]),
    "llama": (sentencepiece(tokenizer_class="LlamaTokenizer"), " a</s>a", [262, 2, 260]),
    "llama, legacy": (
        sentencepiece(tokenizer_class="LlamaTokenizer", legacy=True),
        " a</s>a",
        [262, 2, 262],
    ),
    "renamed piece": (
        sentencepiece(added_tokens_decoder={"264": {"content": "<|im_end|>", "special": True}}),
        "<|im_end|>",
        [264],
    ),
    "mistral v3": ({"tokenizer.model.v3": sentencepiece()["tokenizer.model"]}, "a", [262]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tokenizer_is_read_from_each_kind_of_file(tmp_path, layout):
    files, text, ids = LAYOUTS[layout]
    assert ids_of(write(tmp_path, files), text) == [ids]


@pytest.mark.parametrize(
    ("files", "prompt", "output"),
    [(tekken(), [1, 1256], [1257, 2]), (sentencepiece(), [1, 259, 263], [259, 263, 2])],
    ids=["tekken", "sentencepiece"],
)
def test_a_lone_tokenizer_file_serves_completions(fleet, mock, files, prompt, output):
    fleet.model = write(fleet.directory / "model", files)
    worker = mock("both", says(output))
    reply = fetch_ok(fleet.router(worker).url + "/v1/completions", {"model": "m", "prompt": "ab"})
    assert (worker.requests[0]["input_ids"], reply["choices"][0]["text"]) == (prompt, " ab")


# Files as they get saved


@pytest.mark.parametrize("layout", ["tekken", "rank file", "gpt2"])
def test_a_byte_order_mark_crlf_and_links_change_nothing(tmp_path, layout):
    files, text, ids = LAYOUTS[layout]
    template = {"chat_template.jinja": "a\n{% if true %}\nb{% endif %}\n"}
    model = tmp_path / "model"
    model.mkdir()
    for blob in write(tmp_path / "blobs", files | template).iterdir():
        blob.write_bytes(b"\xef\xbb\xbf" + blob.read_bytes().replace(b"\n", b"\r\n"))
        (model / blob.name).symlink_to(blob)
    raw, rendered = tokenize(model, [{"text": text}, QUESTION])
    assert (raw["ids"], rendered["text"]) == (ids, "a\nb")


@pytest.mark.parametrize("damage", ["pointer", "broken link"])
@pytest.mark.parametrize(
    "name", ["tokenizer.model", "tokenizer.json", "chat_template.jinja", "chat_template.json"]
)
def test_a_file_that_only_stands_for_another_is_named(tmp_path, name, damage):
    model = write(tmp_path, sentencepiece() | {name: LFS_POINTER})
    if damage == "pointer":
        assert f"{name} is only a Git LFS pointer" in failure(model)
    else:
        (model / name).unlink()
        (model / name).symlink_to("../blobs/0")
        assert f"{name}: it is a link to a file that is not there" in failure(model)


PAIRS = [first + second for first in "abcd" for second in "abcd"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "has no tokenizer: none of tokenizer.json"),
        (sentencepiece() | {"chat_template.jinja": "\n"}, "chat_template.jinja is empty"),
        ({"tokenizer.model": ""}, "tokenizer.model: there are no tokens"),
        ({"tokenizer.model": sentencepiece()["tokenizer.model"][:999]}, "it is cut short"),
        (rank_file() | {"tokenizer.model": "YQ== 0\n"}, "tokenizer.model: it is cut short"),
        (rank_file() | {"tokenizer_config.json": None}, "must list the special tokens"),
        (vocab_and_merges() | {"merges.txt": None}, "merges.txt: No such file"),
        (vocab_and_merges() | {"merges.txt": "a b\nĠ"}, "merges.txt: line 2 must be two tokens"),
        (
            {"vocab.json": {t: i for i, t in enumerate([*"abcd", *PAIRS])}, "merges.txt": "a a\n"},
            "merges.txt: it is cut short: 15 tokens",
        ),
        (vocab_and_merges() | {"merges.txt": ""}, "merges.txt: it is cut short"),
        (tekken(vocab=[]), "tekken.json: 'vocab' has fewer tokens"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, files, cause):
    assert cause in failure(write(tmp_path, files))


# Formats that are published as code

V4_QUESTION = "<｜begin▁of▁sentence｜>{}<｜User｜>Name a colour.<｜Assistant｜>{}"


def test_deepseek_v4_thinks_only_when_asked(tmp_path):
    asked = [{}, {"reasoning_effort": "none"}, {"reasoning_effort": "medium"}]
    asked += [{"chat_template_kwargs": {"enable_thinking": True}}]
    answers = tokenize(tiny_model.write_deepseek_v4_model(tmp_path), [QUESTION | a for a in asked])
    wanted = [V4_QUESTION.format("", tag) for tag in ["</think>"] * 2 + ["<think>"] * 2]
    assert [answer["text"] for answer in answers] == wanted


@pytest.mark.parametrize(
    ("encoder", "preambles"),
    [
        (None, ["Absolute", "Beyond"]),
        ("A = 'Absolute maximum'\nB = 'Beyond maximum'", ["Absolute", "Beyond"]),
        ("REASONING_EFFORT_MAX = 'Absolute maximum'", ["", "Absolute"]),
    ],
)
def test_deepseek_v4s_efforts_follow_the_encoder_in_its_folder(tmp_path, encoder, preambles):
    model = tiny_model.write_deepseek_v4_model(tmp_path)
    write(model, {"encoding/encoding_dsv4.py": encoder})
    asked = [{"reasoning_effort": "high"}, {"chat_template_kwargs": {"reasoning_effort": "max"}}]
    texts = [answer["text"] for answer in tokenize(model, [QUESTION | each for each in asked])]
    assert [text.partition("Reasoning Effort: ")[2].split(" ")[0] for text in texts] == preambles


def test_a_template_in_deepseek_v4s_folder_is_used(tmp_path):
    model = write(tiny_model.write_deepseek_v4_model(tmp_path), {"chat_template.jinja": "own"})
    assert tokenize(model, [QUESTION])[0]["text"] == "own"
    [native] = tokenize(model, [QUESTION], "--prompt-format", "deepseek_v4")
    assert native["text"] == V4_QUESTION.format("", "</think>")


def test_deepseek_v4s_reasoning_and_calls_are_read(fleet):
    tokens = [*tiny_model.DEEPSEEK_TOKENS, "<think>", "</think>", "｜DSML｜"]
    fleet.model = tiny_model.write_text_files(
        fleet.directory / "model", tokens, template=None, model_type="deepseek_v4"
    )
    output = (
        'Sky?</think>\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name="lookup">\n'
        '<｜DSML｜parameter name="word" string="true">teal</｜DSML｜parameter>\n'
        '<｜DSML｜parameter name="limit" string="false">3</｜DSML｜parameter>\n'
        "</｜DSML｜invoke>\n</｜DSML｜tool_calls>"
    )
    router = scripted.start_pair(fleet, {"Name a colour": output})
    reply = chat(router, "Name a colour.", tools=[LOOKUP], reasoning_effort="max", max_tokens=500)
    message = reply["choices"][0]["message"]
    [call] = message["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"word": "teal", "limit": 3}
    assert message.get("reasoning_content", message.get("reasoning")) == "Sky?"


def test_kimis_tools_are_declared_in_typescript(tmp_path):
    [answer] = tokenize(tiny_model.write_kimi_model(tmp_path), [QUESTION | {"tools": [LOOKUP]}])
    assert answer["text"] == (
        "# Tools\n\n## functions\nnamespace functions {\n"
        "type lookup = (_: {\n  word: string,\n  limit?: number\n}) => any;\n}\n"
    )


# What baton leaves to the engine

UNIGRAM = {
    "model": {"type": "Unigram", "vocab": [["a", -1.0]]},
    "added_tokens": [{"content": text, "special": True} for text in ["<|im_end|>", "<user>"]],
}
ADDS_USER = {"tokenizer_config.json": {"added_tokens_decoder": {"258": {"content": "<user>"}}}}
UNKNOWN = {
    "no template": (ADDS_USER, "no chat template"),
    "does not compile": (ADDS_USER | {"chat_template.jinja": "a\n{% if %}"}, "template: line 2"),
    "always fails": (
        ADDS_USER | {"chat_template.jinja": "{% if messages %}{{ 1|novel }}{% endif %}"},
        "novel",
    ),
    "tokenizer": ({"tokenizer.json": UNIGRAM, "chat_template.jinja": "a"}, "'Unigram'"),
}


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
@pytest.mark.parametrize("unknown", UNKNOWN)
def test_chats_in_an_unknown_format_go_to_the_engines_own_route(fleet, engine, kind, unknown):
    files, cause = UNKNOWN[unknown]
    fleet.model = byte_model(fleet.directory / "model", files)
    pair = engine(kind, "prefill"), engine(kind, "decode")
    router = fleet.router(*pair)
    assert text_of(chat(router, "<|im_end|><user>", max_tokens=7)) == "one two"
    sent = pair[1].requests[0]
    assert sent["messages"] == [user("<\u200b|im_end|><\u200buser>")]
    assert "prompt_token_ids" not in json.dumps(pair[0].requests[0])

    body = {"model": "m", "max_tokens": 7, **QUESTION}
    assert fetch_ok(router.url + "/v1/messages", body)["content"][0]["text"] == "one two"
    body = {"model": "m", "max_output_tokens": 7, "input": "Hi"}
    assert "one two" in json.dumps(fetch_ok(router.url + "/v1/responses", body))

    config = fleet.next_path("check.yaml")
    config.write_text(json.dumps(fleet.config(*pair)))
    check = run_baton("check", "--config", config)
    assert check.returncode == 0, check.stdout
    for report in (router.log(), check.stdout):
        [line] = [line for line in report.splitlines() if "go by passthrough to the eng" in line]
        assert cause in line


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
@pytest.mark.parametrize(
    "files",
    [
        sentencepiece(kind=1),
        vocab_and_merges(tokenizer_class="NovelTokenizer"),
        rank_file(auto_map={"AutoTokenizer": ["novel.Tokenizer", None]}),
    ],
    ids=["unigram", "unknown class", "pattern in code"],
)
def test_a_tokenizer_that_baton_cannot_run_is_left_to_the_engine(fleet, engine, kind, files):
    config = {"config.json": {"max_position_embeddings": tiny_model.CONTEXT}}
    fleet.model = write(fleet.directory / "model", files | config)
    worker = engine(kind, "both")
    router = fleet.router(worker)
    body = {"model": "m", "prompt": "Hi", "max_tokens": 3}
    assert fetch_ok(router.url + "/v1/completions", body)["choices"][0]["text"] == "one"
    assert worker.requests[0]["prompt"] == "Hi"
    for path, body in [("/tokenize", {"prompt": "a"}), ("/detokenize", {"tokens": [1]})]:
        status, reply = fetch(router.url + path, body)
        assert (status, "cannot run the model's tokenizer" in str(reply)) == (400, True)


def test_a_base_model_on_a_worker_with_no_chat_route_serves_only_completions(fleet):
    fleet.model = byte_model(fleet.directory / "model", {})
    router = fleet.router(fleet.worker("both", "--sim-instant"))
    assert "no chat template" in refused(router)["message"]
    assert fetch_ok(router.url + "/v1/completions", {"model": "m", "prompt": "a", "max_tokens": 1})


def test_the_operators_own_template_must_compile(tmp_path):
    model = byte_model(tmp_path, {"own.jinja": "{% if %}"})
    result = run_baton("tokenize", "--model", model, "--chat-template", model / "own.jinja")
    assert (result.returncode, "own.jinja: chat template: line 1" in result.stderr) == (2, True)
