"""Text as it is shown to people."""

from __future__ import annotations

# A shorter value, such as "1" or "EMPTY", is no secret, and hiding it would garble the text around it.
MIN_SECRET_CHARS = 6


def clipped(text: str, max_chars: int) -> str:
    """At most `max_chars` long, the ellipsis included."""
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"
