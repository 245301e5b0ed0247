"""A request as a chat template sees it, and how it differs from an earlier one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchtest.chat.protocols.base import as_objects
from benchtest.chat.thinking import after_reasoning
from benchtest.codec import Json
from benchtest.meter.text import common_chars, estimate_tokens, message_text
from benchtest.records.findings import Excerpt
from benchtest.text import clipped

OPENING_ROLES = ("tools", "system")
CONTEXT_CHARS = 60
QUOTED_CHARS = 240
# Bounds the memory of a long session. A message that was forgotten is only read again.
_MAX_KNOWN_MESSAGES = 8192
_ROLES = (("developer", "system"), *((role, role) for role in ("system", "assistant", "tool")))
_SENTENCE = re.compile(r"[^\n.]+[\n.]*")
_WORD = re.compile(r"[\w:./-]{0,40}")


class Part(NamedTuple):
    """One message, or the list of tools."""

    role: str
    text: str
    size: int
    """In estimated tokens. Only their shares are used, as the server's counts give the scale."""


def _part(role: str, text: str) -> Part:
    return Part(role, text, estimate_tokens(text) + 1)


class Prompt:
    def __init__(self, parts: Sequence[Part], reasoning: Sequence[int]) -> None:
        self.parts = tuple(parts)
        self.reasoning = tuple(reasoning)
        """The size of the reasoning in each part, which the text leaves out as many templates do."""
        self.size = size_of(parts)
        self.tools, self.system = (
            next((p.text for p in parts[:2] if p.role == r), "") for r in OPENING_ROLES
        )

    def last(self, role: str) -> int:
        """The position of the last part with this role, or -1."""
        return next((at for at in reversed(range(len(self.parts))) if self.parts[at].role == role), -1)


class PromptReader:
    """A trace gives the same object for a message each time that it was sent, so each is read once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, Part, int]] = {}

    def read(self, request: Json) -> Prompt:
        if len(self._known) > _MAX_KNOWN_MESSAGES + len(request["messages"]):
            self._known.clear()
        pieces = [request["tools"]] * bool(tools_of(request)) if "tools" in request else []
        found = [self._known.get(id(piece)) or self._learn(piece) for piece in pieces + request["messages"]]
        return Prompt([part for _, part, _ in found], [size for _, _, size in found])

    def _learn(self, piece: Json | list[Json]) -> tuple[object, Part, int]:
        if isinstance(piece, list):
            lines = (json.dumps(tool, ensure_ascii=False) for tool in tools_of({"tools": piece}))
            part, reasoning = _part("tools", "\n".join(lines)), 0
        else:
            part, reasoning = _message(piece)
        return self._known.setdefault(id(piece), (piece, part, reasoning))


def _message(message: Json) -> tuple[Part, int]:
    """A list of text parts reads as its text, wherever its `cache_control` is."""
    role = next((plain for name, plain in _ROLES if name == message.get("role")), "user")
    text = message_text(message)
    if role != "assistant":
        return _part(role, text), 0
    answer = after_reasoning(text)
    thought = text.removesuffix(answer) + str(
        message.get("reasoning_content") or message.get("reasoning") or ""
    )
    calls = (f"\n{name}({arguments}) {call_id}" for call_id, name, arguments in calls_of(message))
    return _part(role, answer.strip() + "".join(calls)), estimate_tokens(thought)


def tools_of(request: Json) -> list[Json]:
    """The `function` of each tool that is offered."""
    return [
        function
        for tool in as_objects(request.get("tools"))
        for function in as_objects([tool.get("function")])
    ]


def calls_of(message: Json) -> list[tuple[str, str, str]]:
    """The id, name and arguments of each tool call."""
    return [
        (str(call.get("id", "")), str(function.get("name")), str(function.get("arguments")))
        for call in as_objects(message.get("tool_calls"))
        for function in as_objects([call.get("function")])
    ]


def size_of(parts: Iterable[Part]) -> int:
    return sum(part.size for part in parts)


@dataclass(frozen=True)
class Overlap:
    """What a prompt has of an earlier one."""

    parts: int
    """How many they open with alike."""
    opening_size: float
    """Up to the first difference."""
    later_size: float
    """Of the earlier prompt, what comes again after that difference, where no cache can reach it."""

    @property
    def size(self) -> float:
        return self.opening_size + self.later_size


def overlap(old: Prompt, new: Prompt) -> Overlap:
    if new.parts[: len(old.parts)] == old.parts:
        return Overlap(len(old.parts), old.size, 0)
    same = next(
        (at for at, (a, b) in enumerate(zip(old.parts, new.parts, strict=False)) if a != b), len(new.parts)
    )
    opening, later, rest = float(size_of(old.parts[:same])), 0.0, set(new.parts[same:])
    for at, part in enumerate(old.parts[same:], same):
        edited = new.parts[at] if at < len(new.parts) and new.parts[at].role == part.role else None
        if part in rest:
            later += part.size
        elif edited and (at in (same, len(old.parts) - 1) or part.role in OPENING_ROLES):
            start = common_chars(part.text, edited.text) if at == same else 0
            if start == len(part.text) and same == len(old.parts) - 1:  # its last message only grew
                return Overlap(same, old.size, 0)
            per_char = part.size / max(1, len(part.text))
            opening += start * per_char
            later += kept_chars(part.text[start:], edited.text[start:]) * per_char
    return Overlap(same, opening, later)


def kept_chars(old: str, new: str) -> int:
    """How much of `old` is in `new`: by their two ends, or by sentences if there are several edits."""
    start, end = _common_ends(old, new)
    sentences = set(_SENTENCE.findall(new, start, len(new) - end))
    between = _SENTENCE.findall(old, start, len(old) - end)
    return start + end + sum(len(sentence) for sentence in between if sentence in sentences)


def _common_ends(old: str, new: str) -> tuple[int, int]:
    start = common_chars(old, new)
    return start, common_chars(old[start:][::-1], new[start:][::-1])


def difference(old: str, new: str) -> Excerpt:
    """The text that differs, in whole words."""
    start, end = _common_ends(old, new)
    start -= _word_chars(old[max(0, start - CONTEXT_CHARS) : start][::-1])
    end -= _word_chars(old[len(old) - end :])
    removed, added = (clipped(text[start : len(text) - end], QUOTED_CHARS) for text in (old, new))
    return Excerpt(old[:start][-CONTEXT_CHARS:], removed, added, old[len(old) - end :][:CONTEXT_CHARS], True)


def _word_chars(text: str) -> int:
    return word.end() if (word := _WORD.match(text)) else 0
