"""What improved or regressed from one run to another. docs/verdicts.md gives the rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from benchtest.analysis.anchors import anchoring
from benchtest.analysis.changes import ALPHA, OTHER_CHECKS, Change, Outcome, changes
from benchtest.analysis.counting import deciding
from benchtest.analysis.entry import Entry
from benchtest.analysis.names import short_names
from benchtest.analysis.run_names import distinct_names
from benchtest.analysis.stats import discovery_threshold, ratio_of
from benchtest.records.machines import machine_class
from benchtest.records.metrics import Metric
from benchtest.records.run import Cell, Contestant, Run
from benchtest.text import grouped, listed

# The smallest change worth reporting, in speed, memory or points of a score.
MATTERS = 0.05
# "Unchanged" is a claim too: its interval must rule out a change of this size.
_RULED_OUT = 0.2
_MOST_TOLD = 3
_RECIPE_CHANGES = (
    ("framework_version", "version"),
    ("harness_version", "harness version"),
    ("quantisation", "quantisation"),
    ("model_fingerprint", "weights"),
    ("draft_model", "draft model"),
    ("prompt_cache", "prompt cache"),
    ("temperature", "temperature"),
    ("ctx_tokens", "context"),
    ("cell_timeout_s", "time cap"),
)

_Key = tuple[str, str, str, str]


@dataclass(frozen=True)
class Comparison:
    baseline: str
    candidate: str
    summary: str
    """What changed, in words."""
    regressed: bool = False
    changes: tuple[Change, ...] = ()
    """Empty when nothing joins."""
    drift: float | None = None
    """The change in the anchor's decode rate. Null when drift is not controlled."""
    only_baseline: tuple[str, ...] = ()
    """Combinations that the candidate did not run."""
    only_candidate: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    needs_scoring: bool = False
    """Some scores will compare once both runs are scored again."""
    baseline_name: str = ""
    """Its label, or else its date."""
    candidate_name: str = ""
    tally: str = ""
    """How many figures had each outcome."""
    advice: str | None = None


def compare(a: Run, b: Run) -> Comparison:
    """`a` is the baseline and `b` the candidate."""
    names = distinct_names(a, b)
    comparison = Comparison(
        a.id,
        b.id,
        "Nothing joins: the runs share no task, framework, model and harness with a cell that counts.",
        baseline_name=names[0],
        candidate_name=names[1],
        advice="Compare two runs of the same plan.",
    )
    if other := next((name for run, name in zip((a, b), names, strict=True) if run.method is not None), None):
        return replace(comparison, summary=f"Not comparable: {other} was measured by another method.")
    before, after = (grouped((c for c in deciding(run.cells) if not c.anchor), _key) for run in (a, b))
    joined = [(Entry(before[key]), Entry(after[key])) for key in before if key in after]
    comparison = replace(
        comparison,
        only_baseline=tuple(" · ".join(key) for key in before if key not in after),
        only_candidate=tuple(" · ".join(key) for key in after if key not in before),
    )
    anchor = anchoring(a, b)
    same_machine = machine_class(a.machine) == machine_class(b.machine)
    measured = [row for old, new in joined for row in changes(old, new, anchor, same_machine)]
    rows = _judged(measured)
    if not rows:
        return comparison
    machines = f"The machines differ ({machine_class(a.machine)}; {machine_class(b.machine)})."
    notes = [anchor.note if same_machine else f"{machines} Only scores are compared."]
    notes += dict.fromkeys(note for old, new in joined for note in _what_changed(old.counted, new.counted))
    if needs_scoring := any(row.reason == OTHER_CHECKS for row in rows):
        notes.append("To compare the scores too, score both runs again by today's checks.")
    return replace(
        comparison,
        summary=_headline(rows, {metric.name: metric for metric, _ in measured}, names),
        tally=_tally(rows),
        advice=_advice(rows),
        regressed=any(row.outcome == "regressed" for row in rows),
        changes=tuple(rows),
        drift=round(ratio_of(anchor.decode.value) - 1, 4) if anchor.decode and same_machine else None,
        notes=tuple(notes),
        needs_scoring=needs_scoring,
    )


def _key(cell: Cell) -> _Key:
    return cell.task, cell.framework, cell.model, cell.harness


def _judged(rows: Sequence[tuple[Metric, Change]]) -> list[Change]:
    """Among a hundred figures some differ by chance, so all are judged together."""
    threshold = discovery_threshold([row.p for _, row in rows if row.p is not None], ALPHA)
    return [row if row.p is None else _judge(metric, row, row.p <= threshold) for metric, row in rows]


