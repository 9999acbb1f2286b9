"""libbaton_kv through ctypes. include/baton/transfer/baton_kv.h says what each call does.

Nothing here is freed by the garbage collector: a transfer's pages depend on when it is closed.
"""

import ctypes
import enum
from array import array
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any, Self

from baton_vllm.layout import Layout
from baton_vllm.settings import Settings
from baton_vllm.ticket import Peer

ABI_VERSION = 3


class LibraryError(RuntimeError):
    pass


class Phase(enum.IntEnum):
    WAITING = 0
    MATCHED = 1
    SUCCEEDED = 2
    FAILED = 3


@dataclass(frozen=True)
class Options:
    secret: bytes
    timeout_seconds: float
    lease_seconds: float
    slot_bytes: int = 0
    max_blocks: int = 0
    max_pairs: int = 0
    transports: str = "auto"
    fabric_provider: str = ""
    fabric_device: str = ""
    tls: bool = False

    @classmethod
    def of(cls, settings: Settings, secret: bytes) -> Self:
        return cls(
            secret=secret,
            timeout_seconds=settings.timeout_seconds,
            lease_seconds=settings.lease_seconds,
            slot_bytes=settings.slot_bytes,
            max_blocks=settings.max_blocks,
            max_pairs=settings.max_pairs,
            transports=settings.transport,
            fabric_provider=settings.fabric_provider,
            fabric_device=settings.fabric_device,
            tls=settings.tls,
        )


@dataclass(frozen=True)
class Manifest:
    room: int
    token_count: int
    token_digest: int
    first_token: int = 0


def _numbers(*names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names]


class _Plane(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        *_numbers("layer", "heads"),
        ("base", c_void_p),
        *_numbers("row_bytes", "page_stride", "head_stride", "token_stride", "optional"),
    ]


class _Layout(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("model", c_char_p),
        ("format", c_char_p),
        *_numbers("page_tokens", "page_count", "whole_pages"),
        *_numbers("tp_rank", "tp_size", "stage", "stages"),
        ("planes", POINTER(_Plane)),
        ("plane_count", c_size_t),
        ("plane_size", c_size_t),
        *_numbers("on_device", "device"),
        ("memory", c_void_p),
    ]


class _Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("secret", c_char_p),
        ("secret_bytes", c_size_t),
        *_numbers("timeout_ms", "lease_ms", "no_shared_memory", "slot_bytes", "max_blocks"),
        ("transports", c_char_p),
        ("fabric_provider", c_char_p),
        ("fabric_device", c_char_p),
        *_numbers("tls", "max_pairs"),
    ]


class _Peer(ctypes.Structure):
    _fields_ = [("host", c_char_p), ("port", c_uint16)]


class _Manifest(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        *_numbers("room", "token_count", "token_digest", "first_token"),
    ]


_HANDLE = c_void_p
_PEERS = [POINTER(_Peer), c_size_t]
_PAGES = [POINTER(c_uint32), c_size_t]

