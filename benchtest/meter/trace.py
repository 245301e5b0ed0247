"""A cell's requests and replies, with each message stored once.

One JSON object a line. `{"piece": VALUE}` defines the next piece, counted from 0: a message, a list of tools
or a system text. A call's line names its messages as ranges of pieces, so a conversation that only grows
costs one range, however long it is. Requests are the client's own, in its protocol, before any change.
"""

from __future__ import annotations

import collections
import errno
import hashlib
import io
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchtest.chat.protocols.base import WireProtocol, without
from benchtest.chat.protocols.route import CHAT, PROTOCOLS
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json, ProtocolName
from benchtest.errors import InputError
from benchtest.files import parse_json, read_bytes

TRACE_NAME = "trace.jsonl"
MAX_TRACE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class TracedCall:
    index: int
    request: Json
    """In the form of chat completions, as the reply is."""
    reply: Json
    protocol: ProtocolName = "chat"
    original: Json = field(default_factory=dict)
    """The request as the client sent it, in `protocol`."""


class TraceWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._numbers: dict[bytes, int] = {}
        self._size_bytes = 0

    def add(self, index: int, request: Json, reply: Reply, protocol: WireProtocol = CHAT) -> None:
        lines: list[str] = []
        ranges: list[list[int]] = []
        turns, system = request.get(protocol.turns_key), request.get(protocol.system_key or "")
        pieced = ("tools", protocol.system_key or "", protocol.turns_key if isinstance(turns, list) else "")
        for message in turns if isinstance(turns, list) else ():
            number = self._number(message, lines)
            if ranges and ranges[-1][1] == number:
                ranges[-1][1] += 1
            else:
                ranges.append([number, number + 1])
        record = {
            "call": index,
            "messages": ranges,
            "tools": self._number(request["tools"], lines) if request.get("tools") else None,
            "options": without(request, *pieced),
            "reply": {
                "content": reply.content,
                "reasoning": reply.reasoning,
                "tool_calls": [asdict(call) for call in reply.tool_calls],
                "finish_reason": reply.finish_reason,
                "error": reply.error,
            },
        }
        if protocol is not CHAT:
            record |= {"protocol": protocol.name, "system": self._number(system, lines) if system else None}
        text = "\n".join([*lines, json.dumps(record), ""])
        self._size_bytes += len(text)
        if self._size_bytes > MAX_TRACE_BYTES:
            raise OSError(errno.EFBIG, f"it has reached {MAX_TRACE_BYTES >> 20} MiB")
        with self._path.open("a", encoding="ascii") as file:
            file.write(text)

    def _number(self, value: object, lines: list[str]) -> int:
        line = json.dumps({"piece": value})
        digest = hashlib.sha256(line.encode()).digest()
        if digest not in self._numbers:
            self._numbers[digest] = len(self._numbers)
            lines.append(line)
        return self._numbers[digest]


def read_trace(path: Path) -> Iterator[TracedCall]:
    """The calls in the order in which they ended. A last line that a crash cut short is left out."""
    pieces: list[Any] = []
    held: dict[int, list[Any]] = collections.defaultdict(list)
    for number, line in enumerate(io.BytesIO(read_bytes(path, MAX_TRACE_BYTES)), 1):
        if not line.endswith(b"\n"):
            return
        record = parse_json(line, f"{path}, line {number}")
        try:
            if "piece" in record:
                pieces.append(record["piece"])
                continue
            call = _call(record, pieces)
            if call.request is not call.original:
                _share(call.request, held)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{path}, line {number} is damaged. Run the cell again for a new trace."
            ) from None
        yield call


def _call(record: Json, pieces: list[Any]) -> TracedCall:
    protocol = PROTOCOLS[record.get("protocol", CHAT.name)]
    turns = [message for start, end in record["messages"] for message in pieces[start:end]]
    request = {**record["options"]}
    request.setdefault(protocol.turns_key, turns)  # a Responses input may be one string
    for key, number in (("tools", record["tools"]), (protocol.system_key, record.get("system"))):
        if number is not None:
            request[key] = pieces[number]
    return TracedCall(record["call"], protocol.to_chat(request), record["reply"], protocol.name, request)


def _share(request: Json, held: dict[int, list[Any]]) -> None:
    """Each translation is a copy. Equal parts are held once, by position, so that a long trace fits."""

    def earliest(at: int, value: Any) -> Any:
        same = next((each for each in reversed(held[at]) if each == value), value)
        if same is value:
            held[at].append(value)
        return same

    request["messages"] = [earliest(at, message) for at, message in enumerate(request["messages"])]
    if "tools" in request:
        request["tools"] = earliest(-1, request["tools"])
