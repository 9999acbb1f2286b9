"""Times chat templates on a conversation of 200 messages, beside Jinja2.

    ./dev bench templates TEMPLATE.jinja...

Both sides have parsed the template and hold the conversation as their own values beforehand.
"""

import argparse
import json
import random
import statistics
import subprocess
import time
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from bench.measure import WORDS
from harness.fleet import BUILD

ROUNDS = 5
REPEATS = 50


def raise_exception(message: str) -> NoReturn:
    raise ValueError(message)


def compile_as_transformers_does(source: str) -> Any:
    environment = import_module("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False, **options}
    )
    environment.globals.update(raise_exception=raise_exception, strftime_now=time.strftime)
    return environment.from_string(source)


def make_context() -> dict[str, Any]:
    generator = random.Random(1)
    roles = ["system", *["user", "assistant"] * 99, "user"]
    return {
        "messages": [
            {"role": r, "content": " ".join(generator.choices(WORDS, k=80))} for r in roles
        ],
        "tools": None,
        "documents": None,
        "add_generation_prompt": True,
        "bos_token": "<s>",
        "eos_token": "</s>",
    }


def compare(source: str, context: dict[str, Any]) -> tuple[float, float]:
    """The median seconds of baton and of Jinja2, which take turns."""
    template = compile_as_transformers_does(source)
    text = template.render(context)
    request = json.dumps({"template": source, "context": context, "repeats": REPEATS})
    ours, theirs = [], []
    for _ in range(ROUNDS):
        reply = json.loads(
            subprocess.check_output([BUILD / "render_driver"], input=request.encode())
        )
        if reply["text"] != text:
            raise SystemExit("baton and Jinja2 rendered different text")
        ours.append(reply["seconds"])
        start = time.process_time()
        for _ in range(REPEATS):
            template.render(context)
        theirs.append((time.process_time() - start) / REPEATS)
    return statistics.median(ours), statistics.median(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench templates")
    parser.add_argument("templates", nargs="+", type=Path)
    context = make_context()
    jinja_error = import_module("jinja2").TemplateError
    ratios = []
    print("| Template | baton, us | Jinja2, us | Ratio |\n|---|---|---|---|")
    for path in parser.parse_args().templates:
        try:
            ours, theirs = compare(path.read_text("utf-8"), context)
        except (jinja_error, TypeError, ValueError) as error:
            print(f"| {path.stem} | | | fails in Jinja2: {str(error)[:60]} |")
            continue
        ratios.append(theirs / ours)
        print(f"| {path.stem} | {ours * 1e6:.0f} | {theirs * 1e6:.0f} | {ratios[-1]:.1f} |")
    print(f"\nThe median of {len(ratios)} ratios is {statistics.median(ratios):.1f}.")


if __name__ == "__main__":
    main()
