"""The models, tenants and daemon that every part of this benchmark uses."""

import gzip
import json
import random
import shutil
from pathlib import Path
from typing import Any

from bench.measure import WORDS
from harness.fleet import IS_SANITIZED, Backend, Fleet, Router

MEMORY_CAP = 3 << 30
DESCRIPTORS = 20_000
NATIVE_FORMATS = {"gpt-oss": "gpt_oss", "deepseek-v3": "deepseek_v32"}
CHAT = "/v1/chat/completions"


def write_model(data: Path, folder: Path, family: str, template: str | None, context: int) -> Path:
    """A published tokenizer with a published template. With none, its format is a native one."""
    source = data / "tokenizers" / family
    folder.mkdir()
    tokenizer = gzip.decompress((source / "tokenizer.json.gz").read_bytes())
    (folder / "tokenizer.json").write_bytes(tokenizer)
    shutil.copyfile(source / "tokenizer_config.json", folder / "tokenizer_config.json")
    added = [token["id"] for token in json.loads(tokenizer)["added_tokens"]]
    config: dict[str, Any] = {"max_position_embeddings": context, "eos_token_id": added[0]}
    if template:
        shutil.copyfile(data / "templates" / f"{template}.jinja", folder / "chat_template.jinja")
    else:
        config["model_type"] = NATIVE_FORMATS[family]
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def key_of(tenant: str) -> str:
    return f"secret-of-{tenant}"


def tenants(fleet: Fleet, **weights: float) -> list[dict[str, Any]]:
    entries = []
    for name, weight in weights.items():
        path = fleet.directory / f"{name}.key"
        path.write_text(key_of(name))
        entry: dict[str, Any] = {"name": name, "key_file": str(path)}
        entries.append(entry if weight == 1 else entry | {"weight": weight})
    return entries


def capped_router(fleet: Fleet, *workers: Backend, **settings: Any) -> Router:
    caps = [f"--nofile={DESCRIPTORS}", *([] if IS_SANITIZED else [f"--data={MEMORY_CAP}"])]
    return fleet.router(*workers, launcher=["prlimit", *caps], **settings)


def user(text: str) -> dict[str, Any]:
    return {"role": "user", "content": text}


def chat(messages: list[dict[str, Any]], **fields: Any) -> dict[str, Any]:
    return {"model": "m", "messages": messages, "max_tokens": 1} | fields


def prose(generator: random.Random, words: int) -> str:
    return " ".join(generator.choices(WORDS, k=words))
