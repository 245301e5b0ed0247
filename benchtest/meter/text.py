"""What the meter reads from text alone: rough token counts, and loops."""

from __future__ import annotations

import bisect
import re

from benchtest.chat.target import Json

_TOKEN = re.compile(r"[A-Za-z]{1,9}|\d{1,3}|\n\s*|[^\sA-Za-z\d]{1,2}")
# Tokenizers cut text at least here. A Chinese, Japanese or Korean character may be several tokens.
_CUT = re.compile(r"[^\w\s]?[^\W\d\u2e80-\U0010ffff]{1,14}|\d{1,3}|[\u2e80-\U0010ffff]|[^\w\s]{1,8}")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")

# Code repeats itself a good deal, so only a long, exact cycle that runs to the very end is a loop.
LOOP_MIN_CHARS = 400
LOOP_MIN_CYCLES = 4
_LOOP_WINDOW_CHARS = 8000
_LOOP_PROBE_CHARS = 24
_NUMBERED_MIN_LETTERS = 20


def estimate_tokens(text: str) -> int:
    """For servers that report no usage. It depends on the text alone, not on how it was chunked."""
    return sum(1 for _ in _TOKEN.finditer(text))


def fewest_tokens(text: str) -> int:
    return len(_CUT.findall(_ESCAPED_SPACE.sub(" ", text) if "\\" in text else text))


def most_tokens(text: str) -> float:
    """For ordinary prose and code. Tokenizers differ most outside ASCII."""
    beyond_ascii = len(text.encode(errors="replace")) - len(text)
    return max(1.2 * estimate_tokens(text), len(text) / 3.9) + beyond_ascii / 2


def message_text(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def common_chars(one: str, other: str) -> int:
    if other.startswith(one):
        return len(one)
    return bisect.bisect(range(1, len(one) + 1), False, key=lambda chars: not other.startswith(one[:chars]))


def is_looping(text: str) -> bool:
    tail = text[-_LOOP_WINDOW_CHARS:].rstrip()
    if _cycle(tail):
        return True
    # The same sentence with a rising number is a loop too; a bare list of numbers is not.
    cycle = _cycle(re.sub(r"\d+", "0", tail))
    return sum(map(str.isalpha, cycle)) >= _NUMBERED_MIN_LETTERS


def _cycle(text: str) -> str:
    probe, before = text[-_LOOP_PROBE_CHARS:], len(text) - 1
    while len(text) >= LOOP_MIN_CHARS and (found := text.rfind(probe, 0, before)) >= 0:
        period = len(text) - len(probe) - found
        span = max(LOOP_MIN_CHARS, LOOP_MIN_CYCLES * period)
        if span > len(text):
            break
        if text[-span:-period] == text[period - span :]:
            return text[-period:]
        before = found + len(probe) - 1
    return ""
