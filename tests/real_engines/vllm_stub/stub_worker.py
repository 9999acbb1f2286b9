"""A vLLM worker with no weights.

Its KV cache holds each token's id in that token's slot, and the model reads its context from
there. So a wrong cache hit, or a transfer that did not happen, changes the output.
"""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from stub_model import StubModel
from vllm import SamplingParams
from vllm.distributed import ensure_model_parallel_initialized, init_distributed_environment
from vllm.distributed.kv_transfer import (
    ensure_kv_transfer_initialized,
    ensure_kv_transfer_shutdown,
    get_kv_transfer_group,
)
from vllm.v1.attention.backend import AttentionBackend
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.gpu.kv_connector import get_kv_connector
from vllm.v1.worker.utils import allocate_kv_cache
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

LAYER = "model.layers.0.self_attn.attn"
CACHE_TOKENS = 32768


def let_nixl_sleep():
    """Its progress thread would spin on a core. With a delay it waits for events instead."""
    from vllm.distributed.nixl_utils import NixlWrapper

    bindings = sys.modules[NixlWrapper.__module__].nixlBind
    create = bindings.nixlAgent

    def create_sleeping(name, config):
        config.pthrDelay = 100_000  # microseconds
        return create(name, config)

    bindings.nixlAgent = create_sleeping


class StubAttention(AttentionBackend):
    """Never run. It allows blocks of any size, where the CPU's wants multiples of 32."""

    @staticmethod
    def get_name():
        return "CUSTOM"


@dataclass
class Request:
    tokens: list[int]
    blocks: list[int]
    computed: int
    params: SamplingParams


class StubWorker(WorkerBase):
    def init_device(self):
        self.device = torch.device("cpu")
        self._requests = {}
        self._loras = set()
        self._delay_file = Path(os.environ["STUB_STEP_DELAY_FILE"])
        if self.kv_transfer_config:
            let_nixl_sleep()
            # The connector asks the process groups for its rank.
            init_distributed_environment(1, 0, self.distributed_init_method, 0, "gloo")
            ensure_model_parallel_initialized(1, 1)

    def load_model(self, *, load_dummy_weights=False):
        self._model = StubModel(self.model_config)

    def get_supported_tasks(self):
        return ("generate",)

    def _cache_spec(self):
        return AttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=self.model_config.get_total_num_kv_heads(),
            head_size=self.model_config.get_head_size(),
            dtype=torch.float32,
        )

    def get_kv_cache_layer_configs(self):
        return {LAYER: FullAttentionManager.layer_config(self._cache_spec())}

    def determine_available_memory(self):
        spec = self._cache_spec()
        return CACHE_TOKENS // spec.block_size * spec.page_size_bytes

    def initialize_from_config(self, kv_cache_config):
        ensure_kv_transfer_initialized(self.vllm_config, kv_cache_config)
        layout = self.cache_config.get_resolved_kv_cache_layout()
        caches = allocate_kv_cache(kv_cache_config, self.device, layout)
        self._connector = get_kv_connector(self.vllm_config, caches)
        self._slots = caches[LAYER].numpy()[:, 0, :, 0]  # by block, and position in the block

    def get_kv_connector_handshake_metadata(self):
        metadata = get_kv_transfer_group().get_handshake_metadata()
        return metadata and {(0, 0): metadata}

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)

    def execute_model(self, scheduler_output):
        self._update_requests(scheduler_output)
        transfers = self._connector.no_forward(scheduler_output)
        if not scheduler_output.num_scheduled_tokens:
            return transfers

        time.sleep(float(self._delay_file.read_text()))
        for request_id, count in scheduler_output.num_scheduled_tokens.items():
            request = self._requests[request_id]
            start, end = request.computed, request.computed + count
            self._slots[self._locate(request, start, end)] = request.tokens[start:end]
            request.computed = end
        self._output = ModelRunnerOutput(
            req_ids=list(scheduler_output.num_scheduled_tokens),
            kv_connector_output=transfers.kv_connector_output,
        )
        return None

    def sample_tokens(self, grammar_output):
        output, bitmasks = self._output, {}
        if grammar_output:
            ids = grammar_output.structured_output_request_ids
            bitmasks = dict(zip(ids, grammar_output.grammar_bitmask, strict=False))
        requests = [self._requests[request_id] for request_id in output.req_ids]

        # A row has the sampled token, and then the likeliest ones.
        width = 1 + max(request.params.logprobs or 0 for request in requests)
        top_ids = np.zeros((len(requests), width), np.int32)
        top_logprobs = np.zeros((len(requests), width), np.float32)
        output.logprobs = LogprobsLists(top_ids, top_logprobs, np.ones(len(requests), np.int32))

        for row, (request_id, request) in enumerate(zip(output.req_ids, requests, strict=True)):
            if request.computed < len(request.tokens):  # more of the prompt is to come
                output.sampled_token_ids.append([])
                continue
            context = self._slots[self._locate(request, 0, request.computed)]
            logprobs = self._model.logprobs(context, request.params, bitmasks.get(request_id))
            ranked = np.argsort(-logprobs)
            top_ids[row] = [ranked[0], *ranked[: width - 1]]
            top_logprobs[row] = logprobs[top_ids[row]]
            request.tokens.append(int(ranked[0]))
            output.sampled_token_ids.append(request.tokens[-1:])
        return output

    def _update_requests(self, step):
        for request_id in step.finished_req_ids | (step.preempted_req_ids or set()):
            self._requests.pop(request_id, None)
        for new in step.scheduled_new_reqs:
            self._requests[new.req_id] = Request(
                list(new.prefill_token_ids),
                list(new.block_ids[0]),
                new.num_computed_tokens,
                new.sampling_params,
            )
        cached = step.scheduled_cached_reqs
        for index, request_id in enumerate(cached.req_ids):
            request = self._requests[request_id]
            request.computed = cached.num_computed_tokens[index]
            if new_blocks := cached.new_block_ids[index]:
                request.blocks += new_blocks[0]

    def _locate(self, request, start, end):
        """The slots of those positions, as an index."""
        pages, offsets = np.divmod(np.arange(start, end), self.cache_config.block_size)
        return np.array(request.blocks)[pages], offsets

    def add_lora(self, lora_request):
        self._loras.add(lora_request.lora_int_id)
        return True

    def remove_lora(self, lora_id):
        self._loras.discard(lora_id)
        return True

    def list_loras(self):
        return self._loras

    def probe_forward(self):
        return None

    def reset_encoder_cache(self):
        pass

    def shutdown(self):
        ensure_kv_transfer_shutdown()
