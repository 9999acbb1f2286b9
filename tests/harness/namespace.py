"""A network that has only loopback, for programs that need port 53 or bind every interface."""

import os
import subprocess
from collections.abc import Sequence

MARK = "BATON_IN_OWN_NETWORK"


def is_inside() -> bool:
    return MARK in os.environ


def in_own_network(command: Sequence[object]) -> list[str]:
    """It runs as root of a user namespace, with mounts of its own."""
    setup = f'ip link set lo up && {MARK}=1 exec "$@"'
    unshare = ["unshare", "--map-root-user", "--mount", "--net"]
    return [*unshare, "sh", "-c", setup, "-", *map(str, command)]


def why_not() -> str:
    """Empty if this machine allows it."""
    return subprocess.run(in_own_network(["true"]), capture_output=True, text=True).stderr
