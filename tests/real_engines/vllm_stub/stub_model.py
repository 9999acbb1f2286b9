"""Logits that depend on nothing but the tokens so far."""

import re
import zlib

import numpy as np
from vllm.tokenizers import cached_tokenizer_from_config

# The noise in a logit is below this, so a token never beats one of a higher tier.
TIER = 10.0


class StubModel:
    def __init__(self, model_config):
        tokenizer = cached_tokenizer_from_config(model_config)
        size = model_config.get_vocab_size()
        texts = [tokenizer.decode([token], skip_special_tokens=True) for token in range(size)]

        def tier(pattern):
            return TIER * np.array([bool(re.fullmatch(pattern, text)) for text in texts])

        # Left alone, it writes lower-case words and never ends.
        self._free = tier("[ a-z]+")
        # Under a grammar it avoids white space, closes what it can, and ends when it may.
        self._constrained = tier("[!-~]+") + tier(r'["\]}]')
        self._constrained[tokenizer.eos_token_id] = 3 * TIER

    def logprobs(self, tokens, params, grammar_bitmask):
        """For the token after `tokens`. Temperature, seed and penalties have no effect."""
        size = len(self._free)
        logits = np.random.default_rng(zlib.crc32(tokens.tobytes())).uniform(0, TIER, size)
        if grammar_bitmask is None:
            logits += self._free
        else:
            allowed = np.unpackbits(grammar_bitmask.view(np.uint8), count=size, bitorder="little")
            logits += np.where(allowed, self._constrained, -np.inf)
        for token, bias in (params.logit_bias or {}).items():
            logits[token] += bias
        return (logits - np.logaddexp.reduce(logits)).astype(np.float32)
