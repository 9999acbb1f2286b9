"""One conversation in each client protocol, and each protocol's reply in one shape.

A conversation is a list of chat messages. A reply is (reasoning, content, [(name, arguments)]).
"""

import json

from client import sdk
from scripted import anthropic_sdk

LOOKUP = {
    "name": "lookup",
    "description": "Looks a word up.",
    "parameters": {
        "type": "object",
        "required": ["word"],
        "properties": {
            "word": {"type": "string", "description": "The word."},
            "limit": {"type": "integer", "description": "How many."},
        },
    },
}
TOOLS = [{"type": "function", "function": LOOKUP}]


def call(call_id, name="lookup", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def calling(*calls, content="", **fields):
    return {"role": "assistant", "content": content, "tool_calls": list(calls), **fields}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def says(role, content, **fields):
    return {"role": role, "content": content, **fields}


def as_items(messages):
    items = []
    for message in messages:
        if thought := message.get("reasoning"):
            content = [{"type": "reasoning_text", "text": thought}]
            items.append({"type": "reasoning", "summary": [], "content": content})
        if message["role"] == "tool":
            output = {"call_id": message["tool_call_id"], "output": message["content"]}
            items.append({"type": "function_call_output", **output})
        elif message["content"]:
            items.append(says(message["role"], message["content"]))
        for each in message.get("tool_calls", []):
            items.append({"type": "function_call", "call_id": each["id"], **each["function"]})
    return items


def as_blocks(message):
    if message["role"] == "tool":
        block = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
        return says("user", [{"type": "tool_result", **block}])
    blocks = []
    if thought := message.get("reasoning"):
        blocks.append({"type": "thinking", "thinking": thought, "signature": ""})
    if message["content"]:
        blocks.append({"type": "text", "text": message["content"]})
    for each in message.get("tool_calls", []):
        name, arguments = each["function"]["name"], json.loads(each["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": each["id"], "name": name, "input": arguments})
    return says(message["role"], blocks)


def ask_chat(router, messages, stream):
    completions = sdk(router.url).chat.completions
    body = {"model": "m", "messages": messages, "tools": TOOLS, "reasoning_effort": "high"}
    if stream:
        with completions.stream(**body) as events:
            message = events.until_done().current_completion_snapshot.choices[0].message
    else:
        message = completions.create(**body).choices[0].message
    calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]
    return getattr(message, "reasoning", ""), message.content or "", calls


def ask_responses(router, messages, stream):
    responses = sdk(router.url).responses
    body = {"model": "m", "input": as_items(messages), "reasoning": {"effort": "high"}}
    body["tools"] = [{"type": "function", **LOOKUP}]
    reply = list(responses.create(**body, stream=True))[-1].response if stream else None
    reply = reply or responses.create(**body)
    thought = "".join(item.content[0].text for item in reply.output if item.type == "reasoning")
    calls = [item for item in reply.output if item.type == "function_call"]
    return thought, reply.output_text, [(c.name, json.loads(c.arguments)) for c in calls]


def ask_messages(router, messages, stream):
    client = anthropic_sdk(router.url).messages
    tool = {"name": "lookup", "description": LOOKUP["description"]}
    body = {"model": "m", "messages": [as_blocks(each) for each in messages], "max_tokens": 2000}
    body["tools"] = [tool | {"input_schema": LOOKUP["parameters"]}]
    body["extra_body"] = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
    if stream:
        with client.stream(**body) as events:
            blocks = events.get_final_message().content
    else:
        blocks = client.create(**body).content
    thought = "".join(block.thinking for block in blocks if block.type == "thinking")
    text = "".join(block.text for block in blocks if block.type == "text")
    return thought, text, [(b.name, b.input) for b in blocks if b.type == "tool_use"]


ASKERS = [ask_chat, ask_responses, ask_messages]
