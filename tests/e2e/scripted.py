"""A model that thinks and calls tools as Qwen3 does, and what its sim workers say."""

import json

import anthropic

import tiny_model

CONTEXT = 65536

TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\n' + tools | tojson + '<|im_end|>\n' }}{% endif %}
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' }}
  {%- if message.reasoning_content %}
    {{- '<think>\n' + message.reasoning_content + '\n</think>\n\n' }}
  {%- endif %}
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] %}
    {{- '\n<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson + '}\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}
  {%- elif opens_thinking %}{{ '<think>\n' }}
  {%- endif %}
{%- endif %}"""

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Today's.", "parameters": CITY}
TOOLS = [{"type": "function", "function": WEATHER}]
CITIES = ["Oslo", "서울", "Lima"]
FILE = 'a line with "quotes", a \\ and a </tool_call>\n' * 500


def call(name, **arguments):
    body = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"\n<tool_call>\n{body}\n</tool_call>"


def spread_out(call_text):
    """As a model writes it that indents its JSON."""
    return call_text.replace('"arguments": {', '"arguments": {\n  ').replace("}}", "\n}}")


def thought(text):
    return f"<think>\n{text}\n</think>\n\n"


# The cue that comes last in a prompt decides the reply.
SCRIPT = {
    "Greet": "Hello 🙂🙂",
    "Ponder": thought("Let me see.") + "It is 4.",
    "Go on": "Let me see.\n</think>\n\nIt is 4.",
    "Say nothing": "",
    "One city": call("weather", city="Oslo").lstrip(),
    "Three cities": thought("Three.") + "On it." + "".join(call("weather", city=c) for c in CITIES),
    "Write it": call("write", text=FILE),
    "Patch it": call("apply_patch", input='*** Begin "Patch"\n'),
    "Raw patch": spread_out(call("apply_patch", input="a\nb")).replace("\\n", "\n"),
    "Look it up": spread_out(call("tool_search", query="sky")),
    "Open it": call("browser__open", url="a"),
    "degrees": "It is mild.",
}


def write_model(folder, template=TEMPLATE):
    return tiny_model.write_text_files(folder, template=template, max_position_embeddings=CONTEXT)


def start_pair(fleet, script=SCRIPT, **settings):
    """A router in front of a prefill and a decode worker that follow `script`."""
    path = fleet.next_path("script.json")
    path.write_text(json.dumps(script))
    flags = ["--sim-instant", "--sim-script", path, "--incremental-streaming-output"]
    return fleet.router(*[fleet.worker(role, *flags) for role in ["prefill", "decode"]], **settings)


def anthropic_sdk(url):
    return anthropic.Anthropic(base_url=url, api_key="none", max_retries=0, timeout=120)
