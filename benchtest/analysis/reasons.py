"""A ranking in one sentence. Each number in it is a figure of the table."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from types import MappingProxyType

from benchtest import units
from benchtest.analysis.causes import explain
from benchtest.analysis.counting import OUR_FAILURES
from benchtest.analysis.duel import TIE_MARGIN, Duel, Lead, applies
from benchtest.analysis.entry import Entry
from benchtest.analysis.ranking import Ranking
from benchtest.analysis.stats import ratio_of
from benchtest.records.flags import voided
from benchtest.records.kinds import Kind
from benchtest.records.metrics import Metric
from benchtest.records.run import Cell
from benchtest.text import grouped, listed

_MOST_CAUSES = 3
_FAILURES = MappingProxyType(
    {
        "start": "the server did not start",
        "server": "the server failed",
        "context": "the context was too small",
        "thinking": "the model ran out of tokens while thinking",
        "tools": "tools could not be called",
        "no-request": "the agent sent no request",
        "no-artifact": "nothing was written",
        "timeout": "the time ran out",
        "agent": "the agent failed",
        "benchtest": "lost to a fault in benchtest",
        "setup": "lost to a fault in the set-up",
        "memory": "lost when the machine ran out of memory",
    }
)


class Wording:
    def __init__(self, ranking: Ranking, kind: Kind | None = None) -> None:
        self._ranking, self._kind = ranking, kind
        self.cited: list[Metric] = []

    def sentence(self) -> str:
        ranking = self._ranking
        if not ranking.usable:
            return f"No winner: {self._shortfall([entry for entry in ranking.entries if entry.counted])}."
        if not (pair := ranking.closest):
            text = self._alone()
        else:
            text = self._tie(pair) if pair.is_level else self._win(pair)
        checks = [metric for metric in ranking.criteria if metric.floor is not None]
        is_unchecked = checks and not any(entry.figure(m) for m in checks for entry in ranking.entries)
        return f"{text}." + " Nothing was checked, so this does not show what works." * bool(is_unchecked)

    def cite(self, entry: Entry, metric: Metric) -> str:
        self.cited.append(metric)
        figure = self._ranking.figure(entry, metric)
        return figure.text if figure else units.UNKNOWN

    def _win(self, pair: Duel) -> str:
        assert pair.lead
        text = self._lead(pair, pair.lead)
        if self._kind and pair.lead is pair.speed:
            text = "; ".join(filter(None, [text, explain(self._ranking, self._kind, self.cite)]))
        if self._ranking.confirmed:
            return text
        if pair.outcome == "beats":
            unbeaten = [other.second for other in self._ranking.duels if other.outcome != "beats"]
            return f"Unconfirmed against {_names(unbeaten)}: {text}"
        if pair.lead.p is None:
            return f"Unconfirmed: {text}"
        rounds = min(len(pair.first.counted), len(pair.second.counted))
        return f"Unconfirmed, from {'one repeat' if rounds == 1 else 'too few repeats'}: {text}"

    def _tie(self, pair: Duel) -> str:
        if self._ranking.tied and pair.speed:
            speed = pair.speed.metric
            return (
                f"A confirmed tie between {_names(self._ranking.leaders)}: they are within "
                f"{units.percent(TIE_MARGIN)} on {speed.title or speed.label}, "
                "and nothing else sets them apart"
            )
        opening = f"Too close to call between {_names(self._ranking.leaders)}"
        leads = [lead for lead in (pair.lead, pair.behind) if lead and self._is_worth_saying(lead)]
        if not leads:
            return f"{opening}: nothing that counts tells them apart"
        first, *later = (self._lead(pair, lead) for lead in leads)
        return ", and ".join([f"{opening}: {first}, which could be noise", *later])

    def _is_worth_saying(self, lead: Lead) -> bool:
        return lead.metric.scale != "ratio" or units.times(ratio_of(abs(lead.size))) != units.times(1)

    def _lead(self, pair: Duel, lead: Lead) -> str:
        metric = lead.metric
        ahead, other = (pair.first, pair.second) if lead.size >= 0 else (pair.second, pair.first)
        if math.isinf(lead.size):
            return f"{ahead.name} is ahead only as {unranked(metric, [other])}"
        if metric.scale != "ratio":
            deed = self._deed(ahead, metric)
            return f"{ahead.name} {deed}, against {self.cite(other, metric)} for {other.name}"
        phrase = metric.phrase or f"is {{}} better on {metric.label}"
        return f"{ahead.name} {phrase.format(units.times(ratio_of(abs(lead.size))))} than {other.name}"

    def _deed(self, entry: Entry, metric: Metric) -> str:
        figure = f"{self.cite(entry, metric)} {metric.unit}".strip()
        if metric.scale == "ratio" or not metric.phrase:
            return f"has a {metric.title or metric.label} of {figure}"
        return metric.phrase.format(figure)

    def _alone(self) -> str:
        criteria, (entry, *others) = self._ranking.criteria, self._ranking.entries
        told = (
            m for m in criteria if m.scale != "extent" and entry.ranked(m) and applies(m, criteria, entry)
        )
        deeds = [self._deed(entry, m) for m in told if m.scale != "share" or len(entry.counted) > 1]
        record = f"it {listed(deeds or ['delivered'])}"
        if not (rivals := [other for other in others if other.counted]):
            return f"{entry.name} has no rival: {record}"
        text = f"{entry.name} gave a usable result: {record}; {self._shortfall(rivals)}"
        return f"Only {text}" if self._ranking.confirmed else f"Unconfirmed, but only {text}"

    def _shortfall(self, entries: Sequence[Entry]) -> str:
        """Why none of `entries`, which are in order, is usable."""
        criteria, delivering = self._ranking.criteria, [entry for entry in entries if entry.deliveries]
        if not delivering:
            by_cause = grouped(entries, lambda entry: why_failed(entry.counted))
            if len(by_cause) > _MOST_CAUSES:
                return f"{_names(entries)} delivered nothing, for the reasons in the table"
            return "; ".join(f"{_names(own)} delivered nothing, as {why}" for why, own in by_cause.items())
        for metric in criteria:
            if scored := [(f.median, e) for e in delivering if metric.floor and (f := e.figure(metric))]:
                best = max(scored, key=lambda pair: pair[0])[1]
                return f"{best.name} {self._deed(best, metric)}" + ", and no other did better" * (
                    len(entries) > 1
                )
        return unranked(criteria[-1], delivering)


def held_up(ranking: Ranking) -> str | None:
    """Why there is no contest. The machine's faults and our own must not hand anyone a walkover."""
    absent = [entry for entry in ranking.entries if not entry.counted]
    cells = [cell for entry in absent for cell in entry.cells]
    if len(absent) == len(ranking.entries):
        return f"No winner, as no cell counts: they were {_commonest(map(why_out, cells))}."
    lost = [cell for cell in cells if cell.failure in OUR_FAILURES or voided(cell, "cell")]
    if lost and len(absent) == len(ranking.entries) - 1:
        causes = _commonest(map(why_out, lost))
        return f"No winner yet: no cell of {_names(absent)} counts, as they were {causes}. Run them again."
    return None


