"""Makes a replay of transcript.txt, with a request before each of the assistant's messages.

In that file `=== ROLE` opens a message, and `--> TOOL ARGUMENTS` is a call. Results follow in order.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchtest.chat.target import Json
from benchtest.errors import InputError
from benchtest.tasks.base import TaskInfo
from benchtest.tasks.replay import ReplayTask, Turn, work_fingerprint

SESSION_ID = "session"
_FOLDER = Path(__file__).resolve().parent
_CALL = re.compile(r"^--> (\w+) (.*)$", re.MULTILINE)
# Lengths come from characters, so that every model does the same work.
_CHARS_PER_OUTPUT_TOKEN = 3.5
# Of a request as JSON. Code and tables take many tokens, and a template adds its own.
_LEAST_CHARS_PER_TOKEN = 2.9
_TEMPLATE_TOKENS = 200


@dataclass(frozen=True)
class SessionTask(ReplayTask):
    def within(self, ctx_tokens: int) -> SessionTask:
        needs = [tokens_needed(turn.request, turn.output_tokens) for turn in self.turns]
        turns = tuple(turn for turn, need in zip(self.turns, needs, strict=True) if need <= ctx_tokens)
        if not turns:
            raise InputError(
                f"The task {SESSION_ID} needs a context of {needs[0]:,} tokens, and a "
                f"server has {ctx_tokens:,}. Raise --ctx."
            )
        return _task(turns)


def load_session(requests: int | None = None) -> SessionTask:
    return _task(tuple(_turns())[:requests])


def agent_tools() -> list[Json]:
    return list(json.loads((_FOLDER / "tools.json").read_text(encoding="utf-8")))


def tokens_needed(request: Json, output_tokens: int) -> int:
    return int(len(json.dumps(request)) / _LEAST_CHARS_PER_TOKEN) + _TEMPLATE_TOKENS + output_tokens


def _task(turns: tuple[Turn, ...]) -> SessionTask:
    about = f"{len(turns)} request{'s' * (len(turns) > 1)} of a coding agent with tools, replayed."
    return SessionTask(TaskInfo(SESSION_ID, "Agent session", "replay", about, work_fingerprint(turns)), turns)


def _turns() -> Iterator[Turn]:
    tools = agent_tools()
    _, *parts = re.split(r"(?m)^=== (\w+)\n", (_FOLDER / "transcript.txt").read_text(encoding="utf-8"))
    messages: list[Json] = []
    unanswered: list[str] = []
    for role, text in zip(parts[::2], parts[1::2], strict=True):
        message: Json = {"role": role, "content": text.rstrip()}
        if role == "assistant":
            yield Turn({"messages": [*messages], "tools": tools}, round(len(text) / _CHARS_PER_OUTPUT_TOKEN))
            if calls := [_call(len(messages) + n, *call) for n, call in enumerate(_CALL.findall(text))]:
                message |= {"content": _CALL.sub("", text).rstrip(), "tool_calls": calls}
            unanswered = [call["id"] for call in calls]
        elif role == "tool":
            message["tool_call_id"] = unanswered.pop(0)
        messages.append(message)


def _call(number: int, name: str, arguments: str) -> Json:
    # Mistral's templates take only ids of nine letters and digits.
    return {"id": f"call{number:05}", "type": "function", "function": {"name": name, "arguments": arguments}}
