"""vLLM with a vision model. tests/real_engines/test_images.py holds us to the real one."""

import base64
import struct
import zlib

from images import IMAGE_PAD
from mock_engine import RefusalError
from mock_vllm import MockVllm, error


def image_tokens(width, height):
    return (width // 28) * (height // 28)


class MockVisionVllm(MockVllm):
    """In its prompts, each of an image's positions is the image's uuid and a number."""

    def expand(self, body, ids):
        parts, expanded = iter(body.get("content_parts", [])), []
        for token in ids:
            part = next(parts, None) if token == IMAGE_PAD else None
            if not part:
                expanded.append(token)
                continue
            png = base64.b64decode(part["url"].split(",")[1])
            if zlib.crc32(png[12:29]).to_bytes(4) != png[29:33]:
                raise RefusalError(400, error(400, "Failed to load image: cannot identify it"))
            count = image_tokens(*struct.unpack(">II", png[16:24]))
            expanded += [(part["uuid"], number) for number in range(count)]
        return expanded

    def describe_prompt(self, body, ids):
        if not body.get("return_token_ids"):
            return {}
        spans = []
        for offset, unit in enumerate(ids):
            if isinstance(unit, tuple) and unit[1] == 0:
                spans.append({"offset": offset})
            if isinstance(unit, tuple):
                spans[-1]["length"] = unit[1] + 1
        return {"prompt_token_ids": self.plain_ids(ids), "mm_placeholders": {"image": spans}}

    def plain_ids(self, ids):
        return [IMAGE_PAD if isinstance(unit, tuple) else unit for unit in ids]

    def image_keys(self, block):
        units = [(at, unit) for at, unit in enumerate(block) if isinstance(unit, tuple)]
        return sorted({(f"uuid:{uuid}", at - number) for at, (uuid, number) in units})
