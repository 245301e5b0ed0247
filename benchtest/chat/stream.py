"""Parses a reply, streamed or whole, from bytes cut anywhere. It never raises."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from benchtest.chat.reply import Reply, ToolCall, Usage
from benchtest.chat.target import Json

MAX_LINE_BYTES = 8 * 2**20
MAX_REPLY_CHARS = 16 * 2**20
MAX_TOOL_CALLS = 4096
MAX_EXTRAS = 16
CUT_OFF = "the reply was cut off: the connection closed before it was finished"
HANDED_OFF = (
    "the server handed the request to a cloud model, so the reply is not its own. "
    "Start it with --no-cloud-handoff"
)

# A chunk with only these keys, as nearly all are, holds no usage or timings.
_PLAIN_KEYS = frozenset(("id", "object", "created", "model", "system_fingerprint", "choices"))
_SKIPPED_LINES = (b":", b"id:", b"retry:")
# Nearly twice as quick as `json.loads`, which wraps it, and it runs for every token.
_scan_json = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


Reader = Callable[[Json], Iterable[Json | None]]
"""Gives an event, or a whole reply, of another protocol as chat chunks. None ends the reply."""


class CallPiece(NamedTuple):
    number: int
    id: str
    name: str
    arguments: str
    """Only what is new."""


class Delta(NamedTuple):
    """Some generated text; never empty."""

    kind: Literal["content", "reasoning", "tool"]
    text: str
    call: CallPiece | None = None


@dataclass
class _PartialCall:
    number: int
    index: object
    id: str
    name: str = ""
    arguments: io.StringIO = field(default_factory=io.StringIO)
    pieces: int = 0


class ReplyParser:
    def __init__(self, reader: Reader | None = None) -> None:
        self._reader = reader
        self.done = False
        """Nothing more is to be read: the stream said so, or broke a limit."""
        self.streamed = False
        self.opened = False
        """An event has come that is more than a keep-alive."""
        self.counted = 0
        """The output tokens so far, from a server that says so on its chunks."""
        self._pending = bytearray()
        self._body = bytearray()
        self._content, self._reasoning = io.StringIO(), io.StringIO()
        self._chars = 0
        self._calls: list[_PartialCall] = []
        self._extras: Json = {}
        self._model: str | None = None
        self._finish_reason: str | None = None
        self._error: str | None = None
        self._ended = self._handed_off = False

    @property
    def finished(self) -> bool:
        """The model has stopped writing, though the usage may be still to come."""
        return self._finish_reason is not None

    @property
    def in_line(self) -> bool:
        """The bytes so far end in the middle of a line."""
        return bool(self._pending)

    @property
    def failed(self) -> bool:
        return self._error is not None

    def feed(self, data: bytes) -> list[Delta]:
        deltas: list[Delta] = []
        lines = data.split(b"\n")
        rest = lines.pop()
        if lines and self._pending:
            lines[0] = bytes(self._pending) + lines[0]
            self._pending.clear()
        if rest:
            self._pending += rest
        for line in lines:
            if line and not self.done and line[:6] != b"event:":
                self._line(line, deltas)
        if len(self._pending) + len(self._body) > MAX_LINE_BYTES:
            self._give_up(f"the server sent a line or body of over {MAX_LINE_BYTES >> 20} MiB")
        elif self._chars > MAX_REPLY_CHARS:
            self._give_up(f"the server sent a reply of over {MAX_REPLY_CHARS:,} characters")
        return deltas

    def finish(self, http_status: int | None = 200, broken: str | None = None) -> Reply:
        """The reply, once the connection has ended. `broken` says why it ended, if not by itself."""
        self.feed(b"\n")
        body = _load(self._body)
        if isinstance(body, dict):
            self._read(body, [])
            self._ended = self._ended or (self._reader is None and bool(body.get("choices")))
        if self._handed_off:  # none of it may be counted, timed or graded
            return Reply(http_status=http_status, error=HANDED_OFF, streamed=self.streamed)
        text = self._body.decode(errors="replace").strip()[:500]
        error = self._error
        if http_status is not None and http_status != 200:
            error = f"HTTP {http_status}: {error or text or 'no message'}"
        elif error is None and not (self._ended or self._finish_reason):
            error = broken or (f"the reply is not a chat completion: {text}" if text else CUT_OFF)
        calls = (
            ToolCall(call.id or f"call_{number}", call.name, call.arguments.getvalue())
            for number, call in enumerate(self._calls)
        )
        return Reply(
            content=self._content.getvalue(),
            reasoning=self._reasoning.getvalue(),
            tool_calls=tuple(calls),
            finish_reason=self._finish_reason,
            usage=_usage(self._extras),
            model=self._model,
            http_status=http_status,
            error=error,
            extras=self._extras,
            logprobs=_logprobs(body),
            streamed=self.streamed,
        )

    def _give_up(self, error: str) -> None:
        self._error, self.done = self._error or error, True
        self._pending, self._body = bytearray(), bytearray()

    def _line(self, line: bytes, deltas: list[Delta]) -> None:
        if line.startswith(b"data:"):
            self.streamed = True
            event = _load(line[5:])
            if isinstance(event, dict):
                self._read(event, deltas)
            elif (payload := line[5:].strip()) == b"[DONE]":
                self.done = self._ended = True
            elif payload.startswith(b"{") and payload.endswith(b"}"):
                self._error = self._error or f"the server sent an event that is not JSON: {payload[:200]!r}"
        elif line.startswith(_SKIPPED_LINES) or not line.strip():
            return
        elif not self.streamed and not line.startswith(b"error:"):
            self._body += line + b"\n"
        elif isinstance(event := _load(line.removeprefix(b"error:")), dict):
            self._event({"error": event} if line.startswith(b"error:") else event, deltas)

    def _read(self, event: Json, deltas: list[Delta]) -> None:
        for chunk in self._reader(event) if self._reader else (event,):
            self.opened = True
            if chunk is None:
                self.done = self._ended = True
            else:
                self._event(chunk, deltas)

    def _event(self, event: Json, deltas: list[Delta]) -> None:
        choices = event.get("choices")
        if not _PLAIN_KEYS.issuperset(event) or event.get("object") == "error":
            self._beside_choices(event, choices)
        if not (choices and isinstance(choices, list) and isinstance(choice := choices[0], dict)):
            return
        if (reason := choice.get("finish_reason")) and isinstance(reason, str):
            self._finish_reason = reason
            if reason in ("error", "abort"):
                self._error = self._error or f'the server ended the reply with "{reason}"'
        delta = choice.get("delta") or choice.get("message")
        if not isinstance(delta, dict):
            return
        if self._chars and not choice.get("delta"):  # a closing `message` says the streamed text again
            delta = {"tool_calls": delta.get("tool_calls")}
        known = len(deltas)
        # Some servers fill both names with the same text.
        if text := delta.get("reasoning_content") or delta.get("reasoning") or delta.get("reasoning_text"):
            self._write("reasoning", text, deltas)
        if text := delta.get("content"):
            self._write("content", text, deltas)
        if (fragments := delta.get("tool_calls")) and isinstance(fragments, list):
            for fragment in fragments:
                if isinstance(fragment, dict) and (piece := self._tool_fragment(fragment)):
                    self._chars += len(piece.text)
                    deltas.append(piece)
        # A keep-alive chunk names a model too, so only a chunk with text is believed.
        if self._model is None and len(deltas) > known and isinstance(event.get("model"), str):
            self._model = event["model"]

    def _beside_choices(self, event: Json, choices: object) -> None:
        if problem := event.get("error") or (not choices and event.get("detail")):
            self._error = self._error or _message(problem)
        elif event.get("object") == "error":
            self._error = self._error or _message(event)
        if event.get("cloud_handoff"):  # Cactus
            self._error, self._handed_off = HANDED_OFF, True
        for key, value in event.items():
            has_room = key in self._extras or key == "usage" or len(self._extras) < MAX_EXTRAS
            if value and isinstance(value, dict) and has_room:
                self._extras[key] = value
        running = _count(event.get("timings"), "predicted_n") or _count(
            event.get("usage"), "completion_tokens"
        )
        if running and choices and not self.finished:
            self.counted = running

    def _write(self, kind: Literal["content", "reasoning"], text: object, deltas: list[Delta]) -> None:
        if isinstance(text, str):
            self._chars += (self._content if kind == "content" else self._reasoning).write(text)
            deltas.append(Delta(kind, text))
        elif isinstance(text, list):
            for part in text:
                if words := _part_text(part):
                    is_thought = isinstance(part, dict) and part.get("type") in ("thinking", "reasoning")
                    self._write("reasoning" if is_thought else kind, words, deltas)

    def _tool_fragment(self, fragment: Json) -> Delta | None:
        function = fragment["function"] if isinstance(fragment.get("function"), dict) else {}
        index, call_id, name = fragment.get("index"), _text(fragment.get("id")), _text(function.get("name"))
        arguments = function.get("arguments")
        arguments = json.dumps(arguments) if isinstance(arguments, dict) else _text(arguments)
        if arguments.startswith("{") and any(
            _repeats(c, index, call_id, name, arguments) for c in self._calls
        ):
            return None
        call = next((c for c in reversed(self._calls) if index is None or c.index == index), None)
        if call is None or _starts_another(call, call_id, name):
            if len(self._calls) >= MAX_TOOL_CALLS:
                self._give_up(f"the server sent over {MAX_TOOL_CALLS} tool calls in one reply")
                return None
            call = _PartialCall(len(self._calls), index, call_id)
            self._calls.append(call)
        new_name = "" if call.name else name
        call.id, call.name = call.id or call_id, call.name or name
        call.pieces += bool(call.arguments.write(arguments))
        piece = CallPiece(call.number, call.id, call.name, arguments)
        return Delta("tool", new_name + arguments, piece) if new_name or arguments else None


def _repeats(call: _PartialCall, index: object, call_id: str, name: str, arguments: str) -> bool:
    """Some servers send a call's arguments in pieces, and then once more, whole."""
    is_same = call_id == call.id if call_id and call.id else call.pieces > 1 and index in (None, call.index)
    whole = _load(arguments.encode(errors="replace")) if is_same and name in ("", call.name) else None
    return whole is not None and whole == _load(call.arguments.getvalue().encode(errors="replace"))


