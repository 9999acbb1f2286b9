"""torch_llama.py with a sliding window of STUB_LLAMA_WINDOW tokens in two layers of three."""

import os

import torch
from stub_worker import StubWorker
from torch_llama import TorchLlama, cache_name
from vllm.distributed.kv_transfer import get_kv_transfer_group
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager, SlidingWindowManager


class WindowedLlama(TorchLlama):
    def window_of(self, layer):
        return int(os.environ["STUB_LLAMA_WINDOW"]) if layer % 3 else None

    def layer_configs(self):
        specs, configs = self.cache_specs(), {}
        for layer in self._layers:
            name, window = cache_name(layer), self.window_of(layer)
            manager = SlidingWindowManager if window else FullAttentionManager
            params = {"sliding_window": window} if window else {}
            configs[name] = manager.layer_config(specs[name], **params)
        return configs

    def run(self, tokens, slots_by_layer, reports_layers):
        self._slots, self._reports_layers = slots_by_layer, reports_layers
        return self.forward(tokens, *slots_by_layer[cache_name(0)])

    def _attend(self, layer, hidden, *_):
        name = cache_name(layer)
        output = super()._attend(layer, hidden, *map(torch.from_numpy, self._slots[name]))
        if self._reports_layers:
            get_kv_transfer_group().save_kv_layer(name, None, None)
        return output


class WindowedWorker(StubWorker):
    def load_model(self, *, load_dummy_weights=False):
        self._model = WindowedLlama(self.vllm_config)

    def get_kv_cache_layer_configs(self):
        return self._model.layer_configs()

    def initialize_from_config(self, kv_cache_config):
        super().initialize_from_config(kv_cache_config)
        self._groups = kv_cache_config.transfer_group_index_by_layer

    def _forward(self, batch):
        for request, start, end in batch:
            slots = {
                name: self._locate(request, end, group) for name, group in self._groups.items()
            }
            # Requests run one after another, so a layer is done only in the last.
            request.state = self._model.run(
                request.tokens[start:end], slots, request is batch[-1][0]
            )
