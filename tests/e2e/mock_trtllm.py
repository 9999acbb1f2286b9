"""trtllm-serve, as its source reads. It has never been held against the real one."""

import hashlib
import hmac
import itertools
import json

from mock_engine import MockEngine, RefusalError, render, text_choice, usage
from tiny_model import IM_END

COMMON_FIELDS = """model max_tokens min_tokens temperature top_p top_k min_p repetition_penalty
    frequency_penalty presence_penalty seed n best_of stop stop_token_ids ignore_eos logit_bias
    include_stop_str_in_output logprobs response_format priority stream stream_options user
    lora_request disaggregated_params"""
FIELDS = {
    "/v1/completions": {*COMMON_FIELDS.split(), "prompt", "detokenize"},
    "/v1/chat/completions": {
        *COMMON_FIELDS.split(),
        *["messages", "prompt_token_ids", "cache_salt", "tools", "tool_choice", "top_logprobs"],
        "chat_template_kwargs",
    },
}
TRANSFER_ERROR = "Error in kv cache transfer for generation requests"


def bad_request(message):
    return RefusalError(400, {"object": "error", "message": message, "code": 400})


class MockTrtllm(MockEngine):
    engine = "trtllm"

    def __init__(self, role, pinned, *, ranks=1, block_size=32, settings=None, **traits):
        super().__init__(role, pinned, ranks, block_size, settings or {})
        self.events_show_salt = True
        self.signing_key = None
        self.more_params = {}  # that a newer release has in its hand-off
        vars(self).update(traits)
        self.events = []
        self.event_ids = [itertools.count() for _ in range(ranks)]
        self.turns = itertools.cycle(range(ranks))

    def wait_for_subscribers(self):
        """Events wait in the engine until they are polled."""

    def get(self, path):
        return {
            "/health": "",
            "/version": {"version": "1.3.0rc9"},
            "/v1/models": {"data": [{"id": "served", "owned_by": "tensorrt_llm"}]},
            "/server_info": {"tokens_per_block": self.block_size},
        }[path]

    def publish(self, rank, scope, parent, hashes, tokens):
        units = [{"type": "unique_token", "token_id": token} for token in tokens]
        salt = {"cache_salt": scope[1]} if self.events_show_salt else {}
        size = self.block_size
        blocks = [
            {"block_hash": handle, "tokens": units[i * size : (i + 1) * size], **salt}
            for i, handle in enumerate(hashes)
        ]
        data = {"type": "stored", "parent_hash": parent, "blocks": blocks}
        event = {"event_id": next(self.event_ids[rank]), "window_size": 4096, "data": data}
        self.events.append(event | {"attention_dp_rank": rank})

    def check(self, exchange):
        body = exchange.body
        self.note(exchange)
        if unknown := body.keys() - FIELDS[exchange.path]:
            raise RefusalError(400, {"error": f"Extra inputs are not permitted: {unknown}"})
        if None in body.values() or ("stream_options" in body and not body["stream"]):
            raise RefusalError(400, {"error": "validation error"})
        if isinstance(body.get("tool_choice"), dict) and "prompt_token_ids" in body:
            raise bad_request("A named tool_choice cannot go with prompt_token_ids")
        params = body.get("disaggregated_params", {})
        if self.signing_key and "encoded_opaque_state" in params:
            signed = {key: params.get(key) for key in ["ctx_info_endpoint", "encoded_opaque_state"]}
            text = json.dumps(signed, sort_keys=True, separators=(",", ":")).encode()
            digest = hmac.new(self.signing_key.encode(), text, hashlib.sha256).hexdigest()
            if exchange.headers["x-trtllm-disagg-auth"] != f"sha256={digest}":
                raise bad_request("Invalid internal disaggregated request authentication")

    def post(self, exchange):
        if exchange.path == "/kv_cache_events":
            with self.lock:
                events, self.events = self.events, []
            return exchange.reply(200, events)
        if exchange.path == "/_internal/tokenize":
            return self.tokenize(exchange)

        self.check(exchange)
        body = exchange.body
        ids = body.get("prompt_token_ids") or body.get("prompt") or render(body["messages"])
        ids = list(ids.encode()) if isinstance(ids, str) else ids
        scope = (body.get("lora_request", {}).get("lora_int_id"), body.get("cache_salt"))
        params = body.get("disaggregated_params", {})

        exchange.pass_gate(self.first_gate)
        hits = [self.held(rank, scope, ids) for rank in range(self.ranks)]
        rank = hits.index(max(hits)) if any(hits) else next(self.turns)
        cached = self.compute(rank, scope, ids)
        if params.get("request_type") == "context_only":
            return self.answer_context(exchange, ids, scope, rank, cached)
        if params.get("request_type") == "generation_only":
            if self.pinned.pop(params["ctx_request_id"]) != (ids, scope) or self.transfer_fails:
                raise bad_request(TRANSFER_ERROR)
            cached = len(ids)
        self.respond(exchange, len(ids), cached)

    def choice(self, exchange, tokens, finish):
        body = exchange.body
        if finish == "stop" and not body.get("include_stop_str_in_output"):
            tokens = tokens[:-1]
        if body.get("detokenize", True):
            return text_choice("chat" in exchange.path, body["stream"], tokens, finish)
        return {"index": 0, "text": "", "token_ids": list(tokens), "finish_reason": finish}

    def answer_context(self, exchange, ids, scope, rank, cached):
        assert not exchange.body["stream"]
        first = self.words[0]
        choice = self.choice(exchange, [first], "stop" if first == IM_END else "length")
        if first != IM_END or "remote_tail_start" in self.more_params:
            params = exchange.body["disaggregated_params"]
            self.pinned[params["disagg_request_id"]] = (ids, scope)
            choice["disaggregated_params"] = params | {
                "ctx_request_id": params["disagg_request_id"],
                "ctx_dp_rank": rank,
                "first_gen_tokens": [first],
                "encoded_opaque_state": "a/b+c=",
                **self.more_params,
            }
        reply = {"created": 1, "choices": [choice], "prompt_token_ids": ids}
        exchange.reply(200, reply | {"usage": usage(len(ids), 1, cached)})

    def respond(self, exchange, prompt, cached):
        body = exchange.body
        steps = self.tokens(exchange, body.get("max_tokens", 32), body.get("stop_token_ids", []))

        def events():
            continuous = body["stream_options"].get("continuous_usage_stats")
            for count, (token, finish) in enumerate(steps, 1):
                counts = usage(prompt, count, cached)
                choices = [self.choice(exchange, [token], finish)]
                yield {"created": 1, "choices": choices, "usage": counts if continuous else None}
            yield {"created": 1, "choices": [], "usage": counts}

        if body["stream"]:
            return exchange.stream(events())
        tokens, finishes = zip(*steps, strict=True)
        choice = self.choice(exchange, tokens, finishes[-1]) | {"disaggregated_params": None}
        counts = usage(prompt, len(tokens), cached)
        exchange.reply(200, {"created": 1, "choices": [choice], "usage": counts})
