"""Records what the publishers' encoders make of seeded random requests.

    pip install openai-harmony vllm tinker-cookbook
    python tests/e2e/record_prompts.py fixtures/prompts.jsonl 30

DeepSeek V3.2 and V4 are checked on whole conversations, and Harmony and Kimi on tool schemas.
tinker-cookbook has a copy of Kimi K2.5's tool_declaration_ts.py.
"""

import contextlib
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


def load_function(package, file, name):
    """By its path, since importing the package needs all of its dependencies."""
    folder = Path(importlib.util.find_spec(package).origin).parent
    return runpy.run_path(folder / file)[name]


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


def random_v4_turn(rng):
    """With content in parts, and with results that have ids and come in any order."""
    message, *results = random_turn(rng)
    if message["role"] == "user" and rng.random() < 0.2:
        message["content"] = [{"type": "text", "text": text} for text in rng.sample(TEXTS[:-1], 2)]
    for call, name in zip(message.get("tool_calls", []), "ab", strict=False):
        call["id"] = name
    return [message] + [
        result | {"content": rng.choice(TEXTS), "tool_call_id": name}
        for result, name in zip(results, rng.sample("abc", 3), strict=False)
    ]


def deepseek_v4_case(rng, encode):
    messages = [message for _ in range(rng.randint(1, 6)) for message in random_v4_turn(rng)]
    arguments = {"thinking": rng.random() < 0.7} | some(rng, 0.2, drop_thinking=False)
    effort = some(rng, 0.25, reasoning_effort=rng.choice(["low", "high", "max"]))
    tools = some(rng, 0.2, tools=[random_tool(rng, 1), random_tool(rng, 1)])
    request = {"messages": messages, "chat_template_kwargs": arguments} | effort | tools

    # As in SGLang, a developer message is a system message.
    given = [m | {"role": m["role"].replace("developer", "system")} for m in messages]
    if tools and given[0]["role"] != "system":
        given.insert(0, {"role": "system"})
    given[0] |= tools
    if given[-1]["role"] == "assistant":
        is_continued = bool(given[-1]["content"]) and rng.random() < 0.5
        request |= {"add_generation_prompt": False, "continue_final_message": is_continued}
        given[-1]["wo_eos"] = is_continued
    text = encode(
        given,
        thinking_mode="thinking" if arguments["thinking"] else "chat",
        drop_thinking=arguments.get("drop_thinking", True),
        **effort,
    )
    return {"format": "deepseek_v4", "request": request, "text": text}


def random_kimi_schema(rng, depth):
    """Most have a TypeScript form, since one that has none decides for all tools."""

    def inner():
        return random_kimi_schema(rng, depth - 1) if rng.random() < 0.9 else rng.choice([True, {}])

    if rng.random() < 0.01:
        odd = [{"oneOf": []}, {"type": ["x"]}, {"type": "string", "enum": [1]}, {"$ref": "x"}]
        return rng.choice([*odd, {"type": "array", "items": [{}]}, False, {"description": "d"}])
    nested = ["object", "array", "anyOf"] * 2 * (depth > 0)
    kind = rng.choice(["string", "integer", "number", "null", "enum", "union", "ref", *nested])
    schema = some(rng, 0.4, description=rng.choice(TEXTS), default=rng.choice(VALUES))
    schema |= some(rng, 0.15, minLength=1, pattern="^a\\d", maximum=1e16, minimum=0, maxItems=3)
    if kind == "enum":
        typed = {"type": rng.choice(["string", ["null", "string"]]), "enum": ["a", 'b"', None]}
        return schema | rng.choice([typed, {"enum": rng.sample(VALUES, rng.randrange(4))}])
    if kind == "union":
        return schema | {"type": rng.sample(["integer", "object", "array", "null", "boolean"], 2)}
    if kind == "ref":
        return schema | {"$ref": rng.choice(["#", "#/$defs/Z", "#/$defs/Z", "#/$defs/a"])}
    if kind == "anyOf":
        return schema | {"anyOf": [inner() for _ in range(rng.randrange(3))]}
    schema["type"] = kind
    if kind == "array":
        schema |= some(rng, 0.8, items=inner())
    if kind == "object":
        schema |= some(rng, 0.8, properties={name: inner() for name in rng.sample("zYxé", 2)})
        schema |= some(rng, 0.6, required=rng.sample("zYxé", 2))
        schema |= some(rng, 0.3, additionalProperties=rng.choice([False, inner()]))
        schema |= some(rng, 0.1, **{"$defs": {rng.choice("aB"): inner()}})
    return schema


def kimi_case(rng, encode):
    """Its text is the declarations, or else the tools as JSON."""
    tools = []
    for name in rng.sample("fg", rng.randint(1, 2)):
        properties = {key: random_kimi_schema(rng, 2) for key in rng.sample("zYxé", 3)}
        parameters = {"type": "object", "properties": properties, "required": rng.sample("zYxé", 2)}
        parameters |= some(rng, 0.8, **{"$defs": {key: random_kimi_schema(rng, 1) for key in "aZ"}})
        details = some(rng, 0.9, description=rng.choice(TEXTS), parameters=parameters)
        tools.append({"type": "function", "function": {"name": name, **details}})
    # Kimi's tokenizer sorts the keys first, and carries on after any exception.
    text = json.dumps(tools, sort_keys=True, ensure_ascii=False)
    with contextlib.suppress(Exception):
        text = encode(json.loads(text))
    request = {"messages": [{"role": "user", "content": "Hi"}], "tools": tools}
    return {"format": "kimi", "request": request, "text": text}


def newer_cases(count):
    rng = random.Random(2)
    v4 = load_function("vllm", "tokenizers/deepseek_v4_encoding.py", "encode_messages")
    file = "renderers/kimi_k2_5_tool_declaration_ts.py"
    kimi = load_function("tinker_cookbook", file, "encode_tools_to_typescript_style")
    cases = [deepseek_v4_case(rng, v4) for _ in range(2 * count)]
    return cases + [kimi_case(rng, kimi) for _ in range(count)]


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
    encode = load_function("vllm", "tokenizers/deepseek_v32_encoding.py", "encode_messages")
    encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
    cases = [deepseek_case(rng, encode) for _ in range(2 * count)]
    cases += [harmony_case(rng, encoding) for _ in range(count)]
    cases += newer_cases(count)
    lines = [json.dumps(case, ensure_ascii=False) + "\n" for case in cases]
    (Path(__file__).parent / sys.argv[1]).write_text("".join(lines))
