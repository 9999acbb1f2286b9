"""A plain HTTP client that shows exactly what was on the wire."""

import http.client
import json
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import urlsplit

TIMEOUT_S = 120

Headers = dict[str, str] | None


class Call:
    """One request on a connection of its own. It is sent at once, and read when asked."""

    def __init__(self, url: str, body: Any = None, headers: Headers = None) -> None:
        parts = urlsplit(url)
        target = url.split(parts.netloc, 1)[1]
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        kind = (
            http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        )
        self._connection = kind(parts.netloc, timeout=TIMEOUT_S)
        headers = {"Content-Type": "application/json"} | (headers or {})
        self._connection.request("GET" if data is None else "POST", target, data, headers)
        self._response: http.client.HTTPResponse | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._response:
            self._response.close()
        self._connection.close()

    @property
    def response(self) -> http.client.HTTPResponse:
        if self._response is None:
            self._response = self._connection.getresponse()
        return self._response

    def events(self) -> Iterator[Any]:
        """Each event's JSON, or the text [DONE]. Bytes that are not UTF-8 raise."""
        for raw in self.response:
            if raw.startswith(b"data: "):
                data = raw[6:].decode().rstrip("\n")
                yield data if data == "[DONE]" else json.loads(data)


def fetch_text(url: str, body: Any = None, headers: Headers = None) -> tuple[int, str]:
    with Call(url, body, headers) as call:
        return call.response.status, call.response.read().decode()


def fetch(url: str, body: Any = None, headers: Headers = None) -> tuple[int, Any]:
    status, text = fetch_text(url, body, headers)
    return status, json.loads(text) if text else None


def fetch_ok(url: str, body: Any = None, headers: Headers = None) -> Any:
    status, reply = fetch(url, body, headers)
    if status != 200:
        raise RuntimeError(f"{url} answered {status}: {reply}")
    return reply