def _starts_another(call: _PartialCall, call_id: str, name: str) -> bool:
    """Servers reuse index 0, leave out ids, and repeat names, so no one field tells calls apart."""
    if call_id and call.id:
        return call_id != call.id and bool(name)
    return bool(name and call.name) and (
        name != call.name or _load(call.arguments.getvalue().encode()) is not None
    )


def _load(data: bytes | bytearray) -> Any:
    text = data.strip().decode("utf-8", "replace")
    try:
        value, end = _scan_json(text, 0)
    except (StopIteration, ValueError, RecursionError):
        return None
    return value if end == len(text) else None


def _logprobs(body: object) -> tuple[Json, ...]:
    match body:
        case {"choices": [{"logprobs": {"content": list(entries)}}, *_]}:
            return tuple(entry if isinstance(entry, dict) else {} for entry in entries)
    return ()


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _part_text(part: object) -> str:
    """Of one part of a list of content. Mistral's thinking part holds a list of text parts."""
    if not isinstance(part, dict):
        return _text(part)
    inner = part.get("text") or part.get("thinking") or part.get("reasoning")
    if isinstance(inner, list):
        return "".join(_text(item.get("text") if isinstance(item, dict) else item) for item in inner)
    return _text(inner)


def _message(problem: object) -> str:
    if isinstance(problem, dict) and isinstance(problem.get("message"), str):
        problem = problem["message"]
    return (problem if isinstance(problem, str) and problem else json.dumps(problem))[:2000]


