"""vLLM 0.36 with NixlConnector. test_recorded_traffic.py holds us to the real one.

With `takes_releases`, a prefill worker also lets go of a cache as BatonConnector does. With a
`contact` as well, decode may be called before it has answered.
`connector` may also be "push", "bidirectional" or "mooncake".
"""

import itertools
import re
import time
import types
import uuid

import msgpack
import zmq

from mock_engine import MockEngine, RefusalError, render, text_choice, usage
from tiny_model import CONTEXT

TOKEN_ROUTE = "/inference/v1/generate"


def error(code, message):
    return {"error": {"message": message, "type": "Error", "param": None, "code": code}}


def logprobs_at(token, count):
    """A token's logprob is its id over -256, so the likeliest are those from 0 on."""
    return {str(each): {"logprob": -each / 256} for each in [token, *range(count)]}


class MockVllm(MockEngine):
    engine = "vllm"

    def __init__(self, role, pinned, *, ranks=1, block_size=16, settings=None, **traits):
        super().__init__(role, pinned, ranks, block_size, settings or {})
        self.context = CONTEXT
        self.version = "0.36.0"
        self.kv_type = "auto"
        self.adapters = []
        self.has_token_route = self.has_connector = True
        self.has_tokenizer = True
        self.takes_chat_ids = True  # by its connector, or by --enable-prompt-token-ids
        self.takes_releases = self.is_hung = self.refuses = False
        self.connector = "pull"
        self.contact = None
        self.event_hosts = ["127.0.0.1"] * ranks
        self.tells_event_hosts = False
        self.rooms, self.releases = {}, []  # each with its rank
        self.dev_info = None
        self.render = render
        vars(self).update(traits)

        self.zmq = zmq.Context()
        self.publishers = [self.zmq.socket(zmq.XPUB) for _ in range(ranks)]
        self.ports = [
            publisher.bind_to_random_port(f"tcp://{host}")
            for publisher, host in zip(self.publishers, self.event_hosts, strict=True)
        ]
        self.sequences = [itertools.count() for _ in range(ranks)]

    def __exit__(self, *_):
        super().__exit__()
        with self.lock:
            self.zmq.destroy(linger=0)

    def wait_for_subscribers(self):
        for publisher in self.publishers:
            assert publisher.poll(20_000)

    def get(self, path):
        cards = [
            {"id": "served", "owned_by": "vllm", "parent": None, "max_model_len": self.context}
        ]
        cards += [{"id": name, "parent": "served"} for name in self.adapters]
        labels = f'block_size="{self.block_size}",cache_dtype="{self.kv_type}"'
        if path == "/health_generate" and self.is_hung:
            raise RefusalError(503, {"status": "not_ready", "reason": "probe_timeout"})
        hosts = self.event_hosts if self.tells_event_hosts else ["*"] * self.ranks
        pages = {
            "/health": "",
            "/health_generate": "",
            "/version": {"version": self.version},
            "/v1/models": {"data": cards},
            "/metrics": f"vllm:cache_config_info{{{labels}}} 1.0\n" * self.ranks,
            "/kv_event_sources": {
                r: {"endpoint": f"tcp://{hosts[r]}:{p}"} for r, p in enumerate(self.ports)
            },
            "/server_info?config_format=json": self.dev_info,
        }
        if pages.get(path) is None:
            raise RefusalError(404, {"detail": "Not Found"})
        return pages[path]

    def expand(self, body, ids):
        return ids

    def plain_ids(self, ids):
        return ids

    def image_keys(self, block):
        return []

    def describe_prompt(self, body, ids):
        """What the first event, or the whole reply, tells of it."""
        count = body.get("sampling_params", body).get("prompt_logprobs")
        if count is None:
            return {}
        return {"prompt_logprobs": [None, *(logprobs_at(token, count) for token in ids[1:])]}

    def publish(self, rank, scope, parent, hashes, tokens):
        adapter, salt = scope
        starts = range(0, len(tokens), self.block_size)
        keys = [self.image_keys(tokens[start : start + self.block_size]) for start in starts]
        keys = [[adapter, *each] if adapter else each for each in keys]
        keys[0] += [salt] if salt and parent is None else []
        event = {"type": "BlockStored", "block_hashes": hashes, "parent_block_hash": parent}
        event |= {
            "token_ids": self.plain_ids(tokens),
            "lora_name": adapter,
            "extra_keys": [k or None for k in keys],
        }
        sequence = next(self.sequences[rank]).to_bytes(8, "big")
        if not self.zmq.closed:
            self.publishers[rank].send_multipart(
                [b"", sequence, msgpack.packb([0.0, [event], rank])]
            )

    def check(self, exchange):
        body = exchange.body
        if exchange.path == TOKEN_ROUTE and not self.has_token_route:
            raise RefusalError(403, error(403, "Scale-out endpoints are disabled"))
        if not body:
            raise RefusalError(400, error(400, "validation errors"))
        self.note(exchange)
        if body["model"] not in ["served", *self.adapters]:
            if exchange.path != TOKEN_ROUTE:
                self.pinned.pop(body.get("kv_transfer_params", {}).get("remote_request_id"), None)
            raise RefusalError(404, error(404, "The model does not exist"))
        if not re.fullmatch(r"[^@/\\\0]{1,128}", body.get("cache_salt", "none")):
            raise RefusalError(400, error(400, "Parameter 'cache_salt' is not valid"))
        if body.get("tools") == [] or ("stream_options" in body and not body["stream"]):
            raise RefusalError(400, error(400, "validation errors"))
        sampling = body.get("sampling_params", body)
        most_stops = 4 if self.has_tokenizer else 0
        if (
            len(sampling.get("stop", [])) > most_stops
            or len(sampling.get("stop_token_ids", [])) > 128
            or sampling.get("temperature", 1) > 2
            or self.refuses
        ):
            raise RefusalError(400, error(400, "The sampling parameters are not valid"))

    def chat_ids(self, body):
        given = (body.get("kv_transfer_params") or {}).get("prompt_token_ids")
        return given if given and self.takes_chat_ids else self.render(body["messages"])

    def tokenize(self, exchange):
        if not self.has_tokenizer:
            message = "Tokenizer not available when `skip_tokenizer_init=True`"
            raise RefusalError(400, error(400, message))
        if "messages" in exchange.body:
            return exchange.reply(200, {"tokens": self.chat_ids(exchange.body)})
        return super().tokenize(exchange)

    def post(self, exchange):
        body = exchange.body
        if exchange.path.split("?")[0] == "/tokenize":
            return self.tokenize(exchange)
        self.check(exchange)
        params = body.get("kv_transfer_params") or {}
        ids = body.get("token_ids") or body.get("prompt") or self.chat_ids(body)
        ids = list(ids.encode()) if isinstance(ids, str) else self.expand(body, ids)
        rank = int(exchange.headers.get("X-data-parallel-rank", 0))
        scope = (body["model"] if body["model"] != "served" else None, body.get("cache_salt"))

        if room := params.get("baton_release_room"):
            return self.release(exchange, room, rank)

        if params.get("do_remote_prefill") and "baton_notice_room" in params:
            params = params | {"remote_request_id": self.wait_for_notice(exchange, params)}

        exchange.pass_gate(self.first_gate)
        cached = self.compute(rank, scope, ids)
        if params.get("do_remote_prefill"):
            name = "transfer_id" if self.connector == "push" else "remote_request_id"
            fetched = self.pinned.pop(params.get(name), None)
            if fetched != (ids, scope) or self.transfer_fails:
                failure = error(500, "Internal server error")
                return (
                    exchange.stream([failure]) if body["stream"] else exchange.reply(500, failure)
                )
            cached = len(ids)

        ticket = None
        if self.connector == "bidirectional" and params and not params.get("do_remote_decode"):
            ticket = {"do_remote_prefill": False, "do_remote_decode": True}
        elif self.connector in ("push", "mooncake") and params.get("do_remote_decode"):
            if transfer_id := params.get("transfer_id"):
                self.pinned[transfer_id] = (ids, scope)
                ticket = {"do_remote_prefill": True} if self.connector == "push" else None
        elif params.get("do_remote_decode") and self.has_connector:
            ticket = {"do_remote_prefill": True, "remote_request_id": uuid.uuid4().hex}
            if self.contact:
                ticket["baton_contact"] = [self.contact, rank]
                if room := params.get("baton_notice_room"):
                    ticket["remote_request_id"] = f"{ticket['baton_contact']} {room}"
            ticket |= {"remote_engine_id": f"p_dp{rank}", "remote_blocks_expiry_time": 1234.000001}
            self.pinned[ticket["remote_request_id"]] = (ids, scope)
            if self.takes_releases:
                self.rooms[ticket["remote_request_id"]] = rank
                ticket["baton_release"] = {"baton_release_room": ticket["remote_request_id"]}
        self.respond(exchange, ids, cached, ticket)

    def wait_for_notice(self, exchange, params):
        """Nobody listens at the contact "gone". Any other stale contact never answers."""
        name = f"{params['baton_contact']} {params['baton_notice_room']}"

        def has_come(seconds):
            time.sleep(seconds)
            return name in self.pinned or params["baton_contact"][0] == "gone"

        exchange.pass_gate(types.SimpleNamespace(wait=has_come))
        return name

    def release(self, exchange, room, rank):
        """Only the rank that holds the cache knows the room. It answers when its turn comes."""
        if self.rooms.get(room) == rank:
            self.pinned.pop(room, None)
        self.releases.append(rank)
        exchange.pass_gate(self.first_gate)
        self.respond(exchange, [0], 0, None)

    def respond(self, exchange, ids, cached, ticket):
        body = exchange.body
        prompt, about_prompt = len(ids), self.describe_prompt(body, ids)
        sampling = body.get("sampling_params", body)
        limit = sampling.get("max_tokens", 16)
        stops = sampling.get("stop_token_ids", []), sampling.get("stop", [])
        steps = self.tokens(exchange, limit, *stops)
        gives_ids = exchange.path == TOKEN_ROUTE or body.get("return_token_ids")
        indexes = range(body.get("n", 1))

        def choice(tokens, finish, index):
            text = text_choice("chat" in exchange.path, body["stream"], tokens, finish, index)
            if "prompt_logprobs" in about_prompt:
                entries = [{"token": f"token_id:{t}", "logprob": -t / 256} for t in tokens]
                text["logprobs"] = {"content": [e | {"top_logprobs": [e]} for e in entries]}
            return text | {"token_ids": list(tokens) if gives_ids else None}

        def events():
            count = 0
            for token, finish in steps:
                count += 1
                runs = body["stream_options"].get("continuous_usage_stats")
                for index in indexes:
                    yield {
                        "model": "served",
                        "created": 1,
                        "choices": [choice([token], finish, index)],
                        **(about_prompt if count == 1 else {}),
                    } | ({"usage": usage(prompt, count, cached)} if runs else {})
            yield {"created": 1, "choices": [], "usage": usage(prompt, count, cached)}

        if body["stream"]:
            return exchange.stream(events())
        tokens, finishes = zip(*steps, strict=True)
        reply = {"id": "theirs", "model": "served", "created": 1, "kv_transfer_params": ticket}
        reply["choices"] = [choice(tokens, finishes[-1], index) for index in indexes]
        exchange.reply(200, reply | about_prompt | {"usage": usage(prompt, len(tokens), cached)})
