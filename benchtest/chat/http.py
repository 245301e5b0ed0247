"""HTTP with no proxy, no redirect and no hidden time-out: urllib would send localhost to the user's proxy."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchtest.cancel import Cancel

CONNECT_TIMEOUT_S = 4  # short enough for Stop, which cannot interrupt a connect
MAX_BODY_BYTES = 16 * 2**20
READ_BYTES = 65536
MAC_CERTIFICATES = Path("/etc/ssl/cert.pem")

TRANSPORT_ERRORS = (OSError, http.client.HTTPException)


@dataclass(frozen=True)
class Exchange:
    response: http.client.HTTPResponse
    sock: socket.socket
    sent_at: float
    """`time.perf_counter()` as the request left, after connecting."""


def tls_context() -> ssl.SSLContext:
    """python.org's Mac build comes with no root certificates, so there the system's own are used."""
    own = ssl.get_default_verify_paths()
    lacks_roots = not (own.cafile or own.capath) and MAC_CERTIFICATES.is_file()
    return ssl.create_default_context(cafile=MAC_CERTIFICATES if lacks_roots else None)


class Link:
    """A connection for one exchange. It may be made ahead, so that the server gets ready meanwhile."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._made: http.client.HTTPConnection | Exception
        try:
            self._made = (
                http.client.HTTPSConnection(parts.netloc, timeout=CONNECT_TIMEOUT_S, context=tls_context())
                if parts.scheme == "https"
                else http.client.HTTPConnection(parts.netloc, timeout=CONNECT_TIMEOUT_S)
            )
            self._made.connect()
        except TRANSPORT_ERRORS as error:
            self._made = error

    def connection(self) -> http.client.HTTPConnection:
        if isinstance(self._made, Exception):
            raise self._made
        return self._made

    def close(self) -> None:
        if not isinstance(self._made, Exception):
            self._made.close()


@contextlib.contextmanager
def exchange(
    url: str,
    body: bytes | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
    cancel: Cancel | None = None,
    link: Link | None = None,
) -> Iterator[Exchange]:
    """POST `body` as JSON, or GET without one. Raises one of TRANSPORT_ERRORS."""
    parts = urlsplit(url)
    with contextlib.closing(link or Link(url)) as link:
        connection = link.connection()
        sock = connection.sock
        sock.settimeout(timeout_s)

        def hang_up() -> None:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # below TLS, whose state another thread uses

        # A neutral agent name: MTPLX changes its sampling for clients that it recognises.
        sent = {"User-Agent": "benchtest", "Content-Type": "application/json", **(headers or {})}
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        with (cancel or Cancel()).calling(hang_up):
            sent_at = time.perf_counter()
            connection.request("GET" if body is None else "POST", path, body, sent)
            with connection.getresponse() as response:
                yield Exchange(response, sock, sent_at)


@dataclass(frozen=True)
class Fetched:
    status: int
    headers: dict[str, str]
    """With lower-case names."""
    json: Any
    """None when the body is not JSON."""


def fetch(
    url: str,
    body: Any = None,
    *,
    headers: Mapping[str, str] | None = None,
    timeout_s: float = 3,
    cancel: Cancel | None = None,
) -> Fetched | None:
    """A short JSON request, such as a health check. None when nothing answers."""
    data = None if body is None else json.dumps(body).encode()
    try:
        with exchange(url, data, headers=headers, timeout_s=timeout_s, cancel=cancel) as call:
            text = call.response.read(MAX_BODY_BYTES)
    except TRANSPORT_ERRORS:
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    return Fetched(call.response.status, {k.lower(): v for k, v in call.response.getheaders()}, value)
