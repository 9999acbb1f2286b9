"""Pictures for requests, and a model whose template has a place for them."""

import base64
import random
import struct
import zlib

import tiny_model

IMAGE_PAD = 259
TOKENS = [*tiny_model.SPECIAL_TOKENS, "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
TEMPLATE = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' }}"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}"
    "{% endif %}{{ '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def write_vision_model(folder, template=TEMPLATE):
    config = {"model_type": "qwen2_5_vl", "image_token_id": IMAGE_PAD}
    return tiny_model.write_text_files(folder, TOKENS, template, **config)


def png(seed, width=112, height=84, claimed=None):
    """Grey noise. `claimed` is a size that only its header has."""

    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(width) for _ in range(height))
    header = struct.pack(">IIBBBBB", *(claimed or (width, height)), 8, 0, 0, 0, 0)
    chunks = [chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def with_wrong_checksum(content):
    """A PNG that only a decoder finds broken."""
    return content[:29] + bytes(4) + content[33:]


def data_url(content, kind="png"):
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def image_part(content, kind="png"):
    return {"type": "image_url", "image_url": {"url": data_url(content, kind)}}


def showing(*parts):
    """A user's message of texts and files."""
    content = [
        {"type": "text", "text": part} if isinstance(part, str) else image_part(part)
        for part in parts
    ]
    return {"role": "user", "content": content}
