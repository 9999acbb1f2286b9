"""A vLLM worker for the models in this folder, which need none of vLLM's kernels.

STUB_WORKER          a subclass to take its place
STUB_MODEL           the model's class
STUB_BACKEND         the attention backend that it claims to be
STUB_KERNEL_BLOCK    tokens in a block of its "kernels", if that is less than the scheduler's
STUB_CACHE_TOKENS    the size of the cache
STUB_WINDOW          adds a cache group with this sliding window, in blocks of half the size
STUB_STEP_DELAY_FILE holds the seconds that a step takes
STUB_JOURNAL         gets a line for each run of positions that is computed
"""

import os
import pkgutil
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from vllm import SamplingParams
from vllm.config import set_current_vllm_config
from vllm.distributed import (
    ensure_model_parallel_initialized,
    get_pp_group,
    get_tp_group,
    init_distributed_environment,
)
from vllm.distributed.kv_transfer import (
    ensure_kv_transfer_initialized,
    ensure_kv_transfer_shutdown,
    get_kv_transfer_group,
)
from vllm.v1.attention.backend import AttentionBackend
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager, SlidingWindowManager
from vllm.v1.outputs import LogprobsLists, LogprobsTensors, ModelRunnerOutput
from vllm.v1.worker.gpu.kv_connector import get_kv_connector
from vllm.v1.worker.utils import allocate_kv_cache
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

CACHE_TOKENS = int(os.environ.get("STUB_CACHE_TOKENS", 32768))
WINDOW = int(os.environ.get("STUB_WINDOW", 0))
WINDOW_LAYER = "model.layers.1.window.attn"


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
        return os.environ.get("STUB_BACKEND", "CUSTOM")


@dataclass
class Request:
    tokens: list[int]
    blocks: list[list[int]]  # by cache group
    computed: int
    params: SamplingParams
    state: object = None  # what the model made of the last step
    has_answered: bool = False


