"""`python -m sglang.launch_server`, with what it takes to start quickly and without a GPU."""

import multiprocessing
import os
import runpy

import torch


def unpinned(factory):
    return lambda *args, pin_memory=False, **kwargs: factory(*args, **kwargs)


def stop_pinning_memory():
    """The LoRA code asks for pinned memory on any device, and only a GPU's driver has it."""
    torch.Tensor.pin_memory = lambda tensor: tensor
    for name in "tensor", "zeros":
        setattr(torch, name, unpinned(getattr(torch, name)))


def use_own_rendezvous_file():
    """A rank has no peers to meet, and torch's rendezvous over TCP listens on every interface."""
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] += f"-{os.getpid()}"


os.register_at_fork(after_in_child=stop_pinning_memory)
os.register_at_fork(after_in_child=use_own_rendezvous_file)

# Importing SGLang is most of the time that a start takes, and a spawned child would repeat it.
multiprocessing.set_start_method("fork")
multiprocessing.set_start_method = lambda *args, **kwargs: None
runpy.run_module("sglang.launch_server", run_name="__main__")
