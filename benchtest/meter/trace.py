"""A cell's requests and replies, with each message stored once.

One JSON object a line. `{"piece": VALUE}` defines the next piece, counted from 0: a message, or a list
of tools. A call's line names its messages as ranges of pieces, so a conversation that only grows costs
one range, however long it is. Requests are the client's own, before the meter's changes.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchtest.chat.reply import Reply
from benchtest.chat.target import Json
from benchtest.errors import InputError
from benchtest.files import parse_json, read_bytes

TRACE_NAME = "trace.jsonl"
MAX_TRACE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class TracedCall:
    index: int
    request: Json
    reply: Json


class TraceWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._numbers: dict[bytes, int] = {}
        self._size_bytes = 0

    def add(self, index: int, request: Json, reply: Reply) -> None:
        lines: list[str] = []
        ranges: list[list[int]] = []
        for message in request.get("messages", ()):
            number = self._number(message, lines)
            if ranges and ranges[-1][1] == number:
                ranges[-1][1] += 1
            else:
                ranges.append([number, number + 1])
        record = {
            "call": index,
            "messages": ranges,
            "tools": self._number(request["tools"], lines) if request.get("tools") else None,
            "options": {key: value for key, value in request.items() if key not in ("messages", "tools")},
            "reply": {
                "content": reply.content,
                "reasoning": reply.reasoning,
                "tool_calls": [asdict(call) for call in reply.tool_calls],
                "finish_reason": reply.finish_reason,
                "error": reply.error,
            },
        }
        text = "\n".join([*lines, json.dumps(record), ""])
        self._size_bytes += len(text)
        if self._size_bytes <= MAX_TRACE_BYTES:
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
    for number, line in enumerate(read_bytes(path, MAX_TRACE_BYTES).split(b"\n")[:-1], 1):
        record = parse_json(line, f"{path}, line {number}")
        try:
            if "piece" in record:
                pieces.append(record["piece"])
                continue
            messages = [message for start, end in record["messages"] for message in pieces[start:end]]
            tools = {} if record["tools"] is None else {"tools": pieces[record["tools"]]}
            call = TracedCall(
                record["call"], {**record["options"], "messages": messages, **tools}, record["reply"]
            )
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{path}, line {number} is damaged. Run the cell again for a new trace."
            ) from None
        yield call
