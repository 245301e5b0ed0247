"""What a standard run says of each contestant. It reads the standings, and adds sustained speed."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.analysis.counting import in_order
from benchtest.analysis.duel import SEQUENTIAL_ALPHA
from benchtest.analysis.entry import Entry, Figure
from benchtest.analysis.outlook import own_speed
from benchtest.analysis.standing import Standing
from benchtest.analysis.stats import Estimate, log, ratio_of
from benchtest.models.names import base_name, bits_of, name_key
from benchtest.records.flags import voided
from benchtest.records.metrics import MEMORY
from benchtest.records.run import Cell, Contestant, Recipe, Run
from benchtest.records.standards import QUALITY, SESSION, STANDARDS, SWEEP


@dataclass(frozen=True)
class Result:
    who: Contestant
    name: str
    server: str
    """Its framework, without the options in the name."""
    recipe: Recipe
    time_s: float | None
    """The headline: what the agent session takes, as the median of `sessions`."""
    sessions: int
    failures: int
    """The sessions that the server did not finish."""
    estimate: Estimate | None
    """Of its logarithm, from two sessions or more."""
    sustained: float | None
    """The speed of the later sessions, as a share of the first one's."""
    figures: dict[str, Figure]
    """`pp` and `tgs` of a whole sweep, `works` of the questions, and the session's memory."""
    flags: tuple[str, ...]

    @property
    def build(self) -> str:
        """The server's version, and what it says that it ran on."""
        backend = self.recipe.reported.get("backend")
        return " ".join(filter(None, (self.recipe.framework_version, backend and f"({backend})")))

    @property
    def settings(self) -> list[str]:
        """All in which the server is not as shipped."""
        recipe = self.recipe
        names = sorted({*recipe.options, *recipe.lossy})
        return [
            *(recipe.setting(name) + " (lossy)" * (name in recipe.lossy) for name in names),
            *(f"its own {name}" for name in recipe.configured),
            *([f"the draft {base_name(recipe.draft_model)}"] if recipe.draft_model else []),
            *["a slow build"] * bool(recipe.handicaps),
            *["unknown settings"] * recipe.reused,
        ]


def have_other_models(found: Sequence[Result]) -> bool:
    """Beyond one model's forms for each server, so that their times do not compare the servers."""
    return len({(name_key(r.who.model), bits_of(r.recipe.quantisation)) for r in found if r.time_s}) > 1


def results(run: Run, standings: Sequence[Standing]) -> list[Result]:
    """In the order of the session's standing. Empty unless it is a standard run."""
    if not (standard := STANDARDS.get(run.standard or "")):
        return []
    depths = len(standard.settings.depths)
    figures = {
        (s.verdict.task, entry.who): {
            m.name: figure for m in (*s.kind.criteria, *s.kind.columns) if (figure := entry.ranked(m))
        }
        for s in standings
        for entry in s.ranking.entries
    }

    def result(standing: Standing, entry: Entry) -> Result:
        metric = standing.kind.criteria[-1]
        session, sweep, quality = (figures.get((task, entry.who), {}) for task in (SESSION, SWEEP, QUALITY))
        if "depths_reached" not in sweep or sweep["depths_reached"].low < depths:
            sweep = {}  # rates fall with depth, so a part of the sweep would flatter it
        sources = {"pp": sweep, "tgs": sweep, "works": quality, MEMORY.name: session}
        headline = session.get(metric.name) if standing.kind.is_replay else None
        attempts = [cell for cell in run.cells if (cell.task, cell.contestant) == (SESSION, entry.who)]
        return Result(
            who=entry.who,
            name=entry.name,
            server=entry.server,
            recipe=(entry.deliveries or entry.cells)[0].recipe,
            time_s=headline.median if headline else None,
            sessions=headline.n if headline else 0,
            failures=len(entry.counted) - len(entry.deliveries),
            estimate=own_speed(entry, metric),
            sustained=_sustained(in_order(attempts)),
            figures={name: own[name] for name, own in sources.items() if name in own},
            flags=standing.flags(entry),
        )

    return [result(s, entry) for s in standings if s.verdict.task == SESSION for entry in s.ranking.entries]


def interval_s(time_s: float, estimate: Estimate | None) -> tuple[float, float] | None:
    """At 95%. None from too few sessions."""
    if estimate is None or estimate.margin(SEQUENTIAL_ALPHA) == float("inf"):
        return None
    low, high = estimate.interval(SEQUENTIAL_ALPHA, log(time_s))
    return ratio_of(low), ratio_of(high)


def _sustained(attempts: Sequence[Cell]) -> float | None:
    """A throttled session counts here, though nowhere else: it is what this figure is for."""
    times_s = [
        None
        if set(voided(cell, "cell", "speed")) - {"throttled"}
        else getattr(cell.detail, "same_work_s", None)
        for cell in attempts
    ]
    late_s = [time_s for time_s in times_s[(len(times_s) + 1) // 2 :] if time_s]
    return round(times_s[0] / statistics.median(late_s), 4) if late_s and times_s[0] else None
