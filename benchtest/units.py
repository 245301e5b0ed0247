"""Figures as people read them. An unknown figure is a dash, never a zero."""

import math
from collections.abc import Callable

UNKNOWN = "–"
Format = Callable[[float | None], str]


def _known(show: Callable[[float], str]) -> Format:
    # The nudge rounds an exact half up, as the page's JavaScript does.
    return lambda value: UNKNOWN if value is None else show(math.nextafter(value, math.inf))


@_known
def size(count_bytes: float) -> str:
    """In powers of 1,024, as a Mac counts its memory."""
    return f"{count_bytes / 2**30:.1f} GiB" if count_bytes >= 2**30 else f"{count_bytes / 2**20:.0f} MiB"


@_known
def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@_known
def rate(tokens_per_s: float) -> str:
    return f"{tokens_per_s:.1f}" if tokens_per_s < 1000 else f"{tokens_per_s:,.0f}"


@_known
def count(amount: float) -> str:
    """A mean or median of counts may be no whole number."""
    return f"{amount:,.{int(amount < 1000)}f}".removesuffix(".0")


@_known
def times(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 2 else f"{ratio:.1f}×" if ratio < 100 else f"{ratio:,.0f}×"


@_known
def dollars(usd: float) -> str:
    return f"${usd:.{2 if usd >= 1 or usd < 1e-9 else 4 if usd >= 0.001 else 6}f}"


@_known
def energy(joules: float) -> str:
    if joules >= 10_000:
        return f"{joules / 1000:,.1f} kJ"
    return f"{joules:,.{3 if joules < 1 else 2 if joules < 10 else 0}f} J"


@_known
def power(watts: float) -> str:
    return f"{watts:.1f} W"


def points(share: float | None) -> str:
    """Out of 100. Neither one failure nor one success is rounded away."""
    if share is None:
        return UNKNOWN
    return count(min(99.9, max(0.1, share * 100)) if 0 < share < 1 else share * 100)


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{points(share)}%"