class StubWorker(WorkerBase):
    def init_device(self):
        self.device = torch.device("cpu")
        self._requests = {}
        self._loras = set()
        self._delay_file = Path(os.environ["STUB_STEP_DELAY_FILE"])
        connector = self.kv_transfer_config and self.kv_transfer_config.kv_connector
        if connector in ("NixlConnector", "MultiConnector"):
            let_nixl_sleep()
        if connector == "MultiConnector":
            pkgutil.resolve_name("host_copies.install")()
        # Connectors and models ask the process groups for their rank.
        parallel = self.parallel_config
        init_distributed_environment(
            parallel.world_size, self.rank, self.distributed_init_method, self.local_rank, "gloo"
        )
        ensure_model_parallel_initialized(
            parallel.tensor_parallel_size, parallel.pipeline_parallel_size
        )

    def load_model(self, *, load_dummy_weights=False):
        model_class = pkgutil.resolve_name(os.environ.get("STUB_MODEL", "stub_model.StubModel"))
        with set_current_vllm_config(self.vllm_config):
            self._model = model_class(self.vllm_config)

    def get_supported_tasks(self):
        return ("generate",)

    def get_kv_cache_layer_configs(self):
        specs = self._model.cache_specs()
        layers = {name: FullAttentionManager.layer_config(spec) for name, spec in specs.items()}
        if WINDOW:  # The scheduler manages its blocks, and the model never reads them.
            (spec,) = specs.values()
            half = replace(spec, block_size=spec.block_size // 2, head_size=spec.head_size * 2)
            layers[WINDOW_LAYER] = SlidingWindowManager.layer_config(half, sliding_window=WINDOW)
        return layers

    def determine_available_memory(self):
        block_bytes = sum(spec.page_size_bytes for spec in self._model.cache_specs().values())
        return CACHE_TOKENS // self.cache_config.block_size * block_bytes

    def initialize_from_config(self, kv_cache_config):
        ensure_kv_transfer_initialized(self.vllm_config, kv_cache_config)
        layout = self.cache_config.get_resolved_kv_cache_layout()
        groups = kv_cache_config.kv_cache_groups
        self._group = next(
            i for i, each in enumerate(groups) if WINDOW_LAYER not in each.layer_names
        )
        page_tokens = [group.block_size for group in groups]
        self._block_size = page_tokens[self._group]
        self._page_tokens = int(os.environ.get("STUB_KERNEL_BLOCK", self._block_size))
        page_tokens[self._group] = self._page_tokens
        caches = allocate_kv_cache(kv_cache_config, self.device, layout, page_tokens)
        self._model.bind(caches)
        self._connector = get_kv_connector(self.vllm_config, kv_cache_config, caches, None)

    def get_kv_connector_handshake_metadata(self):
        metadata = get_kv_transfer_group().get_handshake_metadata()
        return metadata and {(get_pp_group().rank_in_group, get_tp_group().rank_in_group): metadata}

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)

    def execute_model(self, scheduler_output):
        self._connector.handle_preemptions(scheduler_output)
        self._update_requests(scheduler_output)
        if not scheduler_output.num_scheduled_tokens:
            return self._connector.no_forward(scheduler_output)

        self._connector.pre_forward(scheduler_output)
        time.sleep(float(self._delay_file.read_text()))
        batch = []
        for request_id, count in scheduler_output.num_scheduled_tokens.items():
            request = self._requests[request_id]
            start, end = request.computed, request.computed + count
            self._note(f"{request_id} {start} {end}")
            batch.append((request, start, end))
            request.computed = end
        self._forward(batch)

        self._connector.finish_forward()
        take_transfer_results = self._connector.transfer_results_taker()
        self._output = ModelRunnerOutput(
            req_ids=list(scheduler_output.num_scheduled_tokens),
            kv_connector_output=self._connector.post_forward(scheduler_output.finished_req_ids),
        )
        if take_transfer_results:
            take_transfer_results(self._output)
        return None

    def _forward(self, batch):
        for request, start, end in batch:
            slots = self._locate(request, end, self._group)
            request.state = self._model.forward(request.tokens[start:end], *slots)

    def _note(self, line):
        if self.rank == 0:
            with open(os.environ["STUB_JOURNAL"], "a") as journal:
                print(line, file=journal)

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
            if request.params.prompt_logprobs is not None and not request.has_answered:
                output.prompt_logprobs_dict[request_id] = self._score_prompt(request)
            request.has_answered = True
            logprobs = self._model.logprobs(request.state, request.params, bitmasks.get(request_id))
            ranked = np.argsort(-logprobs)
            top_ids[row] = [ranked[0], *ranked[: width - 1]]
            top_logprobs[row] = logprobs[top_ids[row]]
            request.tokens.append(int(ranked[0]))
            output.sampled_token_ids.append(request.tokens[-1:])
        return output

    def _score_prompt(self, request):
        """For StubModel, whose state is the context itself."""
        ids, values = [], []
        for end, token in enumerate(request.tokens[1:], 1):
            logprobs = self._model.logprobs(request.state[:end], request.params, None)
            ids.append([token, *np.argsort(-logprobs)[: request.params.prompt_logprobs]])
            values.append(logprobs[ids[-1]])
        ranks = torch.ones(len(ids), dtype=torch.int32)
        return LogprobsTensors(torch.tensor(ids), torch.tensor(np.array(values)), ranks)

    def _update_requests(self, step):
        for request_id in step.finished_req_ids | (step.preempted_req_ids or set()):
            self._requests.pop(request_id, None)
        for new in step.scheduled_new_reqs:
            self._requests[new.req_id] = Request(
                list(new.prefill_token_ids),
                [list(blocks) for blocks in new.block_ids],
                new.num_computed_tokens,
                new.sampling_params,
            )
        cached = step.scheduled_cached_reqs
        for index, request_id in enumerate(cached.req_ids):
            request = self._requests[request_id]
            request.computed = cached.num_computed_tokens[index]
            if new_blocks := cached.new_block_ids[index]:
                for blocks, more in zip(request.blocks, new_blocks, strict=True):
                    blocks += more

    def _locate(self, request, end, group):
        """For each position before `end`: its kernel block, and its place in that."""
        block_size = self._block_size
        blocks, offsets = np.divmod(np.arange(end), block_size)
        table = np.array(request.blocks[group])
        return np.divmod(table[blocks] * block_size + offsets, self._page_tokens)

    def add_lora(self, lora_request):
        self._loras.add(lora_request.lora_int_id)
        return True

    def remove_lora(self, lora_id):
        self._loras.discard(lora_id)
        return True

    def list_loras(self):
        return self._loras

    def probe_forward(self):
        time.sleep(float(self._delay_file.read_text()))

    def reset_encoder_cache(self):
        pass

    def shutdown(self):
        ensure_kv_transfer_shutdown()