def unranked(metric: Metric, entries: Sequence[Entry]) -> str:
    """One's reason is never given for another."""
    figure = metric.title or f"{metric.label} score"
    by_reason = grouped(entries, lambda entry: _why_unranked(metric, entry))
    return "; ".join(f"the {figure} of {_names(own)} {reason}" for reason, own in by_reason.items())


def _why_unranked(metric: Metric, entry: Entry) -> str:
    if figure := entry.figure(metric):
        if figure.is_thin:
            return "rests on too few of the tokens"
        return f"is {figure.method}" if figure.method else "cannot be set beside the others'"
    cells = entry.deliveries
    if labels := [label for cell in cells for label in voided(cell, *metric.voided_by)]:
        return f"does not count ({_commonest(labels)})"
    causes = _commonest(cell.unmeasured[metric.name] for cell in cells if metric.name in cell.unmeasured)
    return "could not be measured" + f" ({causes})" * bool(causes)


def why_failed(cells: Iterable[Cell]) -> str:
    return _commonest(_FAILURES.get(cell.failure or "", "it failed") for cell in cells)


def why_out(cell: Cell) -> str:
    if labels := voided(cell, "cell"):
        return f"void ({labels[0]})"
    return _FAILURES.get(cell.failure or "", cell.status)


def _commonest(texts: Iterable[str]) -> str:
    return " or ".join(text for text, _ in Counter(sorted(texts)).most_common(_MOST_CAUSES))


def _names(entries: Sequence[Entry]) -> str:
    return listed([entry.name for entry in entries], rest="others")
