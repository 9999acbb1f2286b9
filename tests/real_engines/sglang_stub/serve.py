"""`python -m sglang.launch_server`, but with child processes that are forked.

Importing SGLang is most of the time that a start takes, and each spawned child would repeat it.
"""

import multiprocessing
import os
import runpy


def use_own_rendezvous_file():
    """A rank has no peers to meet, and torch's rendezvous over TCP listens on every interface."""
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] += f"-{os.getpid()}"


os.register_at_fork(after_in_child=use_own_rendezvous_file)
multiprocessing.set_start_method("fork")
multiprocessing.set_start_method = lambda *args, **kwargs: None
runpy.run_module("sglang.launch_server", run_name="__main__")
