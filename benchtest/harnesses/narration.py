"""What an agent is doing, told to the live feed and tallied for the cell."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchtest.codec import Json
from benchtest.tasks.base import Narration
from benchtest.text import clipped

# No real agent says more than a few things a second. The rest of a flood is in agent.log.
BURST_LINES = 300
LINES_PER_S = 10
# Streamed text is told at the first line end after this much, or at twice this.
PASSAGE_CHARS = 600
BRIEF_CHARS = 300
_TARGET_KEYS = ("path", "filePath", "file_path", "command", "pattern", "url")
_EVENT_LINE = re.compile(rb'^\{".*', re.MULTILINE)
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Narrator:
    def __init__(self, narrate: Callable[[Narration, str], None], workspace: Path) -> None:
        self._narrate, self._workspace = narrate, workspace
        self.tool_calls: int | None = None
        """None until the agent has reported anything: an agent with no events has no count."""
        self.failed_tool_calls: int | None = None
        self.truncated = self.out_of_time = False
        self.finished = False
        """The agent has said that it is done, and nothing since."""
        self.error: str | None = None
        """Its last complaint, unless a step has succeeded since."""
        self._first_tool_failure = ""
        self.last_printed: str | None = None
        """The last output that was not an event, such as the end of a crash."""
        self.voice: Narration = "chat"
        """The kind of the text that is being streamed."""
        self.pending: Json = {}
        """For a reader: what an event began and a later one will end, such as a tool call by its id."""
        self._passage = ""
        self._steps = 0
        self._allowance, self._allowed_at = float(BURST_LINES), time.monotonic()
        self._skipped = False

    def say(self, kind: Narration, text: str) -> None:
        self.flush()
        if not text.strip():
            return
        now = time.monotonic()
        self._allowance = min(BURST_LINES, self._allowance + (now - self._allowed_at) * LINES_PER_S)
        self._allowed_at = now
        if self._allowance >= 1:
            self._allowance -= 1
            self._narrate(kind, _TERMINAL_CODES.sub("", text[: 4 * PASSAGE_CHARS]).strip())
        elif not self._skipped:
            self._skipped = True
            self._narrate("warning", "The agent prints faster than the feed can show. See agent.log.")

    def stream(self, kind: Narration, piece: str) -> None:
        if kind != self.voice:
            self.flush()
        self.voice = kind
        self._passage += piece
        if len(self._passage) >= PASSAGE_CHARS * (1 if "\n" in piece else 2):
            self.flush()

    def flush(self) -> None:
        if self._passage:
            passage, self._passage = self._passage, ""
            self.say(self.voice, passage)

    def tool(self, name: str, target: str) -> None:
        self._count(calls=1)
        self.say("tool", f"{name} {brief(target.removeprefix(f'{self._workspace}/'))}")

    def tool_failed(self, name: str, reason: str = "") -> None:
        """Follows the `tool` of the same call."""
        self._count(failures=1)
        words = f"{name} failed: {brief(reason)}" if reason else f"{name} failed"
        self._first_tool_failure = self._first_tool_failure or words
        self.say("warning", words)

    @property
    def tool_failures(self) -> str | None:
        """The first is named, since later ones mostly follow from it."""
        if not self.failed_tool_calls:
            return None
        share = f"{self.failed_tool_calls} of {self.tool_calls}"
        return f"{share} tool calls failed; first, {self._first_tool_failure}"

    def step(self, tokens: str, truncated: bool = False) -> None:
        self._count()
        self._steps += 1
        self.truncated, self.error = truncated, None
        self.say("step", f"step {self._steps}: {tokens}{', cut off at the output cap' if truncated else ''}")

    def failed(self, message: str) -> None:
        self._count()
        self.error = brief(message)
        self.say("error", self.error)

    def printed(self, text: str) -> None:
        if text.strip():
            self.last_printed = brief(text.strip()[-BRIEF_CHARS:])

    def _count(self, calls: int = 0, failures: int = 0) -> None:
        self.tool_calls = (self.tool_calls or 0) + calls
        self.failed_tool_calls = (self.failed_tool_calls or 0) + failures


def brief(text: str) -> str:
    line = " ".join(_TERMINAL_CODES.sub("", text[: 4 * BRIEF_CHARS]).split())
    return clipped(line, BRIEF_CHARS)


def target_of(arguments: Any) -> str:
    """What a tool call works on. A model may send anything as the arguments."""
    known = arguments if isinstance(arguments, dict) else {}
    return next((str(known[key]) for key in _TARGET_KEYS if known.get(key)), "")


def token_counts(prompt: int | None, cached: int | None, output: int | None) -> str:
    if not prompt and not output:
        return "no token counts"
    return f"{prompt or 0:,} tokens in{f' ({cached:,} cached)' if cached else ''}, {output or 0:,} out"


def json_events(handle: Callable[[Json, Narrator], None]) -> Callable[[bytes, Narrator], None]:
    """A reader of one JSON event a line."""

    def read(lines: bytes, narrator: Narrator) -> None:
        end = 0
        for match in _EVENT_LINE.finditer(lines):
            end = match.end()
            # Another version's event may have any shape, and narration must never fail a cell.
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                handle(json.loads(match[0]), narrator)
        narrator.printed(lines[end:].decode(errors="replace"))

    return read
