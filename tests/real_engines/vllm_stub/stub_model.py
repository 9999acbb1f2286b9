"""A model with no weights, whose logits depend on nothing but the tokens so far.

Its KV cache holds each token's id in that token's slot, and it reads its context from there. So a
wrong cache hit, or a transfer that did not happen, changes the output.
"""

import re
import zlib

import numpy as np
import torch
from transformers import AutoTokenizer
from vllm.v1.kv_cache_interface import AttentionSpec

LAYER = "model.layers.0.self_attn.attn"

# The noise in a logit is below this, so a token never beats one of a higher tier.
TIER = 10.0


class StubModel:
    def __init__(self, vllm_config):
        self.config = vllm_config
        model_config = vllm_config.model_config
        # With --tokens-only, vLLM loads none.
        tokenizer = AutoTokenizer.from_pretrained(model_config.tokenizer)
        size = model_config.get_vocab_size()
        texts = [tokenizer.decode([token], skip_special_tokens=True) for token in range(size)]

        def tier(pattern):
            return TIER * np.array([bool(re.fullmatch(pattern, text)) for text in texts])

        # Left alone, it writes lower-case words and never ends.
        self._free = tier("[ a-z]+")
        # Under a grammar it avoids white space, closes what it can, and ends when it may.
        self._constrained = tier("[!-~]+") + tier(r'["\]}]')
        self._constrained[tokenizer.eos_token_id] = 3 * TIER

    def cache_specs(self):
        spec = AttentionSpec(
            block_size=self.config.cache_config.block_size,
            num_kv_heads=self.config.model_config.get_total_num_kv_heads(),
            head_size=self.config.model_config.get_head_size(),
            dtype=torch.float32,
        )
        return {LAYER: spec}

    def bind(self, caches):
        self._slots = caches[LAYER].numpy()[:, 0, :, 0]

    def forward(self, tokens, pages, offsets):
        """Caches `tokens`, which are the last of the context that the other two locate."""
        self._slots[pages[-len(tokens) :], offsets[-len(tokens) :]] = tokens
        return self._slots[pages, offsets]

    def logprobs(self, context, params, grammar_bitmask):
        """From what `forward` returned. Temperature, seed and penalties have no effect."""
        size = len(self._free)
        logits = np.random.default_rng(zlib.crc32(context.tobytes())).uniform(0, TIER, size)
        if grammar_bitmask is None:
            logits += self._free
        else:
            allowed = np.unpackbits(grammar_bitmask.view(np.uint8), count=size, bitorder="little")
            logits += np.where(allowed, self._constrained, -np.inf)
        for token, bias in (params.logit_bias or {}).items():
            logits[token] += bias
        return (logits - np.logaddexp.reduce(logits)).astype(np.float32)
