"""A few lines at the bottom of a terminal that are drawn again in place, and single keys."""

from __future__ import annotations

import contextlib
import os
import select
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from benchtest.cli.output import printable, say

_LOOKS = {"plain": "", "bold": "\x1b[1m", "dim": "\x1b[2m", "good": "\x1b[32m", "bad": "\x1b[31m"}
_PLAIN, _ERASE_BELOW, _NO_WRAP, _WRAP = "\x1b[0m", "\r\x1b[J", "\x1b[?7l", "\x1b[?7h"


class Line(NamedTuple):
    text: str
    look: Literal["plain", "bold", "dim", "good", "bad"] = "plain"


class Terminal:
    """The cursor rests on the first of the lines, so they can be erased however a resize has wrapped them."""

    def __init__(self, has_keys: bool) -> None:
        self.has_keys = has_keys
        self._lock, self._drawn = threading.Lock(), ""

    def size(self) -> os.terminal_size:
        columns, lines = os.get_terminal_size(sys.stderr.fileno())
        return os.terminal_size((columns or 80, lines or 24))  # a bare pty has none

    def keys(self) -> str:
        is_waiting = self.has_keys and _is_in_front(0) and select.select([0], [], [], 0)[0]
        return os.read(0, 64).decode(errors="replace").lower() if is_waiting else ""

    def say(self, text: str) -> None:
        """It goes above the lines, and stays."""
        self.draw(())
        with self._lock:
            say(text)

    def draw(self, lines: Sequence[Line]) -> None:
        columns, rows = self.size()
        shown = [_styled(line, columns - 1) for line in lines[: max(1, rows - 1)] if _is_in_front(2)]
        text = "\n".join(shown) + f"\x1b[{len(shown) - 1}A" * (len(shown) > 1)
        with self._lock:
            if text != self._drawn:
                print(f"{_ERASE_BELOW}{_NO_WRAP}{text}\r{_WRAP}", end="", file=sys.stderr, flush=True)
                self._drawn = text


@contextlib.contextmanager
def terminal() -> Iterator[Terminal | None]:
    """None for a pipe, a log, or a job in the background, which get plain lines."""
    if os.environ.get("TERM", "dumb") == "dumb" or not _is_in_front(2):
        yield None
        return
    found = Terminal(has_keys=_is_in_front(0))
    modes = termios.tcgetattr(0) if found.has_keys else None
    try:
        if modes:
            tty.setcbreak(0)
        yield found
    finally:
        with contextlib.suppress(OSError, termios.error):  # the connection has dropped
            found.draw(())
            if modes and _is_in_front(0):
                termios.tcsetattr(0, termios.TCSAFLUSH, modes)


def _is_in_front(descriptor: int) -> bool:
    """A job in the background is suspended if it reads the terminal or changes its modes."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return False


def _styled(line: Line, columns: int) -> str:
    text = printable(line.text.replace("\n", " ").replace("\t", " "))[:columns]
    look = "" if os.environ.get("NO_COLOR") else _LOOKS[line.look]
    return f"{look}{text}{_PLAIN}" if look else text
