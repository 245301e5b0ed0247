"""Builds chat messages that every template takes: one system message, first, and no role twice running."""

from benchtest.chat.protocols.base import texts_of
from benchtest.chat.target import Json


class Conversation:
    def __init__(self) -> None:
        self._turns: list[Json] = []
        self._shown: list[Json] = []
        """Pictures from the latest tool results, which only a user's message can carry."""

    def say(self, role: object, parts: list[Json]) -> None:
        """A late system message becomes the user's. Moved to the top, it would cost the prompt cache."""
        if role in ("system", "developer"):
            role = "system" if all(turn["role"] == "system" for turn in self._turns) else "user"
        if parts:
            self._turn(role)["content"] += parts

    def think(self, text: str) -> None:
        if text:
            turn = self._turn("assistant")
            turn["reasoning_content"] = turn.get("reasoning_content", "") + text

    def call(self, call_id: object, name: object, arguments: object) -> None:
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._turn("assistant").setdefault("tool_calls", []).append(call)

    def answer(self, call_id: object, parts: list[Json]) -> None:
        self._turns.append({"role": "tool", "tool_call_id": call_id, "content": _of_type(parts, True)})
        self._shown += _of_type(parts, False)

    def messages(self) -> list[Json]:
        if self._shown:
            self._turn("user")
        return [{**turn, "content": _content(turn["content"])} for turn in self._turns]

    def _turn(self, role: object) -> Json:
        if self._shown:
            self._turns.append({"role": "user", "content": self._shown})
            self._shown = []
        if not self._turns or self._turns[-1]["role"] != role:
            self._turns.append({"role": role, "content": []})
        return self._turns[-1]


def function_tool(name: object, description: object, parameters: object) -> Json:
    function = {
        "name": name,
        "description": description or "",
        "parameters": parameters or {"type": "object"},
    }
    return {"type": "function", "function": function}


def image_part(url: object) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def _of_type(parts: list[Json], is_text: bool) -> list[Json]:
    return [part for part in parts if (part.get("type") == "text") == is_text]


def _content(parts: list[Json]) -> str | list[Json]:
    """Text alone is one string: agents send the same message now as a string and now as a list."""
    return parts if _of_type(parts, False) else "\n\n".join(texts_of(parts))
