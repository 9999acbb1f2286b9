"""Prints the event payloads of SGLang's own radix cache under EAGLE, by page size.

A server cannot speculate without a GPU. The cache is given the tokens 1 to 40, and then 1 to 70.
"""

import json
from array import array
from unittest.mock import Mock

import msgspec
import torch
from sglang.srt.disaggregation.kv_events import KVEventBatch
from sglang.srt.mem_cache.base_prefix_cache import InsertParams
from sglang.srt.mem_cache.cache_init_params import CacheInitParams
from sglang.srt.mem_cache.radix_cache import RadixCache, RadixKey


def payloads(page_size):
    settings = CacheInitParams(
        disable=False,
        req_to_token_pool=None,
        token_to_kv_pool_allocator=Mock(device="cpu"),
        page_size=page_size,
        enable_kv_cache_events=True,
        is_eagle=True,
    )
    cache = RadixCache(settings)
    for length in (40, 70):
        key = RadixKey(array("q", range(1, length + 1)))
        cache.insert(InsertParams(key=key, value=torch.arange(length)))
        yield msgspec.msgpack.encode(KVEventBatch(ts=0.0, events=cache.take_events())).hex()


print(json.dumps({size: list(payloads(size)) for size in (1, 16)}))
