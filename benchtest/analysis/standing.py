"""Cells become one Standing for each task. Verdicts, tables, charts and reports only read it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from benchtest.analysis.counting import deciding, differing_terms, in_order, on_equal_terms
from benchtest.analysis.effect_words import effects
from benchtest.analysis.effects import Worth, worths
from benchtest.analysis.entry import Entry, Figure
from benchtest.analysis.findings import largest_finding
from benchtest.analysis.names import short_names
from benchtest.analysis.notes import notes, unfairness
from benchtest.analysis.outlook import Outlook, outlook
from benchtest.analysis.ranking import Ranking, rank
from benchtest.analysis.reasons import Wording, held_up
from benchtest.analysis.stats import ratio_of
from benchtest.records.kinds import Conclusion, Kind, kind_of
from benchtest.records.metrics import Metric
from benchtest.records.run import Cell, Effect, Run, Verdict
from benchtest.text import grouped, listed

# At 2% noise, five good repeats span more than 5% of their median four times in ten, and more than 15%
# almost never.
WIDE_SPREAD = 0.15


@dataclass(frozen=True)
class Standing:
    kind: Kind
    ranking: Ranking
    verdict: Verdict
    cited: Sequence[Metric]
    """The figures in the verdict's sentence."""
    outlook: Outlook | None
    """Only with automatic repeats."""
    conclusion: Conclusion | None = None
    """Of a kind that names no winner."""

    @functools.cached_property
    def worths(self) -> Sequence[Worth]:
        return [] if self.conclusion else worths(self.ranking)

    @property
    def effects(self) -> tuple[Effect, ...]:
        return tuple(effects(self.verdict.task, self.worths))

    def metrics(self) -> list[Metric]:
        """The table's columns. How much of the work was done is one only where the rows differ in it."""
        entries = self.ranking.entries
        own = [
            metric
            for metric in (*self.kind.criteria, *self.kind.columns)
            if metric.scale != "extent" or len({f.median for e in entries if (f := e.figure(metric))}) > 1
        ]
        return list(dict.fromkeys((*own, *self.cited)))

    def figures(self, entry: Entry) -> dict[str, Figure]:
        return {m.name: figure for m in self.metrics() if (figure := self.ranking.figure(entry, m))}

    def flags(self, entry: Entry) -> tuple[str, ...]:
        steady = (entry.figure(m) for m in (*self.kind.criteria, *self.kind.columns) if m.is_steady)
        is_wide = any(figure and (figure.spread or 0) > WIDE_SPREAD for figure in steady)
        return tuple(
            dict.fromkeys([*(slug for c in entry.cells for slug in c.flags), *["wide-spread"] * is_wide])
        )


def standings(
    cells: Iterable[Cell], is_sequential: bool = False, once: Collection[str] = ()
) -> tuple[Standing, ...]:
    """One for each task, or for each set of its cells that ran on equal terms. See `Plan.once`."""
    ordered = in_order(cells)
    positions = {cell.id: position for position, cell in enumerate(ordered)}
    by_task = grouped((cell for cell in deciding(ordered) if not cell.anchor), lambda cell: cell.task)
    return tuple(
        standing
        for task, own in by_task.items()
        for standing in _of_task(own, positions, ordered, is_sequential and task not in once)
    )


def standings_of(run: Run) -> tuple[Standing, ...]:
    """Another tool's figures are never ranked."""
    return standings(run.cells, run.plan.settings.is_auto, run.plan.once) if run.method is None else ()


def concluded(run: Run, found: Sequence[Standing] = ()) -> Run:
    """With what its cells give by today's rules, if not `found` already. Another tool's stays as it is."""
    if run.method is not None:
        return run
    found = found or standings_of(run)
    return replace(
        run, verdicts=tuple(s.verdict for s in found), effects=tuple(e for s in found for e in s.effects)
    )


def decide(cells: Iterable[Cell]) -> tuple[Verdict, ...]:
    """Of cells whose number was fixed beforehand."""
    return tuple(standing.verdict for standing in standings(cells))


def _of_task(
    cells: Sequence[Cell], positions: dict[str, int], attempts: Sequence[Cell], is_sequential: bool
) -> Iterator[Standing]:
    kind, names = kind_of(cells), short_names(sorted({cell.contestant for cell in cells}))
    sets = on_equal_terms(cells)
    for own in sets:
        by_contestant = grouped(own, lambda cell: cell.contestant)
        entries = (
            Entry(repeats, names[who], {cell.repeat: positions[cell.id] for cell in repeats})
            for who, repeats in by_contestant.items()
        )
        ranking = rank(entries, kind.criteria, is_sequential and not kind.conclude)
        if kind.conclude:
            yield _without_contest(cells[0].task, kind, ranking, kind.conclude(ranking))
            continue
        wording = Wording(ranking, kind)
        verdict = _verdict(cells[0].task, ranking, wording)
        found = list(notes(ranking, attempts))
        if len(sets) > 1:
            others = listed(
                sorted({names[c.contestant] for other in sets if other is not own for c in other})
            )
            apart = f"Not ranked with {others}: the {listed(list(differing_terms(cells).values()))} differ."
            found.insert(0, apart)
            if len(by_contestant) == 1:
                reason = f"No winner: {ranking.entries[0].name} ran on terms of its own."
                verdict = Verdict(
                    verdict.task, (), f"{reason} Run them again with the same task and settings."
                )
        ahead = outlook(ranking) if is_sequential else None
        if ahead:
            verdict, found = replace(verdict, rounds_left=ahead.most_rounds_left), [*ahead.notes, *found]
        yield Standing(kind, ranking, replace(verdict, notes=tuple(found)), wording.cited, ahead)


def _without_contest(task: str, kind: Kind, ranking: Ranking, conclusion: Conclusion) -> Standing:
    """It has no outlook, so automatic repeats give it one round."""
    verdict = Verdict(task, conclusion.passed, conclusion.sentence, notes=conclusion.notes)
    return Standing(kind, ranking, verdict, (), None, conclusion)


def _verdict(task: str, ranking: Ranking, wording: Wording) -> Verdict:
    if reason := held_up(ranking):
        return Verdict(task, (), reason)
    reason = " ".join((wording.sentence(), *largest_finding(ranking), *unfairness(ranking)))
    verdict = Verdict(task, tuple(entry.who for entry in ranking.leaders), reason, ranking.confirmed)
    verdict = replace(verdict, tied=ranking.tied)
    if not (pair := ranking.closest):
        return verdict
    lead = pair.lead or pair.behind or pair.speed
    verdict = replace(verdict, metric=lead.metric.name if lead else None, runner_up=pair.second.who)
    if lead and lead is pair.speed:
        verdict = replace(verdict, ratio=round(ratio_of(lead.size), 4))
        if bounds := pair.interval():
            low, high = (round(bound, 4) for bound in bounds)
            verdict = replace(verdict, ratio_low=low, ratio_high=high, confidence=round(1 - pair.alpha, 4))
    return verdict
