"""The meter: a loopback server that lives for one cell, and through which all its calls pass."""

from __future__ import annotations

import contextlib
import itertools
import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from benchtest.cancel import Cancel
from benchtest.chat.client import complete
from benchtest.chat.http import Link
from benchtest.chat.protocols.base import WireProtocol, as_object
from benchtest.chat.protocols.route import (
    CHAT,
    MESSAGES,
    PROTOCOLS,
    RESPONSES,
    protocol_at,
    route,
    server_protocol,
)
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json, Target
from benchtest.errors import InputError
from benchtest.files import parse_json
from benchtest.meter import side_routes
from benchtest.meter.head import read_head
from benchtest.meter.ledger import Ledger, Observed
from benchtest.meter.listener import Listener
from benchtest.meter.relay import Relay, json_response, whole_response
from benchtest.meter.request import RequestPolicy, adjust, translated, verbatim
from benchtest.meter.trace import TraceWriter
from benchtest.records.run import Call
from benchtest.text import listed

MAX_REQUEST_BYTES = 32 * 2**20
TAIL_CHARS = 3000
_RECENT_CALLS = 64
_TICKET_HEADER = "x-benchtest-ticket"
_BETA_HEADER = "anthropic-beta"


class _Incoming(NamedTuple):
    protocol: WireProtocol
    request: Json
    headers: Mapping[str, str]
    client: socket.socket
    link: Link
    """To the server."""


class _Ticket:
    """Ties one of benchtest's own requests to its record."""

    def __init__(self, label: str, cold: bool) -> None:
        self.label, self.cold = label, cold
        self.call: Call | None = None
        self.closed = threading.Event()


