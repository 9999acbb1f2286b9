"""Model folders small enough to write for each test run, the same every time."""

import json
import math
import random
import struct

SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>"]
IM_START, IM_END = 256, 257
VOCAB_SIZE = 258
CONTEXT = 4096

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def byte_spellings():
    """How a byte-level vocabulary writes each byte."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    return [chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in range(256)]


def write_text_files(folder, special_tokens=SPECIAL_TOKENS, template=CHAT_TEMPLATE, **config):
    """A ChatML model in which a token is a byte, and its id the byte's value."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    files = {
        "tokenizer.json": {
            "added_tokens": [
                {"id": 256 + i, "content": text, "special": True, **flags}
                for i, text in enumerate(special_tokens)
            ],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {
                "type": "BPE",
                "vocab": {text: byte for byte, text in enumerate(byte_spellings())},
                "merges": [],
            },
        },
        "tokenizer_config.json": {"chat_template": template, "eos_token": "<|im_end|>"},
        "config.json": {
            "vocab_size": 256 + len(special_tokens),
            "max_position_embeddings": CONTEXT,
            "eos_token_id": IM_END,
            **config,
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


HARMONY_TOKENS = ["<|start|>", "<|return|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>"]
DEEPSEEK_TOKENS = [
    "<｜begin▁of▁sentence｜>",
    "<｜end▁of▁sentence｜>",
    "<｜User｜>",
    "<｜Assistant｜>",
]


def write_harmony_model(folder):
    return write_text_files(folder, HARMONY_TOKENS, model_type="gpt_oss")


def write_deepseek_model(folder):
    return write_text_files(folder, DEEPSEEK_TOKENS, model_type="deepseek_v32")


def write_deepseek_v4_model(folder):
    tokens = [*DEEPSEEK_TOKENS, "<think>", "</think>", "｜DSML｜"]
    return write_text_files(folder, tokens, template=None, model_type="deepseek_v4")


def write_kimi_model(folder):
    """Its prompt is only the tools."""
    return write_text_files(folder, template="{{ tools_ts_str or tools|tojson }}")


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}

# Between them they have every weight type, tensor and config layout that is converted.
VARIANTS = {
    "llama": ("F32", {"model_type": "llama", "attention_bias": True, "rope_theta": 5000.0}),
    "llama3": ("BF16", {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE}),
    "qwen2": ("F16", {"model_type": "qwen2", "tie_word_embeddings": True, "rope_theta": 1e6}),
    "qwen3": (
        "BF16",
        {
            "model_type": "qwen3",
            "head_dim": 32,
            "rope_parameters": {"rope_type": "default", "rope_theta": 2000.0},
        },
    ),
}


def tensor_shapes(config):
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", hidden // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    layer = {
        "input_layernorm.weight": [hidden],
        "self_attn.q_proj.weight": [queries, hidden],
        "self_attn.k_proj.weight": [keys, hidden],
        "self_attn.v_proj.weight": [keys, hidden],
        "self_attn.o_proj.weight": [hidden, queries],
        "post_attention_layernorm.weight": [hidden],
        "mlp.gate_proj.weight": [inner, hidden],
        "mlp.up_proj.weight": [inner, hidden],
        "mlp.down_proj.weight": [hidden, inner],
    }
    if config["model_type"] == "qwen2" or config.get("attention_bias"):
        sizes = {"q": queries, "k": keys, "v": keys}
        layer |= {f"self_attn.{name}_proj.bias": [size] for name, size in sizes.items()}
    if config.get("attention_bias"):
        layer["self_attn.o_proj.bias"] = [hidden]
    if config["model_type"] == "qwen3":
        layer |= {"self_attn.q_norm.weight": [head], "self_attn.k_norm.weight": [head]}

    shapes = {"model.embed_tokens.weight": [VOCAB_SIZE, hidden], "model.norm.weight": [hidden]}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = [VOCAB_SIZE, hidden]
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return shapes


def random_tensor(name, shape, dtype):
    generator = random.Random(name)
    center = 1 if "norm" in name else 0
    # With larger biases the model would say one token over and over.
    spread = 0.2 if "bias" in name else 0.6
    values = [center + (generator.random() - 0.5) * spread for _ in range(math.prod(shape))]
    if dtype == "BF16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{len(values)}{'f' if dtype == 'F32' else 'e'}", *values)


def write_safetensors(path, shapes, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, shape in shapes.items():
        tensor = random_tensor(name, shape, dtype)
        offsets = [len(data), len(data) + len(tensor)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += tensor
    encoded = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(encoded)) + encoded + data)


def write_with_weights(folder, variant):
    """The same model with two layers of random weights. Qwen3's are in two shards."""
    dtype, differences = VARIANTS[variant]
    config_path = write_text_files(folder) / "config.json"
    config = json.loads(config_path.read_text()) | {
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": False,
        **differences,
    }
    config_path.write_text(json.dumps(config))

    shapes = tensor_shapes(config)
    if variant != "qwen3":
        write_safetensors(folder / "model.safetensors", shapes, dtype)
        return folder
    weight_map = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(shapes)}
    for shard in set(weight_map.values()):
        own = {name: shape for name, shape in shapes.items() if weight_map[name] == shard}
        write_safetensors(folder / shard, own, dtype)
    index = {"metadata": {}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder
