"""Text as it is shown to people."""

from __future__ import annotations


def clipped(text: str, max_chars: int) -> str:
    """At most `max_chars` long, the ellipsis included."""
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"
