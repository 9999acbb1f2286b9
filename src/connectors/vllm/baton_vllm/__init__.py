"""vLLM's connector for libbaton_kv. docs/vllm-connector.md is its manual.

connector.py and caches.py speak to vLLM and torch. The other modules import neither:

    leases.py    in the scheduler: decides, and writes the orders.py of each step
    mover.py     in each worker: carries the orders out through library.py
    layout.py    describes the cache tensors to the library
    ticket.py    what prefill tells decode and the router
    settings.py  kv_connector_extra_config
"""


def __getattr__(name: str) -> type:
    # Late, so that the other modules can be imported where there is no vLLM.
    if name == "BatonConnector":
        from baton_vllm.connector import BatonConnector

        return BatonConnector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
