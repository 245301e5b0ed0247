"""Figures as people read them. An unknown figure is a dash, never a zero."""

from __future__ import annotations

UNKNOWN = "–"


def size(count_bytes: float | None) -> str:
    """In powers of 1,024, as a Mac counts its memory."""
    if count_bytes is None:
        return UNKNOWN
    return f"{count_bytes / 2**30:.1f} GiB" if count_bytes >= 2**30 else f"{count_bytes / 2**20:.0f} MiB"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 120:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def rate(tokens_per_s: float | None) -> str:
    if tokens_per_s is None:
        return UNKNOWN
    return f"{tokens_per_s:.1f}" if tokens_per_s < 1000 else f"{tokens_per_s:,.0f}"
