"""How one contestant's figures changed between two runs, before the changes are judged together."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from benchtest.analysis.anchors import Anchoring
from benchtest.analysis.counting import CHECKS, differing_terms
from benchtest.analysis.entry import Entry, Figure, combined, shared_parts
from benchtest.analysis.pass_rates import compare_marks
from benchtest.analysis.stats import Estimate, estimate_mean, fisher_p, log, log_change, ratio_of, subtract
from benchtest.records.kinds import kind_of
from benchtest.records.metrics import Area, Metric
from benchtest.text import listed

Outcome = Literal["regressed", "improved", "unchanged", "unreliable", "not-comparable"]

ALPHA = 0.05
OTHER_CHECKS = "they were scored by different checks"
# Scores come in steps, so equal repeats do not show that there is no spread: take at least five points.
_SCORE_FLOOR = 0.05


@dataclass(frozen=True)
class Change:
    task: str
    framework: str
    model: str
    harness: str
    area: Area
    metric: str
    outcome: Outcome = "unreliable"
    reason: str = ""
    before: Figure | None = None
    after: Figure | None = None
    change: float | None = None
    """After over before, less 1, normalised through the anchor. For a score, after less before."""
    change_low: float | None = None
    change_high: float | None = None
    """With `change_low`, a 95% confidence interval."""
    p: float | None = None
    """The chance of such a change from noise alone. Null where the outcome does not rest on it."""


def changes(old: Entry, new: Entry, anchor: Anchoring, same_machine: bool) -> Iterator[tuple[Metric, Change]]:
    """One with `p` is still to be judged; the others have their outcome."""
    kind, who = kind_of([*old.cells, *new.cells]), old.who
    terms = differing_terms([*old.counted, *new.counted])
    for metric in (*kind.criteria, *kind.columns):
        basis = shared_parts(metric, old, new)
        before, after = (entry.figure(metric, basis) for entry in (old, new))
        if not metric.area or not (before or after):
            continue
        row = Change(old.cells[0].task, who.framework, who.model, who.harness, metric.area, metric.name)
        row = replace(row, before=before, after=after)
        if obstacle := _obstacle(metric, row, terms, same_machine) or _other_work(metric, old, new):
            row = replace(row, outcome="not-comparable", reason=obstacle)
        elif metric.scale == "share":
            row = _deliveries(row, old, new)
        elif metric.scale == "marks":
            row = _questions(metric, row, old, new)
        elif metric.scale == "score":
            row = _scores(row, *(_values(metric, entry, ()) for entry in (old, new)))
        else:
            drift = anchor.speed_up(metric.name) if metric.area == "speed" else None
            row = _ratios(metric, row, _values(metric, old, basis), _values(metric, new, basis), drift)
        yield metric, row


def _values(metric: Metric, entry: Entry, basis: Collection[str]) -> list[float]:
    rounds = entry.rounds(metric).values()
    return [combined(metric, own, basis or own) for own in rounds if all(part in own for part in basis)]


def _obstacle(metric: Metric, row: Change, terms: dict[str, str], same_machine: bool) -> str | None:
    if asked := [text for name, text in terms.items() if name != CHECKS]:
        return f"the {listed(asked)} differ"
    if terms and row.area == "score" and metric.scale != "share":
        return OTHER_CHECKS
    if row.area != "score" and not same_machine:
        return "the runs are from different machines"
    if row.before is None or row.after is None:
        return f"the {'baseline' if row.before is None else 'candidate'} has no such figure that counts"
    if row.before.is_thin or row.after.is_thin:
        return "it rests on too few of the tokens"
    if row.before.method != row.after.method:
        return "it was measured in different ways"
    return None


def _other_work(metric: Metric, old: Entry, new: Entry) -> str | None:
    cells = [*old.counted, *new.counted]
    if metric.area == "memory" and len({cell.recipe.ctx_tokens for cell in cells} - {None}) > 1:
        return "the context sizes differ"
    if metric.scale == "ratio" and not shared_parts(metric, old, new):
        return "no part of the work was measured in both runs"
    return None


def _ratios(
    metric: Metric, row: Change, old: list[float], new: list[float], drift: Estimate | None
) -> Change:
    assert row.before and row.after
    drift = drift and replace(drift, value=metric.sign * drift.value)
    change = log(row.after.median) - log(row.before.median) - (drift.value if drift else 0)
    if min(len(old), len(new)) < 2:
        return _too_few(row, ratio_of(change) - 1)
    estimate = subtract(log_change(old, new), drift) if drift else log_change(old, new)
    row = _measured(row, *(ratio_of(value) - 1 for value in (change, *estimate.interval(ALPHA, change))))
    if max(*old, *new) - min(*old, *new) < metric.resolution:
        return replace(
            row,
            outcome="unchanged",
            reason=f"within the {metric.resolution * 1000:g} ms that can be resolved",
        )
    return replace(row, p=estimate.p if estimate.value * change > 0 else 1.0)


def _scores(row: Change, old: list[float], new: list[float]) -> Change:
    assert row.before and row.after
    if len({*old, *new}) == 1:
        return replace(row, outcome="unchanged", change=0.0)
    if min(len(old), len(new)) < 2:
        return _too_few(row, row.after.median - row.before.median)
    estimate = subtract(estimate_mean(new, _SCORE_FLOOR), estimate_mean(old, _SCORE_FLOOR))
    low, high = estimate.interval(ALPHA)
    return replace(_measured(row, estimate.value, max(-1.0, low), min(1.0, high)), p=estimate.p)


def _questions(metric: Metric, row: Change, old: Entry, new: Entry) -> Change:
    if (gap := compare_marks(new.parts(metric), old.parts(metric))) is None:
        return replace(row, outcome="not-comparable", reason="no question was graded in both runs")
    reason = f"of {gap.questions} questions, {gap.only_a:g} newly pass and {gap.only_b:g} newly fail"
    row = replace(_measured(row, gap.difference, gap.low, gap.high), reason=reason)
    if gap.better:
        return replace(row, outcome="improved" if gap.better == "a" else "regressed")
    if abs(gap.difference) <= _SCORE_FLOOR:
        return replace(row, outcome="unchanged")
    return replace(row, reason=f"{reason}, which chance could explain; use more questions")


def _deliveries(row: Change, old: Entry, new: Entry) -> Change:
    assert row.before and row.after
    row = replace(row, change=(change := round(row.after.median - row.before.median, 4)))
    if change == 0:
        return replace(row, outcome="unchanged")
    # From all to none is luck at most 1 time in 64 with three repeats, and never when the server is at fault.
    is_broken = all(cell.failure in ("start", "server") for cell in (old if change > 0 else new).counted)
    is_total = abs(change) == 1 and (is_broken or min(len(old.counted), len(new.counted)) >= 3)
    if (
        is_total
        or fisher_p(len(old.deliveries), len(old.counted), len(new.deliveries), len(new.counted)) < ALPHA
    ):
        return replace(row, outcome="improved" if change > 0 else "regressed")
    return replace(row, reason="chance could explain it; add repeats")


def _too_few(row: Change, change: float) -> Change:
    return replace(
        row, reason="one repeat cannot show the noise; run both with 3 repeats", change=round(change, 4)
    )


def _measured(row: Change, change: float, low: float, high: float) -> Change:
    return replace(row, change=round(change, 4), change_low=round(low, 4), change_high=round(high, 4))
