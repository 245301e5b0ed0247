"""Sends one request, and returns the reply."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping

from benchtest.cancel import Cancel
from benchtest.chat.http import READ_BYTES, TRANSPORT_ERRORS, exchange
from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.route import CHAT, route
from benchtest.chat.reply import Reply
from benchtest.chat.stream import Delta
from benchtest.chat.target import Json, Target


def complete(
    target: Target,
    request: Json,
    *,
    on_delta: Callable[[Delta], object] | None = None,
    cancel: Cancel | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
) -> Reply:
    """Like `send`, but it streams and asks for the usage, unless `request` says otherwise."""
    if request.get("stream", True):
        request = {"stream": True, "stream_options": {"include_usage": True}, **request}
    return send(target, request, on_delta=on_delta, cancel=cancel, headers=headers, timeout_s=timeout_s)


def send(
    target: Target,
    request: Json,
    *,
    on_delta: Callable[[Delta], object] | None = None,
    cancel: Cancel | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
    protocol: WireProtocol = CHAT,
) -> Reply:
    """`request` is in `protocol`. A failure is the reply's `error`, never an exception.

    The target's other quirks are not applied: that is the meter's job.
    """
    if cancel and cancel.reason:  # or a connection attempt, which nothing interrupts, would be made first
        return Reply(error=cancel.reason)
    way = route(target, {"model": target.model, **request}, protocol)
    parser, translator = way.parser(), way.translator
    status = broken = None
    try:
        with exchange(
            way.url,
            json.dumps(way.body).encode(),
            headers={**target.headers_for(protocol.name), **(headers or {})},
            timeout_s=timeout_s,
            cancel=cancel,
        ) as call:
            status = call.response.status
            while not parser.done and (data := call.response.read1(READ_BYTES)):
                for delta in parser.feed(translator.feed(data) if translator else data):
                    if on_delta:
                        on_delta(delta)
    except TRANSPORT_ERRORS as error:
        broken = None if status else f"no answer from {target.base_url}: {error}"
    if translator:
        parser.feed(translator.finish())
    return parser.finish(status, (cancel and cancel.reason) or broken)