class Meter:
    """Listens from construction until `close`, after which `calls` is final."""

    def __init__(
        self,
        upstream: Target,
        policy: RequestPolicy,
        trace_path: Path | None = None,
        on_call: Callable[[Call], None] = lambda _: None,
        port: int = 0,
    ) -> None:
        if policy.verbatim:  # Ollama's own route has other defaults for sampling
            upstream = replace(upstream, quirks=replace(upstream.quirks, has_ollama_route=False))
        self._upstream, self._policy, self._on_call = upstream, policy, on_call
        self._ledger = Ledger(policy, upstream.quirks)
        self._trace = TraceWriter(trace_path) if trace_path else None
        self._lock = threading.Lock()
        self._closing = Cancel()
        self._indexes = itertools.count()
        self._tickets: dict[str, _Ticket] = {}
        self.origin = time.perf_counter()
        """What calls' start times count from."""
        self.changes: dict[str, None] = {}
        """Each change made to requests, in the order first made."""
        self.first_request: Json | None = None
        self.last_reply: Reply | None = None
        self.refusal: str | None = None
        """Why the meter itself turned a request down, if no call has begun since."""
        self.trace_ending: str | None = None
        """Set once the trace takes no more calls, which are still measured."""
        self.tail = ""
        self.streamed_chars = 0

        self._listener = Listener(port, self._serve)
        self.target = Target(f"http://127.0.0.1:{self._listener.port}/v1", _plain_name(upstream.model))

    @property
    def calls(self) -> tuple[Call, ...]:
        with self._lock:
            return self._ledger.calls()

    def calls_beside(self, call: Call) -> tuple[Call, ...]:
        """`call` and those that it overlapped, judged by the latest alone, which stays quick all day."""
        with self._lock:
            latest = self._ledger.calls(_RECENT_CALLS)
        return tuple(each for each in latest if each.start_s + each.duration_s >= call.start_s)

    def ask(self, request: Json, cancel: Cancel, label: str = "", cold: bool = False) -> tuple[Reply, Call]:
        """Call the model as any other client would, and get its record too. Take rates from `calls`."""
        ticket = _Ticket(label, cold)
        name = str(id(ticket))
        self._tickets[name] = ticket
        with cancel.calling(self.interrupt):
            reply = complete(self.target, request, cancel=cancel, headers={_TICKET_HEADER: name})
            if self._tickets.pop(name, None) is None:  # a handler took it, and will close it
                ticket.closed.wait()
        call = ticket.call or Call(index=-1, start_s=0, duration_s=0, label=label, error=reply.error)
        return replace(reply, error=call.error or reply.error), call

    def is_busy(self) -> bool:
        return self._listener.is_busy

    def interrupt(self) -> None:
        """End the calls under way, and refuse more. It does not block."""
        self._closing.set("the cell has ended")

    def close(self) -> None:
        self.interrupt()
        self._listener.close()

    def _serve(self, connection: socket.socket) -> None:
        def hang_up() -> None:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

        with (
            self._closing.calling(hang_up),
            contextlib.suppress(OSError),
            connection.makefile("rb") as stream,
        ):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not self._closing.is_set:
                _Handler(self, connection, stream).answer()

    def _post(self, incoming: _Incoming) -> None:
        ticket = self._tickets.pop(incoming.headers.get(_TICKET_HEADER, ""), None) or _Ticket("", cold=False)
        self.refusal = None
        try:
            ticket.call = self._record(self._observe(incoming, ticket), incoming.request)
            self._on_call(ticket.call)
        finally:
            ticket.closed.set()

    def _observe(self, incoming: _Incoming, ticket: _Ticket) -> Observed:
        protocol, request, headers, client, link = incoming
        index, quirks = next(self._indexes), self._upstream.quirks
        spoken = server_protocol(quirks, protocol)
        # What is translated is adjusted as a chat request. The rest is read as one only after the reply.
        form = protocol if spoken is protocol else CHAT
        if self._policy.verbatim:
            given = request if spoken is protocol else translated(request, quirks, protocol)
            sent, changes = verbatim(given, self._upstream, form)
        else:
            given = request if spoken is protocol else protocol.to_chat(request)
            sent, changes = adjust(given, self._upstream, self._policy, form)
        way = route(self._upstream, sent, form)
        relay = Relay(self._upstream, way, client, self._closing, self._add_text)
        asks_usage = as_object(request.get("stream_options")).get("include_usage")
        relay.hides_usage = (
            self._policy.verbatim and spoken is CHAT and bool(sent.get("stream")) and not asks_usage
        )
        betas = headers.get(_BETA_HEADER) if form is MESSAGES else None
        reply = relay.run(protocol, request, {_BETA_HEADER: betas} if betas else {}, link)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_WR)  # the client need not wait for the bookkeeping
        if spoken is not protocol:
            changes.insert(0, f"translated {protocol.title} to {spoken.title}")
            changes += (f"left out the tool {name[:80]}" for name in protocol.lost_in_chat(request))
        if way.url.endswith("/api/chat"):
            changes.append("sent requests with tools to /api/chat, which gives the server's timings")
        self.changes.update(dict.fromkeys(changes))
        if form is RESPONSES and quirks.kept_tokens and not reply.usage.cached_tokens:
            reply = replace(reply, usage=replace(reply.usage, cached_tokens=None))  # the 0 is the protocol's
        self._add_text("\n\n" if relay.arrivals.first_kind else "")
        return Observed(
            index=index,
            label=ticket.label,
            cold=ticket.cold,
            request=form.to_chat(given),
            reply=reply,
            arrivals=relay.arrivals,
            streamed=relay.streamed,
            interrupted=relay.interrupted,
            start_s=relay.sent_at - self.origin,
            duration_s=relay.ended_at - relay.sent_at,
            protocol=protocol.name,
            translated=spoken is not protocol,
        )

    def _record(self, seen: Observed, original: Json) -> Call:
        with self._lock:
            call = self._ledger.enter(seen)
            self.last_reply = seen.reply
            if seen.index == 0:
                self.first_request = seen.request
            try:
                if self._trace:
                    self._trace.add(seen.index, original, seen.reply, PROTOCOLS[seen.protocol])
            except OSError as error:  # the measurement matters more
                self._trace = None
                self.trace_ending = f"The trace ends before call {seen.index + 1}: {error.strerror}."
        return call

    def _add_text(self, text: str) -> None:
        self.tail = (self.tail + text)[-TAIL_CHARS:]
        self.streamed_chars += len(text)


