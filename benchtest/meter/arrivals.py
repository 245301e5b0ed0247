"""What each read from the server's socket brought, and when."""

import math
from typing import NamedTuple

from benchtest.chat.stream import Delta, ReplyParser

# Past this many, reads are still counted, but their times and text are not kept apart.
MAX_READS = 2**17
AT_ONCE_S = 0.05
TOGETHER_S = 0.002


class Read(NamedTuple):
    at_s: float
    text: str
    pieces: int
    """The deltas in `text`."""
    counted: int
    """The server's running count of output tokens, or 0."""


class Arrivals:
    """Times count from when the request was sent."""

    def __init__(self, parser: ReplyParser | None = None) -> None:
        self.parser = parser or ReplyParser()
        self.unwritten: list[Delta] | None = None
        """Given a list, it gathers the deltas there, for a client that speaks another protocol."""
        self.reads: list[Read] = []
        """Those that brought text or a higher count."""
        self._first_event_s: float | None = None
        self.first_kind: str | None = None
        self.first_answer_s: float | None = None
        self.finished_s: float | None = None
        self._line_began_s = 0.0
        self._counted = 0

    @property
    def opened_s(self) -> float:
        """When an empty first chunk came, if that was neither at once nor with the first text. Else 0.

        llama-server and vLLM send it with their first token, whether or not they show that token.
        """
        at_s = self._first_event_s or 0
        text_s = next((read.at_s for read in self.reads if read.pieces), math.inf)
        return at_s if AT_ONCE_S < at_s < text_s - TOGETHER_S else 0

    def feed(self, at_s: float, data: bytes) -> str:
        """Gives the new text. An event dates from its first byte: a proxy may hold back the rest of it."""
        text = ""
        if self.parser.in_line:
            head, line_end, data = data.partition(b"\n")
            text = self._note(self._line_began_s, head + line_end)
            if not line_end:
                return text
        self._line_began_s = at_s
        return text + self._note(at_s, data)

    def _note(self, at_s: float, data: bytes) -> str:
        parser = self.parser
        deltas = parser.feed(data)
        if self.unwritten is not None:
            self.unwritten += deltas
        text = deltas[0].text if len(deltas) == 1 else "".join(delta.text for delta in deltas)
        if self.first_answer_s is None:
            if self._first_event_s is None and parser.streamed and parser.opened:
                self._first_event_s = at_s
            if deltas:
                self.first_kind = self.first_kind or deltas[0].kind
            if any(delta.kind != "reasoning" for delta in deltas):
                self.first_answer_s = at_s
        if self.finished_s is None and parser.finished:
            self.finished_s = at_s
        if deltas or parser.counted > self._counted:
            self._counted = parser.counted
            pieces = len(deltas) + (self.reads.pop().pieces if len(self.reads) >= MAX_READS else 0)
            self.reads.append(Read(at_s, text, pieces, self._counted))
        return text