# By name, less "baton_kv_": the result, and then the arguments.
_FUNCTIONS: dict[str, list[Any]] = {
    "last_error": [c_char_p],
    "device_bytes": [c_uint64, POINTER(_Options)],
    "pool_new": [_HANDLE, POINTER(_Layout)],
    "pool_free": [None, _HANDLE],
    "sender_new": [_HANDLE, POINTER(_Peer), POINTER(_Options)],
    "sender_port": [c_uint16, _HANDLE],
    "sender_free": [None, _HANDLE],
    "sender_prepare": [c_int, _HANDLE, _HANDLE],
    "sender_refuse": [c_int, _HANDLE, c_uint64, c_char_p],
    "offer": [_HANDLE, _HANDLE, _HANDLE, POINTER(_Manifest)],
    "receiver_new": [_HANDLE, POINTER(_Options)],
    "receiver_free": [None, _HANDLE],
    "receiver_prepare": [c_int, _HANDLE, _HANDLE],
    "receiver_refuse": [c_int, _HANDLE, *_PEERS, c_uint64, c_char_p],
    "receiver_renew": [c_int, _HANDLE, *_PEERS, c_uint64],
    "expect": [_HANDLE, _HANDLE, *_PEERS, _HANDLE, POINTER(_Manifest), *_PAGES],
    "set_pages": [c_int, _HANDLE, *_PAGES],
    "mark_ready": [c_int, _HANDLE, c_uint64],
    "mark_layers_ready": [c_int, _HANDLE, c_uint64, c_uint64],
    "seal": [c_int, _HANDLE, c_char_p, c_size_t],
    "phase": [c_int, _HANDLE],
    "released": [c_int, _HANDLE, c_uint64],
    "error": [c_size_t, _HANDLE, c_char_p, c_size_t],
    "metadata": [c_size_t, _HANDLE, c_char_p, c_size_t],
    "passed_over": [c_size_t, _HANDLE, c_char_p, c_size_t],
    "transport": [c_char_p, _HANDLE],
    "cancel": [None, _HANDLE],
    "transfer_free": [None, _HANDLE],
}


class Library:
    def __init__(self, path: str) -> None:
        try:
            library = ctypes.CDLL(path)
            library.baton_kv_abi_version.restype = c_uint32
        except (OSError, AttributeError) as error:
            hint = "put it on the loader's path, or name it in kv_connector_extra_config.library"
            raise LibraryError(f"cannot load libbaton_kv: {error}; {hint}") from None
        if (version := library.baton_kv_abi_version()) < ABI_VERSION:
            raise LibraryError(f"{path} has ABI version {version}, and {ABI_VERSION} is needed")

        self._functions = {name: library[f"baton_kv_{name}"] for name in _FUNCTIONS}
        for name, function in self._functions.items():
            function.restype, *function.argtypes = _FUNCTIONS[name]

    def call(self, name: str, *arguments: object) -> Any:
        result = self._functions[name](*arguments)
        failure = {_HANDLE: None, c_int: -1}
        kind = _FUNCTIONS[name][0]
        if (kind in failure and result == failure[kind]) or (name, result) == ("device_bytes", 0):
            raise LibraryError(self._functions["last_error"]().decode(errors="replace"))
        return result

    def device_bytes(self, options: Options) -> int:
        """The most that one end takes of a GPU."""
        return int(self.call("device_bytes", _options(options)))


class _Object:
    """Owns a handle. Once it is closed, any use is an error and not a crash."""

    def __init__(self, library: Library, kind: str, handle: int) -> None:
        self._library = library
        self._kind = kind
        self._handle: int | None = handle

    @property
    def handle(self) -> int:
        if self._handle is None:
            raise LibraryError(f"the {self._kind} is closed")
        return self._handle

    def close(self) -> None:
        handle, self._handle = self._handle, None
        self._library.call(f"{self._kind}_free", handle)

    def _call(self, name: str, *arguments: object) -> Any:
        return self._library.call(name, self.handle, *arguments)


class Pool(_Object):
    """`device` is the number of a CUDA device, or None for host memory."""

    def __init__(
        self, library: Library, layout: Layout, model: str, cache_format: str, device: int | None
    ) -> None:
        planes = [_Plane(**vars(plane) | {"name": plane.name.encode()}) for plane in layout.planes]
        description = _Layout(
            struct_size=ctypes.sizeof(_Layout),
            model=model.encode(),
            format=cache_format.encode(),
            page_tokens=layout.page_tokens,
            page_count=layout.page_count,
            whole_pages=layout.whole_pages,
            **vars(layout.place),
            planes=(_Plane * len(planes))(*planes),
            plane_count=len(planes),
            plane_size=ctypes.sizeof(_Plane),
            on_device=device is not None,
            device=device or 0,
        )
        super().__init__(library, "pool", library.call("pool_new", description))
        self.layout = layout


