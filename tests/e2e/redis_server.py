"""A real Redis or Valkey server on loopback."""

import os
import subprocess

from client import program
from harness.fleet import Process, free_ports


class RedisServer(Process):
    """It keeps nothing on disk. BATON_REDIS_SERVER names another program, such as Valkey's."""

    def __init__(self, fleet, *flags, port=None):
        self.port, self.flags = port or free_ports(), flags
        self.url = f"redis://127.0.0.1:{self.port}"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        # Debian's redis-tools has the server under this name. Its redis-server would start one.
        executable = os.environ.get("BATON_REDIS_SERVER") or program("redis-check-rdb")
        flags = [str(flag).replace("PORT", str(self.port)) for flag in flags]
        super().__init__([*command, *flags], fleet.next_path("redis.log"), executable=executable)
        fleet.processes.append(self)
        self.wait_for_line("Ready to accept connections")

    def restart(self, fleet):
        return RedisServer(fleet, *self.flags, port=self.port)

    def ask(self, *command):
        command = [program("redis-cli"), "-p", str(self.port), *command]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
