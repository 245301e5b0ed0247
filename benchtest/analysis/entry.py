"""One contestant's cells, and the figures that they give. Every figure that is shown is made here."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from benchtest import units
from benchtest.analysis.counting import counts
from benchtest.records.figures import is_thin
from benchtest.records.metrics import SMALLEST, Metric, Parts
from benchtest.records.run import Cell
from benchtest.text import grouped


@dataclass(frozen=True)
class Figure:
    median: float
    """Of the repeats. For a score or a share it is their mean, since failures would hide behind a median."""
    low: float
    high: float
    n: int
    spread: float | None
    """(high − low) / median. None for one value, or a median of zero."""
    text: str = ""
    coverage: float | None = None
    """The share of the tokens that a rate rests on."""
    method: str | None = None

    @property
    def is_thin(self) -> bool:
        """It is shown, and decides nothing."""
        return is_thin(self.coverage)

    def compares_with(self, other: Figure) -> bool:
        return self.method == other.method and not (self.is_thin or other.is_thin)


def figure_of(metric: Metric, values: Collection[float], centre: float | None = None) -> Figure:
    centre = round(_centre(metric, values) if centre is None else centre, 9)
    low, high = min(centre, *values), max(centre, *values)
    spread = round((high - low) / centre, 4) if centre > SMALLEST and len(values) > 1 else None
    return Figure(centre, low, high, len(values), spread, metric.format(centre))


def _centre(metric: Metric, values: Collection[float]) -> float:
    return statistics.median(values) if metric.scale == "ratio" else statistics.fmean(values)


class Entry:
    def __init__(self, cells: Sequence[Cell], name: str = "", positions: Mapping[int, int] | None = None):
        """`positions` says, by round, how many of the run's cells came before its own."""
        self.who, self.name, self.cells = cells[0].contestant, name, cells
        self.counted = [cell for cell in cells if counts(cell)]
        self.deliveries = [cell for cell in self.counted if cell.status == "done"]
        self.positions = defaultdict(int, positions or {})
        self.repeats = {cell.repeat for cell in cells}
        self.last_round = max(self.repeats)
        self._samples: dict[Metric, list[tuple[Cell, Parts]]] = {}
        self._rounds: dict[Metric, dict[int, dict[str, float]]] = {}
        self._parts: dict[Metric, dict[str, float]] = {}
        self._figures: dict[Metric, Figure | None] = {}

    @property
    def server(self) -> str:
        """Its framework, without the options in the name."""
        return self.who.framework.partition(" ")[0] if self.cells[0].recipe.options else self.who.framework

    def within(self, rounds: Collection[int]) -> Entry:
        """As if it had run only in these rounds. It stays whole if it ran in none of them."""
        cells = [cell for cell in self.cells if cell.repeat in rounds]
        return Entry(cells, self.name, self.positions) if 0 < len(cells) < len(self.cells) else self

    def beside(self, other: Entry) -> Entry:
        """In the rounds that the other ran too, as the machine may have been slower in the rest."""
        return self.within(other.repeats)

    def samples(self, metric: Metric) -> list[tuple[Cell, Parts]]:
        """The cells that give the figure, by the method of most of them. Thin ones stand apart."""
        if metric not in self._samples:
            found = [(cell, parts) for cell in self.counted if (parts := metric.parts(cell))]
            by_method = grouped(found, lambda s: (is_thin(metric.coverage(s[0])), metric.method(s[0]) or ""))
            found = max((by_method[method] for method in sorted(by_method)), key=len, default=[])
            if found and metric.on_failure == "zero":
                found += [(cell, {"": 0.0}) for cell in self.counted if cell.status != "done"]
            self._samples[metric] = found
        return self._samples[metric]

    def rounds(self, metric: Metric) -> dict[int, dict[str, float]]:
        """Parts are named TASK/PART, since an entry may span several tasks."""
        if metric not in self._rounds:
            rounds: dict[int, dict[str, float]] = {}
            for cell, parts in self.samples(metric):
                rounds.setdefault(cell.repeat, {}).update({f"{cell.task}/{p}": v for p, v in parts.items()})
            self._rounds[metric] = rounds
        return self._rounds[metric]

    def parts(self, metric: Metric) -> dict[str, float]:
        """Each part's figure over the repeats."""
        if metric not in self._parts:
            by_part: dict[str, list[float]] = {}
            for cell, parts in self.samples(metric):
                for part, value in parts.items():
                    by_part.setdefault(f"{cell.task}/{part}", []).append(value)
            self._parts[metric] = {part: _centre(metric, values) for part, values in by_part.items()}
        return self._parts[metric]

    def figure(self, metric: Metric, basis: Collection[str] = ()) -> Figure | None:
        """On the parts in `basis`, or else on all of its own. None if it lacks any."""
        if basis:
            return self._figure(metric, basis)
        if metric not in self._figures:
            self._figures[metric] = self._figure(metric, ())
        return self._figures[metric]

    def ranked(self, metric: Metric) -> Figure | None:
        figure = self.figure(metric)
        return None if figure is None or figure.is_thin else figure

    def _figure(self, metric: Metric, basis: Collection[str]) -> Figure | None:
        parts, cells = self.parts(metric), [cell for cell, _ in self.samples(metric)]
        basis = basis or parts.keys()
        if not parts or any(part not in parts for part in basis):
            return None
        # A round that lacks a part is taken to have had the usual figure there.
        rounds = [combined(metric, parts | own, basis) for own in self.rounds(metric).values()]
        figure = figure_of(metric, rounds, combined(metric, parts, basis))
        if metric.per:
            if not (passes := sum(map(metric.per, cells))):
                return None
            figure = replace(figure_of(metric, [sum(rounds) / passes]), n=len(cells))
        if metric.scale == "share":
            return replace(figure, text=f"{len(self.deliveries)}/{len(cells)}")
        if metric.scale == "marks":
            return replace(figure, text=f"{units.count(sum(parts.values()))}/{len(parts):,}")
        shares = [share for cell in cells if (share := metric.coverage(cell)) is not None]
        coverage = statistics.median(shares) if shares else None
        return replace(figure, coverage=coverage, method=metric.method(cells[0]))


def combined(metric: Metric, parts: Parts, basis: Collection[str]) -> float:
    values = sorted(parts[part] for part in basis)
    return values[0] if len(values) == 1 else metric.combine(values)


def shared_parts(metric: Metric, *entries: Entry) -> set[str]:
    """What a time or a rate is compared on. Scores stay whole, so that each row shows all its answers."""
    found = [set(parts) for entry in entries if metric.scale == "ratio" and (parts := entry.parts(metric))]
    return set.intersection(*found) if found else set()
