"""Records what the publishers' encoders make of seeded random requests.

    pip install openai-harmony vllm
    python tests/e2e/record_prompts.py fixtures/prompts.jsonl 30

DeepSeek V3.2 is checked on whole conversations, and Harmony on tool schemas.
"""

import importlib.util
import json
import random
import runpy
import sys
from pathlib import Path

import openai_harmony as harmony

TEXTS = ["Hi", " two\nlines ", "naïve 北京 🙂", 'a "quoted" {brace} \\', "null", "x\r\n\ny\n", ""]
VALUES = [*TEXTS, 7, -0.5, 1.0, 1e-5, 1e-7, 1e16, 1.5e300, True, None, [1, "\t"], {"k": {}}]


def some(rng, chance, **fields):
    return {key: value for key, value in fields.items() if rng.random() < chance}


def random_schema(rng, depth):
    types = ["string", "integer", "number", "boolean", "null", ["integer", "null"], [], None]
    kind = rng.choice(types + ["object", "object", "array", "oneOf", "oneOf"] * (depth > 0))
    schema = {"type": kind} if kind not in (None, "oneOf") else {}
    schema |= some(rng, 0.4, description=rng.choice(TEXTS[:2]), default=rng.choice(VALUES))
    schema |= some(rng, 0.3, enum=rng.sample(VALUES, rng.randrange(3)))
    schema |= some(rng, 0.15, title="T", nullable=True, examples=rng.sample(VALUES, 2))
    if kind == "oneOf":
        schema["oneOf"] = [random_schema(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == "array":
        schema |= some(rng, 0.8, items=random_schema(rng, depth - 1))
    return schema | random_object(rng, depth) if kind == "object" else schema


def random_object(rng, depth):
    properties = {name: random_schema(rng, depth - 1) for name in rng.sample("zyxé", 2)}
    return {"type": "object", "properties": properties, "required": rng.sample("zyxé", 2)}


def random_tool(rng, depth):
    details = some(rng, 0.9, description=rng.choice(TEXTS), parameters=random_object(rng, depth))
    return {"type": "function", "function": {"name": "f", **details}}


def random_turn(rng):
    role = rng.choice(["user"] * 4 + ["assistant"] * 3 + ["system", "developer"])
    message = {"role": role, "content": rng.choice(TEXTS)}
    if role != "assistant":
        return [message]
    calls = [
        {"function": {"name": "f", "arguments": json.dumps(some(rng, 0.7, z=value, a=TEXTS[2]))}}
        for value in rng.sample(VALUES, rng.randrange(3))
    ]
    message |= {"tool_calls": calls} | some(rng, 0.8, reasoning="Hmm.")
    results = max(0, len(calls) + rng.choice([0] * 8 + [-1, 1]))
    return [message] + [{"role": "tool", "content": rng.choice(TEXTS)}] * results


def load_deepseek_encoder():
    """By its path, since importing vLLM needs all of its dependencies."""
    package = Path(importlib.util.find_spec("vllm").origin).parent
    return runpy.run_path(package / "tokenizers/deepseek_v32_encoding.py")["encode_messages"]


def deepseek_case(rng, encode):
    messages = [message for _ in range(rng.randint(1, 5)) for message in random_turn(rng)]
    thinking = rng.random() < 0.6
    ending = rng.choice([{}] * 3 + [{"add_generation_prompt": False}])
    if messages[-1]["role"] == "assistant" and rng.random() < 0.5:
        ending = {"continue_final_message": True}
    tools = some(rng, 0.15, tools=[random_tool(rng, 1), random_tool(rng, 1)])
    request = {"messages": messages, "chat_template_kwargs": {"thinking": thinking}}
    try:
        # The arguments are those of vLLM's own wrapper around the encoder.
        text = encode(
            [{"role": "system", **tools}] * len(tools) + messages,
            thinking_mode="thinking" if thinking else "chat",
            drop_thinking=messages[-1]["role"] == "user",
            **ending,
        )
    except (ValueError, IndexError):
        text = None
    return {"format": "deepseek_v32", "request": request | tools | ending, "text": text}


def harmony_case(rng, encoding):
    tool = random_tool(rng, 3)
    function = tool["function"]
    described = harmony.ToolDescription.new(
        "f", function.get("description", ""), function.get("parameters")
    )
    contents = {
        harmony.Role.SYSTEM: harmony.SystemContent.new().with_conversation_start_date("2026-12-25"),
        harmony.Role.DEVELOPER: harmony.DeveloperContent.new().with_function_tools([described]),
        harmony.Role.USER: "Hi",
    }
    conversation = harmony.Conversation.from_messages(
        [harmony.Message.from_role_and_content(*pair) for pair in contents.items()]
    )
    ids = encoding.render_conversation_for_completion(conversation, harmony.Role.ASSISTANT)
    request = {"messages": [{"role": "user", "content": "Hi"}], "tools": [tool]}
    return {"format": "harmony", "request": request, "text": encoding.decode(ids)}


if __name__ == "__main__":
    rng, count = random.Random(1), int(sys.argv[2])
    encode = load_deepseek_encoder()
    encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
    cases = [deepseek_case(rng, encode) for _ in range(2 * count)]
    cases += [harmony_case(rng, encoding) for _ in range(count)]
    lines = [json.dumps(case, ensure_ascii=False) + "\n" for case in cases]
    (Path(__file__).parent / sys.argv[1]).write_text("".join(lines))
