"""Runs in vLLM's environment. Reads a structural tag as xgrammar does, on a vocabulary of bytes.

In, a line each: {"tag", "texts", "start", "walks"}. Out: which texts it accepts, and random
outputs that it allows after `start`.
"""

import json
import random
import sys

import xgrammar

END = 256
VOCABULARY = [bytes([byte]) for byte in range(256)] + [b"<end>"]
compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(VOCABULARY, stop_token_ids=[END]))


def accepts(grammar, text):
    matcher = xgrammar.GrammarMatcher(grammar)
    return all(matcher.accept_token(token) for token in [*text.encode(), END])


def walk(grammar, start, generator):
    matcher, output = xgrammar.GrammarMatcher(grammar), bytearray(start.encode())
    assert matcher.accept_string(start)
    while True:
        token = next(
            t for t in generator.sample(range(END + 1), END + 1) if matcher.accept_token(t)
        )
        if token == END:
            return output.decode()
        output.append(token)


for line in sys.stdin:
    task = json.loads(line)
    grammar = compiler.compile_structural_tag(task["tag"])
    walks = [walk(grammar, task["start"], random.Random(seed)) for seed in range(task["walks"])]
    accepted = [accepts(grammar, text) for text in task["texts"]]
    print(json.dumps({"accepted": accepted, "walks": walks}), flush=True)
