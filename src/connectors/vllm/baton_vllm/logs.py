"""The connector's log."""

import logging

from baton_vllm.library import Transfer

# Under vLLM's logger, to get its handlers and its level.
log = logging.getLogger("vllm.baton")


class TransportLog:
    """Tells each choice once, since the peers of one end may take turns with different ones."""

    MAX_CHOICES = 64

    def __init__(self, verb: str) -> None:
        self._verb = verb
        self._told: set[str] = set()

    def note(self, transfer: Transfer) -> None:
        choice, reason = transfer.transport(), transfer.passed_over()
        if reason:
            choice += f" ({reason})"
        if choice not in self._told and len(self._told) < self.MAX_CHOICES:
            self._told.add(choice)
            log.info("BatonConnector %s caches by %s", self._verb, choice)