class Transfer(_Object):
    def __init__(self, library: Library, handle: int) -> None:
        super().__init__(library, "transfer", handle)

    def set_pages(self, pages: Sequence[int]) -> None:
        self._call("set_pages", *_pages(pages))

    def mark_ready(self, tokens: int) -> None:
        self._call("mark_ready", tokens)

    def mark_layers_ready(self, tokens: int, layers: int) -> None:
        self._call("mark_layers_ready", tokens, layers)

    def seal(self, metadata: bytes = b"") -> None:
        self._call("seal", metadata, len(metadata))

    def cancel(self) -> None:
        self._call("cancel")

    def phase(self) -> Phase:
        return Phase(self._call("phase"))

    def is_released(self) -> bool:
        return bool(self._call("released", 0))

    def transport(self) -> str:
        return str(self._call("transport").decode())

    def error(self) -> str:
        return self._copy("error").decode(errors="replace")

    def passed_over(self) -> str:
        return self._copy("passed_over").decode(errors="replace")

    def metadata(self) -> bytes:
        return self._copy("metadata")

    def _copy(self, name: str) -> bytes:
        buffer = ctypes.create_string_buffer(4096)
        size = self._call(name, buffer, len(buffer))
        return buffer.raw[:size]


class Sender(_Object):
    def __init__(self, library: Library, address: Peer, options: Options) -> None:
        handle = library.call("sender_new", _peer(address), _options(options))
        super().__init__(library, "sender", handle)
        self.address = Peer(address.host, self._call("sender_port"))

    def prepare(self, pool: Pool) -> None:
        self._call("sender_prepare", pool.handle)

    def offer(self, pool: Pool, manifest: Manifest) -> Transfer:
        return Transfer(self._library, self._call("offer", pool.handle, _manifest(manifest)))

    def refuse(self, room: int, reason: str) -> None:
        self._call("sender_refuse", room, reason.encode())


class Receiver(_Object):
    def __init__(self, library: Library, options: Options) -> None:
        super().__init__(library, "receiver", library.call("receiver_new", _options(options)))

    def prepare(self, pool: Pool) -> None:
        self._call("receiver_prepare", pool.handle)

    def expect(
        self, senders: Sequence[Peer], pool: Pool, manifest: Manifest, pages: Sequence[int]
    ) -> Transfer:
        arguments = [*_peers(senders), pool.handle, _manifest(manifest), *_pages(pages)]
        return Transfer(self._library, self._call("expect", *arguments))

    def refuse(self, senders: Sequence[Peer], room: int, reason: str) -> None:
        self._call("receiver_refuse", *_peers(senders), room, reason.encode())

    def renew(self, senders: Sequence[Peer], room: int) -> None:
        self._call("receiver_renew", *_peers(senders), room)


def _options(options: Options) -> _Options:
    return _Options(
        struct_size=ctypes.sizeof(_Options),
        secret=options.secret,
        secret_bytes=len(options.secret),
        timeout_ms=round(options.timeout_seconds * 1000),
        lease_ms=round(options.lease_seconds * 1000),
        slot_bytes=options.slot_bytes,
        max_blocks=options.max_blocks,
        transports=options.transports.encode(),
        fabric_provider=options.fabric_provider.encode() or None,
        fabric_device=options.fabric_device.encode() or None,
        tls=options.tls,
        max_pairs=options.max_pairs,
    )


def _manifest(manifest: Manifest) -> _Manifest:
    return _Manifest(struct_size=ctypes.sizeof(_Manifest), **vars(manifest))


def _peer(peer: Peer) -> _Peer:
    return _Peer(peer.host.encode(), peer.port)


def _peers(peers: Sequence[Peer]) -> tuple[object, int]:
    return (_Peer * len(peers))(*map(_peer, peers)), len(peers)


def _pages(pages: Sequence[int]) -> tuple[object, int]:
    return (c_uint32 * len(pages)).from_buffer_copy(array("I", pages)), len(pages)
