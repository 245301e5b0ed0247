"""What every way of reading energy gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol


class NoCounterError(Exception):
    """Its text says why, as a clause."""


class Counter(Protocol):
    method: str
    """Names the rails, since figures from different ones do not compare."""
    least_s: float
    """Over less time, the steps in which it is updated would be more than 2 to 5% of the figure."""

    def joules(self) -> Mapping[str, float]:
        """By rail, since it was opened. It is called several times a second, so that no wrap is missed."""