def _plain_name(model: str) -> str:
    """Some servers' model id is a path, which an agent would put in its prompt."""
    return "model" if model.startswith("/") or not model else model


class _Handler:
    """Answers the one request of a connection."""

    def __init__(self, meter: Meter, client: socket.socket, stream: BinaryIO) -> None:
        self._meter, self._client, self._stream = meter, client, stream
        self._route = ""

    def answer(self) -> None:
        try:
            method, self._route, self._headers = read_head(self._stream)
        except InputError as error:
            return self._fail(400, str(error))
        # The meter adds the endpoint's key, so a web page must not be able to use it.
        host = self._headers.get("host", "").partition(":")[0]
        if "origin" in self._headers or host not in ("127.0.0.1", "localhost"):
            self._fail(403, "the meter serves programs on this machine, and no web page")
        elif method == "POST":
            self._post()
        elif method == "GET":
            self._get()
        elif method == "HEAD":
            self._client.sendall(whole_response(200, b""))
        else:
            self._fail(501, "the meter takes POST, GET and HEAD")

    def _get(self) -> None:
        if "upgrade" in self._headers:  # on this status Codex does without its WebSocket
            self._fail(426, "the meter takes plain HTTP requests")
        elif listing := side_routes.models(self._route, self._meter.target.model):
            self._client.sendall(json_response(200, listing))
        else:
            self._fail(404, "no route")

    def _post(self) -> None:
        if (body := self._body()) is None:
            return
        meter, counted = self._meter, side_routes.counted_protocol(self._route)
        if not (protocol := counted or protocol_at(self._route)):
            routes = listed([f"/v1{each.path}" for each in PROTOCOLS.values()])
            return self._refuse(404, f"it asked for {self._route[:80]}, and only {routes} are metered")
        if not counted:
            # Connecting comes first, so that the server accepts while the request is read and adjusted.
            with contextlib.closing(Link(meter._upstream.base_url)) as link:
                if request := self._request(protocol, body):
                    meter._post(_Incoming(protocol, request, self._headers, self._client, link))
        elif request := self._request(protocol, body):
            self._client.sendall(json_response(200, side_routes.token_count(protocol, request)))

    def _request(self, protocol: WireProtocol, body: bytes) -> Json | None:
        is_translated = server_protocol(self._meter._upstream.quirks, protocol) is not protocol
        try:
            request: Json = parse_json(body, "the request")
            problem = protocol.problem_with(request, is_translated)
        except InputError as error:
            problem = str(error)
        if problem:
            self._refuse(400, problem)
            return None
        return request

    def _body(self) -> bytes | None:
        length = self._headers.get("content-length", "")
        if not length.isdecimal():
            self._refuse(411, "the request has no Content-Length")
        elif len(length) > 10 or int(length) > MAX_REQUEST_BYTES:
            self._refuse(413, f"a request may be at most {MAX_REQUEST_BYTES >> 20} MiB")
        else:
            if self._headers.get("expect", "").lower() == "100-continue":
                self._client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            if len(body := self._stream.read(int(length))) == int(length):
                return body
        return None

    def _refuse(self, status: int, problem: str) -> None:
        """It is no call, as the server never saw it. Agents try side routes, and do without them."""
        if protocol_at(self._route) or not self._meter.last_reply:
            self._meter.refusal = problem
        self._fail(status, f"benchtest refused the request: {problem}")

    def _fail(self, status: int, message: str) -> None:
        protocol = MESSAGES if MESSAGES.path in self._route else CHAT
        self._client.sendall(json_response(*protocol.writer({}).error(status, message)))
