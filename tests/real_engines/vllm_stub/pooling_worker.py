"""A vLLM worker that has `transformers` run an encoder, whose folder is STUB_WEIGHTS."""

import os

import torch
import transformers
from stub_worker import StubWorker
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, ModelRunnerOutput


class PoolingWorker(StubWorker):
    def load_model(self, *, load_dummy_weights=False):
        self._ranks = "Classification" in self.model_config.architecture
        kind = "AutoModelForSequenceClassification" if self._ranks else "AutoModel"
        self._model = getattr(transformers, kind).from_pretrained(os.environ["STUB_WEIGHTS"])

    def get_supported_tasks(self):
        return ("classify",) if self._ranks else ("embed",)

    def get_kv_cache_layer_configs(self):
        return {}

    def determine_available_memory(self):
        return 0

    def initialize_from_config(self, kv_cache_config):
        pass

    def execute_model(self, scheduler_output):
        requests = scheduler_output.scheduled_new_reqs
        if not requests:
            return EMPTY_MODEL_RUNNER_OUTPUT
        return ModelRunnerOutput(
            req_ids=[request.req_id for request in requests],
            sampled_token_ids=[[] for _ in requests],
            pooler_output=[self._pool(request) for request in requests],
        )

    @torch.inference_mode()
    def _pool(self, request):
        ids = torch.tensor([request.prompt_token_ids])
        extra = request.pooling_params.extra_kwargs or {}
        types = torch.zeros_like(ids)
        types[0, slice(*extra.get("compressed_token_type_ids", [0, 0]))] = 1
        output = self._model(input_ids=ids, token_type_ids=types)
        if self._ranks:
            return output.logits[0]
        mean = output.last_hidden_state[0].mean(0)[: request.pooling_params.dimensions]
        return torch.nn.functional.normalize(mean, dim=0)
