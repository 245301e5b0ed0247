"""A standard run's headline and table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from benchtest import units
from benchtest.analysis.entry import Figure
from benchtest.analysis.names import model_tails
from benchtest.analysis.standard import Result, have_other_models, interval_s, results
from benchtest.analysis.standing import Standing
from benchtest.analysis.stats import Estimate
from benchtest.records.metrics import MEMORY, PP, TGS, Metric
from benchtest.records.run import Run
from benchtest.reports.table import Column, Filled, Table, Value, figures, model_note, table_of, words
from benchtest.text import listed

SESSION_COLUMN = Column(
    "Session",
    "The time for the 16 requests of a coding agent: the median, and its 95% interval. "
    "A reply that ends early is charged for the rest at the decode rate.",
    "number",
)
SUSTAINED = Metric(
    "sustained",
    "Sustained",
    "The speed of the later sessions against the first. Under 100%, the machine slowed as it worked.",
    lambda share: units.percent(share and round(share, 2)),
)
_QUESTIONS = Metric("works", "Questions right", "Of the short quality check.", units.percent)
_OVER_DEPTHS = "speed in the sweep: the geometric mean over its depths."
BESIDE_SESSION = (
    replace(PP, label="Sweep PP", meaning=f"Prefill {_OVER_DEPTHS}"),
    replace(TGS, label="Sweep TGS", meaning=f"Decode {_OVER_DEPTHS}"),
    _QUESTIONS,
    MEMORY,
)


def session_value(time_s: float | None, estimate: Estimate | None) -> Value:
    if time_s is None:
        return {"text": units.UNKNOWN}
    bounds = interval_s(time_s, estimate)
    aside = f"({seconds(bounds[0])} to {seconds(bounds[1])})" if bounds else "(no interval)"
    return {"text": seconds(time_s), "aside": aside, "sort": time_s}


def seconds(time_s: float) -> str:
    """Never minutes, so that any two compare at a glance."""
    return f"{time_s:,.{1 if time_s < 100 else 0}f} s"


def headline(found: Sequence[Result]) -> str:
    times = [f"{seconds(r.time_s)} on {r.name}" for r in found if r.time_s]
    if not times:
        return "No server finished the agent session."
    return f"The agent session takes {listed(times)}{', with different models' * have_other_models(found)}."


def standard_tables(run: Run, standings: Sequence[Standing]) -> list[Table]:
    """None but for a standard run."""
    if not (found := results(run, standings)):
        return []
    columns: list[Filled] = [
        words("Server", (result.who.framework for result in found), "name"),
        words("Model", own_models(found), "name"),
        (SESSION_COLUMN, [session_value(r.time_s, r.estimate) for r in found]),
        words(
            "Sessions",
            (f"{r.sessions}{f', {r.failures} failed' * bool(r.failures)}" for r in found),
            "number",
        ),
        figures(SUSTAINED, ({"text": SUSTAINED.format(result.sustained)} for result in found)),
        *(figures(m, (_plain(r.figures.get(m.name)) for r in found)) for m in BESIDE_SESSION),
    ]
    note = f"{headline(found)} {model_note(result.who for result in found)}".strip()
    return [table_of(f"Standard run: {run.standard}", columns, note)]


def own_models(found: Sequence[Result]) -> list[str]:
    """Empty where all have the same one, which is then named once."""
    tails = model_tails(result.who.model for result in found)
    return [tails[result.who.model] * (len(tails) > 1) for result in found]


def _plain(figure: Figure | None) -> Value:
    return {"text": figure.text, "sort": figure.median} if figure else {"text": units.UNKNOWN}
