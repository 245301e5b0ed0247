"""KINDS: all that differs between kinds of task. docs/contributing.md shows how to add one."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from benchtest.records.details import Detail
from benchtest.records.metrics import (
    COST,
    DELIVERED,
    JOULES_PER_PASS,
    JOULES_PER_TOKEN,
    MEMORY,
    PP,
    TGS,
    TPS,
    TTFT,
    WALL,
    Metric,
)
from benchtest.records.run import Cell, Contestant, TimeSplit

# Found by name, and only when first needed, as a kind's file also runs its tasks and so is above this layer.
_PACKAGE = "benchtest.tasks.kinds"


@dataclass(frozen=True)
class Breakdown:
    """A table of the items in a cell's detail, with each figure's median over the repeats."""

    title: str
    items: Callable[[Any], Iterable[Any]]
    """Takes the detail. An item's `skipped`, if it has one, says why it has no figures."""
    figures: tuple[Metric, ...]
    """Fields of an item."""
    key: Metric | None = None
    """The field that tells the items apart, and the x axis of the plots."""
    variant: str = ""
    """A true-or-false field that sets a second row and a dashed line apart."""
    plots: tuple[Metric, ...] = ()
    voided_by: tuple[str, ...] = ("speed", "rates")


@dataclass(frozen=True)
class Conclusion:
    """What stands in for the verdict of a task that is no contest."""

    sentence: str
    outcome: str
    marks: Mapping[Contestant, str] = field(default_factory=dict)
    """A word for each row."""
    passed: tuple[Contestant, ...] = ()
    """They become the verdict's `leaders`."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Kind:
    detail: type[Detail]
    criteria: tuple[Metric, ...] = (DELIVERED, WALL)
    """What contestants are ranked by, in turn."""
    columns: tuple[Metric, ...] = (TTFT, TGS, PP, TPS, MEMORY, JOULES_PER_TOKEN, JOULES_PER_PASS, COST)
    """What the table shows after the criteria."""
    breakdowns: tuple[Breakdown, ...] = ()
    split: Callable[[Cell], TimeSplit | None] = lambda cell: cell.time
    """Where the time of the last criterion went."""
    conclude: Callable[[Any], Conclusion] | None = None
    """Takes the ranking. For a kind that names no winner."""
    uses_harness: bool = False
    """Otherwise its tasks run on raw alone."""
    is_replay: bool = False
    """It sends an agent's requests and acts on no reply, so its findings are about the cache alone."""
    is_live: bool = False
    """The user's client makes its calls, unchanged and with no cap. Stop completes it, and it runs once."""
    is_private: bool = True
    """Whether every task of it is private. A private task's detail is shared without its text."""
    aliased: tuple[str, ...] = ()
    """Text fields that a private task shares as numbered names, so that its items still pair up."""
    publish: Callable[[Cell], Cell] = lambda cell: cell
    """Takes out what no shared cell may hold, such as the names of local files."""
    audit: Callable[[Cell], Iterable[str]] = lambda _: ()
    """What, in a shared cell's detail, does not follow from its calls."""

    @property
    def name(self) -> str:
        return self.detail.kind


@functools.cache
def kinds() -> Mapping[str, Kind]:
    """Each file of the package gives one, as KIND."""
    files = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    found = (importlib.import_module(f"{_PACKAGE}.{file.name}").KIND for file in files)
    return {kind.name: kind for kind in found}


def kind_of(cells: Iterable[Cell]) -> Kind:
    """Of one task's cells. Those that never started have no detail, and no figures for a kind to read."""
    return kinds()[min((cell.detail.kind for cell in cells if cell.detail), default="build")]
