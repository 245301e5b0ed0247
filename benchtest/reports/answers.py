"""A result as four answers: who won, what mattered, why, and what to run."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from benchtest import units
from benchtest.analysis.causes import time_split
from benchtest.analysis.entry import Entry
from benchtest.analysis.factors import Design
from benchtest.analysis.findings import Tally, tallies
from benchtest.analysis.names import harness_name
from benchtest.analysis.ranking import Ranking
from benchtest.analysis.standing import Standing
from benchtest.analysis.stats import ratio_of
from benchtest.option_values import options_text
from benchtest.records.findings import kind_named
from benchtest.records.metrics import MEMORY, PP, TGS
from benchtest.records.run import STATE, Run
from benchtest.reports.sections import outcome_of
from benchtest.text import grouped, listed

# In the order of TIME_PARTS.
_SPENT = ("waiting for first tokens", "decoding", "elsewhere in its calls", "in the harness and its tools")
_LEAST_TIME_SHARE = 0.05
_MOST_TOLD = 3
COMMAND_DEPTH = 3


@dataclass(frozen=True)
class Point:
    text: str
    command: str | None = None
    notes: tuple[str, ...] = ()
    outcome: str | None = None
    """Of a verdict."""
    tasks: str = ""
    """Those that it is about. Empty when it is said of all."""


@dataclass(frozen=True)
class Answer:
    question: str
    points: Sequence[Point]


def answers(run: Run, standings: Sequence[Standing]) -> list[Answer]:
    """A task that is no contest, such as a recording, has only the first."""
    contests = [standing for standing in standings if not standing.conclusion]
    found = (
        Answer("Who won", [_verdict(run, standing) for standing in standings]),
        Answer("What mattered", _merged(contests, _what_mattered)),
        Answer("Why", _merged(contests, _why)),
        Answer("What to run", _merged(contests, lambda standing: _what_to_run(run, standing))),
    )
    return [answer for answer in found if answer.points]


def answer_lines(found: Sequence[Answer]) -> Iterator[tuple[int, str]]:
    """As plain text, each line with its depth."""
    for answer in found:
        yield 0, answer.question
        for point in answer.points:
            yield 1, f"{point.tasks}: {point.text}" if point.tasks else point.text
            yield from ((2, note) for note in point.notes)
            yield from [(COMMAND_DEPTH, point.command)] if point.command else ()


def _merged(standings: Sequence[Standing], tell: Callable[[Standing], Iterable[Point]]) -> list[Point]:
    """What holds for several tasks is said once."""
    said = grouped(((p, s.verdict.task) for s in standings for p in tell(s)), lambda pair: pair[0])
    points = (
        point if len(own) == len(standings) else replace(point, tasks=listed([task for _, task in own]))
        for point, own in said.items()
    )
    return sorted(points, key=lambda point: bool(point.command))


def _verdict(run: Run, standing: Standing) -> Point:
    verdict, ranking, missing = standing.verdict, standing.ranking, []
    if not (standing.conclusion or verdict.confirmed or verdict.tied):
        if len(ranking.entries) == 1 and verdict.leaders:
            missing = ["A winner needs a rival: add a second framework, model or harness."]
        elif ranking.duels and not standing.outlook and run.status == "done":
            missing = ["More rounds may settle it: run it again with automatic repeats."]
    return Point(verdict.reason, None, (*verdict.notes, *missing), outcome_of(standing), verdict.task)


def _what_mattered(standing: Standing) -> Iterator[Point]:
    factors = Design(standing.ranking.entries).factors
    if standing.effects:
        yield from (Point(effect.text) for effect in standing.effects)
    elif len(factors) > 1:
        varied = listed([f"the {factor.title}" for factor in factors])
        yield Point(f"Too few contestants gave a result to tell {varied} apart.")
    elif factors:
        yield Point(f"Only the {factors[0].title} varied.{_widest_gap(standing.ranking)}")
    else:
        yield Point("Nothing varied, as there was one contestant.")


def _widest_gap(ranking: Ranking) -> str:
    gaps = {entry.name: abs(gap) for entry in ranking.usable if (gap := ranking.speed_gap(entry))}
    if not gaps:
        return ""
    name = max(gaps, key=gaps.__getitem__)
    return f" On speed, {ranking.entries[0].name} and {name} are {units.times(ratio_of(gaps[name]))} apart."


def _why(standing: Standing) -> Iterator[Point]:
    ranking = standing.ranking
    pair = (ranking.closest.first, ranking.closest.second) if ranking.closest else ranking.entries[:1]
    texts = [
        *_failed_checks(pair),
        *(text for entry in pair if entry.deliveries and (text := _profile(standing, entry))),
        *list(_findings(ranking.entries))[:_MOST_TOLD],
        *list(_failures(ranking.entries))[:_MOST_TOLD],
    ]
    yield from map(Point, texts or ["Nothing was measured that would explain it."])


def _profile(standing: Standing, entry: Entry) -> str | None:
    """Where its time went, or for a task with no such time, its rates."""
    parts_s = time_split(entry, standing.kind)
    spent = [
        f"{units.duration(part_s)} {what}"
        for part_s, what in zip(parts_s, _SPENT, strict=False)
        if part_s >= _LEAST_TIME_SHARE * sum(parts_s)
    ]
    figures = standing.figures(entry)
    rates = [
        wording.format(figures[metric.name].text)
        for metric, wording in ((PP, "reads prompts at {} tok/s"), (TGS, "writes at {} tok/s"))
        if metric.name in figures and not figures[metric.name].is_thin
    ]
    rates += [f"holds {figures[MEMORY.name].text}"] if MEMORY.name in figures else []
    if spent:
        return f"{entry.name} spent {listed(spent)}." + f" It {listed(rates)}." * bool(rates)
    return f"{entry.name} {listed(rates)}." if rates else None


def _failed_checks(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in entries:
        scored = [cell.works for cell in entry.deliveries if cell.works]
        if failed := Counter(check.name for works in scored for check in works.checks if not check.passed):
            names = [
                f'"{name}"' + f" ({n}/{len(scored)} repeats)" * (len(scored) > 1)
                for name, n in failed.most_common()
            ]
            yield f"{entry.name} failed {listed(names, most=_MOST_TOLD, rest='{} other checks')}."


def _findings(entries: Sequence[Entry]) -> Iterator[str]:
    found = [(entry, tally) for entry in entries for tally in tallies(entry) if tally.cost_s]
    found.sort(key=lambda pair: -(pair[1].cost_s or 0))
    for name, own in grouped(found, lambda pair: pair[1].kind).items():
        losses = listed(
            [f"{entry.name} lost {units.duration(t.cost_s)}{_how_often(entry, t)}" for entry, t in own],
            most=_MOST_TOLD,
        )
        yield f"{losses} to {kind_named(name).label}. {kind_named(name).next_step}"


def _how_often(entry: Entry, tally: Tally) -> str:
    return f" in {len(tally.cells)}/{len(entry.counted)} repeats" * (len(tally.cells) < len(entry.counted))


def _failures(entries: Sequence[Entry]) -> Iterator[str]:
    failed = [(e, cell.error.partition("\n")[0]) for e in entries for cell in e.cells if cell.error]
    for error, own in grouped(failed, lambda pair: pair[1]).items():
        counts = Counter(entry for entry, _ in own)
        who = [f"{entry.name} in {count}/{len(entry.cells)} cells" for entry, count in counts.items()]
        yield f"No result from {listed(who, most=_MOST_TOLD)}: {error}"


def _what_to_run(run: Run, standing: Standing) -> Iterator[Point]:
    verdict, ranking = standing.verdict, standing.ranking
    if not verdict.leaders:
        yield Point("Nothing can be recommended yet. Mend what failed, and run those cells again.")
        return
    best, *level = ranking.leaders
    recipe, setup = best.deliveries[0].recipe, _setup(standing, best)
    if level:
        others = listed([entry.name for entry in level], rest="others")
        text = f"{setup}. " + (
            f"It is level with {others}." if verdict.tied else f"No gap to {others} is shown yet."
        )
    elif verdict.confirmed:
        text = f"{setup}."
    else:
        text = f"{setup}. {'Its lead is not confirmed' if ranking.duels else 'It had no rival'}."
    yield Point(text)

    settings = (f"{name}={shlex.quote(value)}" for name, value in recipe.environment.items())
    command = " ".join((*settings, *map(_quoted, recipe.arguments or ())))
    if recipe.arguments and STATE not in command:  # the files that were made for the run went with it
        yield Point(f"benchtest started {best.server} with:", command)
    if recipe.arguments and recipe.framework_id:
        served = ["--framework", recipe.framework_id, "--model", best.who.model]
        if not recipe.options and "start_cmd" not in recipe.configured:
            yield Point("To find its quickest settings:", shlex.join(["benchtest", "tune", *served]))
        if run.plan.harnesses == ("raw",):
            both = ["--harness", "raw", "--harness", "hart", "--repeats", "auto"]
            yield Point("To see what an agent changes:", shlex.join(["benchtest", "run", *served, *both]))


def _setup(standing: Standing, entry: Entry) -> str:
    recipe = entry.deliveries[0].recipe
    parts = [f"Serve {entry.who.model} with {entry.server}"]
    parts += [options_text(recipe.options)] if recipe.options else []
    parts += [f"drafted by {recipe.draft_model}"] if recipe.draft_model else []
    parts += [f"through {harness_name(entry.who.harness)}"] if standing.kind.uses_harness else []
    return ", ".join(parts)


def _quoted(argument: str) -> str:
    """A shared run has ~ for the home folder, which a shell expands only outside quotes."""
    return f"~/{shlex.quote(argument[2:])}" if argument.startswith("~/") else shlex.quote(argument)
