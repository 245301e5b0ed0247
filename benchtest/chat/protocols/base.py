"""What the meter needs of a protocol. The three that there are stand in route.py."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from benchtest.chat.protocols.writer import Writer
from benchtest.chat.stream import Reader
from benchtest.chat.target import Json, ProtocolName


class WireProtocol(Protocol):
    """Subclass it to get the defaults. No method raises on a misshapen request, or changes the one given."""

    name: ProtocolName
    title: str
    path: str
    """What follows the base URL."""
    turns_key: str = "messages"
    system_key: str | None = None
    """Holds the system text, where that is not one of the turns."""
    limit_keys: tuple[str, ...]
    """Those that cap the output. The first is the usual one."""
    end_mark: bytes
    """Is in the last event of a stream, and in few others."""

    def problem_with(self, request: object, is_translated: bool) -> str | None:
        """Why the request cannot be metered."""
        turns = request.get(self.turns_key) if isinstance(request, dict) else None
        if isinstance(turns, list) and turns and all(isinstance(turn, dict) for turn in turns):
            return None
        return f'the request is not a JSON object with a list of messages under "{self.turns_key}"'

    def to_chat(self, request: Json) -> Json:
        """A conversation that only grows gives one that only grows, so that a prompt cache still works."""

    def lost_in_chat(self, request: Json) -> list[str]:
        """The tools that `to_chat` leaves out."""
        return []

    def with_thinking(self, request: Json, keys: Json, on: bool, level: str | None) -> Json:
        """With thinking set as `keys` set it in a chat request, whatever the client had asked for."""

    def thinking_asked(self, request: Json) -> tuple[bool, str | None] | None:
        """Whether, and at what level, where the client says so and `to_chat` does not."""
        return None

    def salted(self, request: Json, mark: str) -> Json:
        """With `mark` before the first text of the conversation."""

    def salted_tool(self, tool: Json, mark: str) -> Json:
        return {**tool, "description": mark + str(tool.get("description") or "")}

    def reader(self, request: Json) -> Reader | None:
        """For a server's reply to `request`."""

    def writer(self, request: Json) -> Writer:
        """For a reply to the client that sent `request`."""


def merged(request: Json, keys: Json) -> Json:
    """Objects are merged one level deep."""
    both = (key for key, value in keys.items() if isinstance(value, dict) and as_object(request.get(key)))
    return {**request, **keys, **{key: {**request[key], **keys[key]} for key in both}}


def without(request: Json, *keys: str) -> Json:
    return {key: value for key, value in request.items() if key not in keys}


def picked(request: Json, *keys: str) -> Json:
    return {key: request[key] for key in keys if request.get(key) is not None}


def marked(content: object, mark: str, text_type: str = "text") -> object:
    if isinstance(content, list):
        return [{"type": text_type, "text": mark}, *content]
    return mark + str(content or "")


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_parts(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def texts_of(parts: Iterable[Json]) -> list[str]:
    return [part["text"] for part in parts if isinstance(part.get("text"), str) and part["text"]]
