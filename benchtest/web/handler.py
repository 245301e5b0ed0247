"""What the two origins share: the guards on every request, the body limit, and errors as JSON."""

from __future__ import annotations

import contextlib
import errno
import socket
import sys
import traceback
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from benchtest.errors import InputError
from benchtest.files import MAX_FILE_BYTES
from benchtest.frameworks.ports import is_listening
from benchtest.web.guard import Guard, check_json, check_same_origin
from benchtest.web.messages import RefusedError, Response, as_error, as_json

if TYPE_CHECKING:
    from benchtest.web.app import App

# A client that neither sends nor reads for this long is dropped, so that it cannot keep its thread.
SOCKET_TIMEOUT_S = 20
_DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    # Asks for a process per origin, so that an artifact's endless loop does not freeze the dashboard.
    "Origin-Agent-Cluster": "?1",
}


class Listener(ThreadingTCPServer):
    """Not HTTPServer, whose reverse DNS look-up can hold the launch for half a minute on a Mac."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128
    app: App
    guard: Guard
    artifact_port: int

    def __init__(self, host: str, port: int, handler: type[Handler]) -> None:
        # macOS lets a bind to one address succeed beside another's bind to all, and take its traffic.
        if sys.platform == "darwin" and port and host != "::1" and is_listening(port):
            raise OSError(errno.EADDRINUSE, "Address already in use")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)

    @property
    def port(self) -> int:
        return int(self.server_address[1])


class Handler(BaseHTTPRequestHandler):
    server: Listener
    timeout = SOCKET_TIMEOUT_S
    disable_nagle_algorithm = True
    has_answered = False

    def answer(self, path: str, query: Mapping[str, str]) -> Response | None:
        """Return the response, or None after streaming one."""
        raise NotImplementedError

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # the client went away, or stopped reading
            super().handle()

    def do_GET(self) -> None:
        try:
            response = self._guarded_answer()
        except (InputError, OSError) as error:
            response = as_error(error)
        except Exception as error:  # a bug in one route must not look like a lost connection
            traceback.print_exc()
            response = as_json({"error": f"benchtest failed: {error!r}. Please report this bug."}, 500)
        if response and not self.has_answered:
            length = {"Content-Length": str(len(response.body))}
            self.begin(response.status, response.content_type, {**length, **response.headers})
            if self.command != "HEAD":
                self.wfile.write(response.body)

    do_POST = do_DELETE = do_PUT = do_PATCH = do_HEAD = do_OPTIONS = do_GET

    def begin(self, status: int, content_type: str, headers: Mapping[str, str] | None = None) -> None:
        self.has_answered = True
        self.send_response(status)
        for name, value in {**_DEFAULT_HEADERS, "Content-Type": content_type, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def version_string(self) -> str:
        return "benchtest"

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal stays quiet, and the token stays out of it."""

    def _guarded_answer(self) -> Response | None:
        guard = self.server.guard
        # Read first: closing a socket with a body unread resets it, and the client loses the refusal.
        self.body = self._read_body()
        self.host_name = guard.host_name(self.headers)
        path, _, query_text = self.path.partition("?")
        query = dict(parse_qsl(query_text))
        if path == "/" and guard.is_token(query.get("token", "")):
            return Response(b"", status=303, headers={"Location": "/", "Set-Cookie": guard.cookie()})
        guard.check_token(self.headers)
        if self.command not in ("GET", "HEAD"):
            check_same_origin(self.headers)
            check_json(self.headers)
        return self.answer(path, query)

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal():
            raise RefusedError(411, "Send the body whole, with a Content-Length.")
        if len(length) > 12 or int(length) > MAX_FILE_BYTES:
            raise RefusedError(
                413, f"The body is over the limit of {MAX_FILE_BYTES // 2**20} MiB. Send less."
            )
        return self.rfile.read(int(length))
