"""vLLM with an embedding or a ranking model. The real one is in tests/real_engines."""

import base64
import struct
import zlib

from mock_engine import RefusalError
from mock_vllm import MockVllm, error


def vector_of(given):
    """Of a text, or of its bytes as ids."""
    data = given.encode() if isinstance(given, str) else bytes(given)
    return [float(len(data)), float(zlib.crc32(data) % 4096), 0.5, -0.25]


def score_of(document):
    return zlib.crc32(document.encode()) / 2**32


class MockPoolingVllm(MockVllm):
    # `spoil` may change a reply, or raise a refusal in its place.
    spoil = staticmethod(lambda reply: reply)

    def post(self, exchange):
        body = exchange.body
        if exchange.path not in ("/v1/embeddings", "/v1/rerank"):
            raise RefusalError(404, {"detail": "Not Found"})
        self.check(exchange)
        exchange.pass_gate(self.first_gate)
        inputs = body.get("input") or body["documents"]
        sizes = [len(body.get("query", "")) + int(vector_of(each)[0]) for each in inputs]
        if max(sizes) > self.context and "truncate_prompt_tokens" not in body:
            raise RefusalError(400, error(400, "This model's maximum context length is less"))
        reply = self.embed(body) if "input" in body else self.rank(body)
        exchange.reply(200, self.spoil(reply | {"usage": {"prompt_tokens": sum(sizes)}}))

    def embed(self, body):
        def encode(vector):
            packed = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            return packed if body["encoding_format"] == "base64" else vector

        vectors = [encode(vector_of(each)[: body.get("dimensions")]) for each in body["input"]]
        return {"data": [{"index": i, "embedding": each} for i, each in enumerate(vectors)]}

    def rank(self, body):
        scores = enumerate(map(score_of, body["documents"]))
        results = [{"index": index, "relevance_score": score} for index, score in scores]
        return {"results": sorted(results, key=lambda result: -result["relevance_score"])}
