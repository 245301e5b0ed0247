"""The module under review, and the defects that can be planted in it.

In shop.template, a mark in the first column stands for a space: `+` is a line of the correct form, `-` a
line of the defect, and `!` says what the defect does. No function that can hold a defect calls another
that can, so a defect is never arguably in two places.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path

# A third of the pool, so that a guess costs twice as often as it earns.
PLANTED = 9


def functions() -> frozenset[str]:
    return frozenset(function for function, _ in _lines() if function)


def defects() -> dict[str, str]:
    """What goes wrong in each function that can hold a defect."""
    return {function: line[1:].strip() for function, line in _lines() if line.startswith("!")}


def planted(seed: int) -> list[str]:
    """In the module's order. Drawn by hash, because `random.sample` may differ between Python versions."""
    pool = list(defects())
    drawn = sorted(pool, key=lambda name: hashlib.sha256(f"{seed}:{name}".encode()).digest())[:PLANTED]
    return [name for name in pool if name in drawn]


def source(buggy: Collection[str]) -> str:
    kept = []
    for function, line in _lines():
        if line.startswith("-" if function in buggy else "+"):
            kept.append(" " + line[1:])
        elif not line.startswith(("+", "-", "!")):
            kept.append(line)
    return "".join(kept)


def _lines() -> Iterator[tuple[str, str]]:
    """Each line of the template, with the name of the last function that began."""
    function = ""
    for line in Path(__file__).with_name("shop.template").read_text("utf-8").splitlines(keepends=True):
        if definition := re.match(r" *def (\w+)", line):
            function = definition[1]
        yield function, line
