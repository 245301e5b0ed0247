"""Standard runs from many people, as rows that may be ranked together."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchtest.analysis.standard import Result, results
from benchtest.analysis.standing import standings_of
from benchtest.analysis.stats import NOISE_FLOOR, Estimate, estimate_mean, log, subtract
from benchtest.machine.facts import Machine
from benchtest.models.names import bits_of, name_key
from benchtest.records.machines import processors, ram_gib
from benchtest.records.run import Run
from benchtest.text import grouped

# Quantisations of one width differ by less. Beyond it, two files that share a name are not one model.
_MAX_SIZE_RATIO = 1.5
# An outlier is this many robust standard deviations from the median, and a quarter at least.
_OUTLIER_DEVIATIONS, _OUTLIER_LEAST, _FEWEST_FOR_OUTLIERS = 3, math.log(1.25), 3
_DEVIATION_PER_MAD = 1.4826
# What cooling and other programs may do to two machines of one kind. A judgement, until there are data.
_MACHINES_DIFFER = math.log(1.1)
ALPHA = 0.05


@dataclass(frozen=True)
class Sample:
    """One server in one run."""

    contributor: str
    run_id: str
    standard: str
    machine: Machine
    result: Result
    time_s: float
    is_own: bool = False
    """It is the run that the reader is looking at, which keeps a row of its own."""

    @property
    def choice(self) -> tuple[str, int, str]:
        """What a reader picks: chip, memory and model."""
        return processors(self.machine), ram_gib(self.machine) or 0, name_key(self.result.who.model)

    @property
    def work(self) -> str:
        """With the choice, all that must be equal for two servers to be doing the same thing."""
        recipe = self.result.recipe
        bits = bits_of(recipe.quantisation)
        weights = f"{bits}-bit" if bits else f"weights {(recipe.model_fingerprint or '')[:8]}"
        return ", ".join((self.standard, weights, *sorted(map(recipe.setting, recipe.lossy))))

    @property
    def server(self) -> tuple[str, str, str, str]:
        """Its name, version, quantisation and settings."""
        result, recipe = self.result, self.result.recipe
        name = recipe.like or recipe.framework_id or result.server
        return name, result.build, recipe.quantisation or "", ", ".join(result.settings)


@dataclass(frozen=True)
class Row:
    samples: Sequence[Sample]
    """Without the outliers'."""
    time_s: float
    """The median of the contributors' medians."""
    estimate: Estimate | None
    outliers: dict[str, float]
    """By contributor."""

    @property
    def contributors(self) -> list[str]:
        return sorted({sample.contributor for sample in self.samples})

    def median(self, name: str) -> float | None:
        """Of another figure, in which each contributor counts once too."""

        def value(result: Result) -> float | None:
            return result.figures[name].median if name in result.figures else getattr(result, name, None)

        known = [(s.contributor, found) for s in self.samples if (found := value(s.result)) is not None]
        return statistics.median(_medians(known).values()) if known else None


@dataclass(frozen=True)
class Board:
    """Servers that did the same work on the same kind of machine, quickest first."""

    work: str
    rows: Sequence[Row]

    @property
    def is_decided(self) -> bool:
        """The first is quicker than each other by Welch's test. Runs on different days have no pairs."""
        first, *rest = self.rows
        return bool(rest) and all(_beats(first, other) for other in rest)


def _beats(first: Row, other: Row) -> bool:
    if not (first.estimate and other.estimate):
        return False
    # One contributor's interval says nothing of how two machines of one kind differ.
    ours, theirs = first.contributors, other.contributors
    least = 0 if ours == theirs or (ours[1:] and theirs[1:]) else _MACHINES_DIFFER
    gap = subtract(other.estimate, first.estimate)
    return gap.value > least and gap.p < ALPHA


def samples_of(run: Run, contributor: str) -> list[Sample]:
    """An endpoint gives none, as neither its weights nor its machine are known."""
    return [
        Sample(contributor.lower(), run.id, run.standard, run.machine, result, result.time_s)
        for result in (results(run, standings_of(run)) if run.standard else ())
        if run.standard and result.time_s and result.recipe.weights_bytes
    ]


def boards(samples: Iterable[Sample]) -> Iterator[Board]:
    """Of one choice. A run that was copied into a second folder counts once."""
    once = {(s.run_id, s.result.who, s.time_s): s for s in reversed(list(samples))}.values()
    for work, own in sorted(grouped(once, lambda sample: sample.work).items()):
        for alike in _by_size(own):
            rows = map(_row, grouped(alike, lambda sample: (sample.server, sample.is_own)).values())
            yield Board(work, sorted(rows, key=lambda row: row.time_s))


def _by_size(samples: Sequence[Sample]) -> list[list[Sample]]:
    def size_bytes(sample: Sample) -> int:
        return sample.result.recipe.weights_bytes or 0

    sets: list[list[Sample]] = []
    for sample in sorted(samples, key=size_bytes):
        if not sets or size_bytes(sample) > _MAX_SIZE_RATIO * size_bytes(sets[-1][0]):
            sets.append([])
        sets[-1].append(sample)
    return sets


def _row(samples: Sequence[Sample]) -> Row:
    times_s = _medians((sample.contributor, sample.time_s) for sample in samples)
    outliers = {name: times_s.pop(name) for name in _outliers(times_s)}
    kept = [sample for sample in samples if sample.contributor in times_s]
    # The interval is over the contributors; for one, over their runs; for one run, over its sessions.
    spread_s = list(times_s.values()) if len(times_s) > 1 else [sample.time_s for sample in kept]
    estimate = estimate_mean(list(map(log, spread_s)), NOISE_FLOOR) if kept[1:] else kept[0].result.estimate
    return Row(kept, statistics.median(times_s.values()), estimate, outliers)


def _medians(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    by_name = grouped(values, lambda pair: pair[0])
    return {name: statistics.median(value for _, value in own) for name, own in by_name.items()}


def _outliers(times_s: dict[str, float]) -> list[str]:
    if len(times_s) < _FEWEST_FOR_OUTLIERS:
        return []
    centre = statistics.median(map(log, times_s.values()))
    gaps = {name: abs(log(time_s) - centre) for name, time_s in times_s.items()}
    deviation = _DEVIATION_PER_MAD * statistics.median(gaps.values())
    return [name for name, gap in gaps.items() if gap > max(_OUTLIER_LEAST, _OUTLIER_DEVIATIONS * deviation)]
