"""Prints what SGLang's kvcr backend would ask a peer for, given a request's body on stdin."""

import json
import sys
from array import array

from sglang.srt.managers.kv_hints import decode_kv_hints_envelope
from sglang.srt.mem_cache.radix_cache import RadixKey
from sglang.srt.mem_cache.storage.kvcr.hints import parse_router_hint, peer_hint
from sglang.srt.mem_cache.storage_key_binding import storage_key_to_event_hashes
from sglang.srt.mem_cache.utils import get_storage_hash_str

PAGE = 16


def read(body):
    tokens = body["input_ids"][: len(body["input_ids"]) // PAGE * PAGE]
    key = RadixKey(array("q", tokens), cache_salt=body.get("cache_salt"))
    pages = get_storage_hash_str(key, page_size=PAGE)
    binding = None
    if key.cache_salt is not None:
        # A salted page's key in storage differs from its hash in events.
        binding = storage_key_to_event_hashes(key, PAGE, None, None, namespace_seed=None)
    actions = parse_router_hint(decode_kv_hints_envelope(body["kv_hints"]), 0)
    (action,) = peer_hint(actions, pages, binding).actions
    return action.payload


print(json.dumps(read(json.load(sys.stdin))))