def _count(parent: object, key: str) -> int | None:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if type(value) is int and 0 <= value < 2**40 else None


def _usage(extras: Json) -> Usage:
    usage, timings = extras.get("usage", {}), extras.get("timings")
    cache_counts = (
        _count(usage.get("prompt_tokens_details"), "cached_tokens"),
        _count(usage, "prompt_cache_hit_tokens"),
        _count(timings, "cache_n"),
        _count(extras.get("mtplx_stats"), "cached_tokens"),
    )
    cached = max((count for count in cache_counts if count is not None), default=None)
    prompt, output = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    reasoning = _count(usage.get("completion_tokens_details"), "reasoning_tokens")
    reasoning = _count(usage, "reasoning_tokens") if reasoning is None else reasoning
    if not usage and _count(timings, "cache_n") is not None:  # llama-server's, on a reply that was cut short
        prompt, output = (_count(timings, "prompt_n") or 0) + (cached or 0), _count(timings, "predicted_n")
    # Some servers leave cached tokens out of the prompt's count, or reasoning out of the output's.
    rest = (_count(usage, "total_tokens") or 0) - (prompt or 0) - (output or 0)
    if prompt is not None and cached and (cached > prompt or rest == cached):
        prompt, rest = prompt + cached, rest - cached
    if output is not None and prompt and rest > 0:
        output, reasoning = output + rest, reasoning or rest
    elif output is not None and reasoning and reasoning > output:
        output += reasoning
    return Usage(prompt or None, cached, output, reasoning)
