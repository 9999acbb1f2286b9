"""The keys of `kv_connector_extra_config`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

MIN_SECRET_BYTES = 16
MAX_SECONDS = 86400
TRANSPORTS = ("ipc", "shm", "fabric", "nccl", "tcp")
# The wheel has it here. Otherwise the dynamic loader looks for its name.
_PACKED_LIBRARY = Path(__file__).with_name("libbaton_kv.so.1")


class SettingsError(ValueError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"kv_connector_extra_config.{key}: {problem}")


@dataclass(frozen=True)
class Settings:
    secret_file: str = ""
    library: str = str(_PACKED_LIBRARY) if _PACKED_LIBRARY.exists() else _PACKED_LIBRARY.name
    host: str = ""
    port: int = 0
    model: str = ""
    lease_seconds: float = 30.0
    timeout_seconds: float = 60.0
    slot_bytes: int = 0
    max_blocks: int = 0
    max_pairs: int = 0
    transport: str = "auto"
    fabric_provider: str = ""
    fabric_device: str = ""
    tls: bool = False
    overlap: bool = True
    notice_port: int = 0

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        types = {field.name: field.type for field in fields(cls)}
        for key, value in config.items():
            if key not in types:
                raise SettingsError(key, f"unknown key; there are {', '.join(types)}")
            _check(key, value, types[key])

        settings = cls(**config)
        if not settings.secret_file:
            raise SettingsError("secret_file", "is required")
        for key in ("port", "notice_port"):
            if config.get(key, 0) > 65535:
                raise SettingsError(key, f"expected at most 65535, found {config[key]}")
        if settings.transport != "auto" and set(settings.transport.split(",")) - set(TRANSPORTS):
            expected = f"auto, or some of {','.join(TRANSPORTS)} with commas"
            raise SettingsError("transport", f"expected {expected}, found {settings.transport!r}")
        return settings

    def may_use(self, transport: str) -> bool:
        names = self.transport.split(",")
        return ("auto" in names or transport in names) and f"-{transport}" not in names

    def for_engine(self, sleeps: bool, spans_gpus: bool) -> Self:
        """Takes out of `auto` what would harm it.

        `ipc` and `fabric` keep hold of a GPU's cache between transfers, and NCCL's kernels can wait
        in a circle with a model's collectives.
        """
        harmful = ["ipc", "fabric"] * sleeps + ["nccl"] * spans_gpus
        if self.transport != "auto" or not harmful:
            return self
        return replace(self, transport=",-".join(["auto", *harmful]))

    def read_secret(self) -> bytes:
        try:
            # An editor's last newline on one host must not make two secrets of one.
            secret = Path(self.secret_file).read_bytes().strip()
        except OSError as error:
            problem = f"cannot read {self.secret_file}: {error.strerror}"
            raise SettingsError("secret_file", problem) from None
        if len(secret) < MIN_SECRET_BYTES:
            problem = f"{self.secret_file} has {len(secret)} bytes, and needs {MIN_SECRET_BYTES}"
            raise SettingsError("secret_file", problem)
        return secret

    def port_of(self, rank: int) -> int:
        """`rank` counts through all of a server's workers. 0 stands for any free port."""
        return _nth_port("port", self.port, rank)

    def notice_port_of(self, data_parallel_rank: int) -> int:
        return _nth_port("notice_port", self.notice_port, data_parallel_rank)


def _nth_port(key: str, first: int, rank: int) -> int:
    if first + rank > 65535:
        raise SettingsError(key, f"{first} leaves no port for rank {rank}")
    return first + rank if first else 0


def _check(key: str, value: object, kind: object) -> None:
    if kind is str:
        expected, fits = "a string", isinstance(value, str)
    elif kind is bool:
        expected, fits = "true or false", isinstance(value, bool)
    elif kind is int:
        expected, fits = "a whole number from 0 up", type(value) is int and value >= 0
    else:
        expected, fits = f"seconds, from 0.001 to {MAX_SECONDS}", is_duration(value)
    if not fits:
        raise SettingsError(key, f"expected {expected}, found {value!r}")


def is_duration(value: object) -> bool:
    """The library counts whole milliseconds, and takes 0 for its default."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return 0.001 <= value <= MAX_SECONDS