def _judge(metric: Metric, row: Change, is_real: bool) -> Change:
    change = row.change or 0
    if is_real and abs(change) > MATTERS:
        return replace(row, outcome="improved" if change * metric.sign > 0 else "regressed")
    if abs(change) <= MATTERS and max(abs(row.change_low or 0), abs(row.change_high or 0)) <= _RULED_OUT:
        return replace(row, outcome="unchanged")
    return replace(row, reason="the repeats vary too much to tell; add repeats or a cool-down")


def _headline(rows: Sequence[Change], metrics: Mapping[str, Metric], names: tuple[str, str]) -> str:
    def told(outcome: Outcome, most: int = _MOST_TOLD) -> str:
        own = [row for row in rows if row.outcome == outcome and row.change]
        own.sort(key=lambda row: (row.area != "score", -abs(row.change or 0)))
        clauses = [_clause(row, metrics[row.metric], rows) for row in own[:most]]
        more = len(own) - most if most > 1 else 0
        rest = [f"{more} more figure{'s' * (more > 1)} {outcome}"] * (more > 0)
        return listed([*clauses, *rest], most=most + 1)

    since, outcomes = f"from {names[0]} to {names[1]}", {row.outcome for row in rows}
    worse, better = told("regressed"), told("improved")
    if worse and better:
        return f"Some things got worse {since}: {worse}. Others got better: {better}."
    if worse or better:
        return f"It got {'worse' if worse else 'better'} {since}: {worse or better}."
    if "unreliable" in outcomes:
        largest = told("unreliable", 1)
        return f"No change is certain {since}" + f": {largest}, which could be noise" * bool(largest) + "."
    if "unchanged" not in outcomes:
        return f"Nothing can be compared {since}, as {rows[0].reason}."
    subject = "Nothing that can be compared" if "not-comparable" in outcomes else "Nothing"
    return f"{subject} changed {since}."


def _clause(row: Change, metric: Metric, rows: Sequence[Change]) -> str:
    """It names the task only where there are several."""
    assert row.change and row.before and row.after
    who = [Contestant(each.framework, each.model, each.harness) for each in (row, *rows)]
    name = short_names(sorted(set(who)))[who[0]]
    task = f" on {row.task}" * any(each.task != row.task for each in rows)
    figure = metric.title or metric.label.lower()
    if metric.scale == "share":
        figure = "share of repeats that delivered"
    elif row.area == "score" and not metric.title:
        figure = f"{metric.label} score"
    amount = (
        f"from {row.before.text} to {row.after.text}" if row.area == "score" else f"{abs(row.change):.0%}"
    )
    return f"{name}'s {figure}{task} {'rose' if row.change > 0 else 'fell'} {amount}"


def _advice(rows: Sequence[Change]) -> str | None:
    if not (unsure := [row.reason for row in rows if row.outcome == "unreliable"]):
        return None
    steps = Counter(reason.rpartition("; ")[2] for reason in unsure)
    figures = "one figure that is" if len(unsure) == 1 else f"{len(unsure)} figures that are"
    return f"To settle the {figures} uncertain, {steps.most_common(1)[0][0]}."


def _tally(rows: Sequence[Change]) -> str:
    tally = Counter[str](row.outcome for row in rows)
    order = get_args(Outcome)
    parts = [f"{tally[outcome]} {outcome.replace('-', ' ')}" for outcome in order if tally[outcome]]
    return f"Of {len(rows)} figure{'s' * (len(rows) != 1)}: {listed(parts, most=len(order))}."


def _what_changed(before: Sequence[Cell], after: Sequence[Cell]) -> Iterator[str]:
    for key, name in _RECIPE_CHANGES:
        old, new = (
            next((value for cell in side if (value := getattr(cell.recipe, key)) is not None), None)
            for side in (before, after)
        )
        if old is not None and new is not None and old != new:
            subject = before[0].harness if key == "harness_version" else before[0].framework
            yield f"{subject}: the {name} changed from {old} to {new}."
    if not (before and after):
        return
    subject, was, now = before[0].framework, before[0].recipe, after[0].recipe
    for name in (chosen := sorted({*was.options, *now.options})):
        if was.setting(name) != now.setting(name):
            yield f"{subject}: {was.setting(name)} became {now.setting(name)}."
    for key in sorted((was.reported.keys() & now.reported.keys()) - set(chosen)):
        if was.reported[key] != now.reported[key]:
            change = f"from {was.reported[key]} to {now.reported[key]}"
            yield f"{subject}: the {key.replace('_', ' ')} changed {change}."
