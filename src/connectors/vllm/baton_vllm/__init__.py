"""vLLM's connector for libbaton_kv. docs/vllm-connector.md is its manual.

These speak to vLLM and torch:

    connector.py   the class that vLLM loads, and a worker's side of it
    scheduling.py  the scheduler's side
    caches.py      reads the cache, and refuses what cannot be moved
    memory.py      reserves GPU memory

The other modules import neither:

    leases.py      in the scheduler: decides, and writes the orders.py of each step
    groups.py      which blocks of a cache group move
    notices.py     takes a ticket to decode while prefill still runs
    outbox.py      in a prefill worker: carries the orders out through library.py, by layers.py
    inbox.py       the same in a decode worker
    layout.py      describes attention's caches to the library, and states.py recurrent states
    budget.py      whether the library's buffers fit
    ticket.py      what prefill tells decode and the router
    settings.py    kv_connector_extra_config
"""

import importlib

_MODULES = {"BatonConnector": "connector", "ReserveMemory": "memory"}


def __getattr__(name: str) -> object:
    # Late, so that the other modules can be imported where there is no vLLM.
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
