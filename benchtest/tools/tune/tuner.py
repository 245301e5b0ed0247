"""The steps of a tuning, each an ordinary run: the defaults, the search, and fresh rounds for its winner."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchtest import units
from benchtest.analysis.duel import ALPHA
from benchtest.analysis.standing import Standing, standings_of
from benchtest.analysis.stats import t_critical
from benchtest.errors import InputError
from benchtest.records.plan import FrameworkEntry, Plan
from benchtest.records.run import Cell, Run, latest_attempts
from benchtest.records.tuning import Trial, tuned_name
from benchtest.tools.tune.search import Search
from benchtest.tools.tune.space import DEFAULTS, Changes, Space

_CELLS_A_RUN = 6
# Fewer rounds than the first confirm nothing. The second are run if the budget allows, and up to the third
# for a small gain.
_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 3, 5, 15
_CONFIRMING_SHARE = 0.4
# A smaller forecast is not worth the rounds.
_LEAST_GAIN = 0.01
# In standard errors beyond the test's own margin: the forecast gain is then found 9 times in 10.
_POWER = 1.3
# A trial that takes this many times as long as the defaults is cut off.
_PATIENCE = 3


@dataclass
class Tuner:
    plan: Plan
    """Of the defaults alone, with its context settled."""
    budget_s: float
    carry_out: Callable[[Plan], Run]
    clock: Callable[[], float]
    runs: list[Run] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._began, self._cells = self.clock(), 0
        self._times_s: dict[Changes, list[float]] = {}
        self._errors: dict[Changes, str] = {}
        self._disturbed: set[Changes] = set()
        self.untried: list[Changes] = []

    def trials(self) -> tuple[Trial, ...]:
        """Quickest first."""
        rows = (
            Trial(dict(c), len(own), round(statistics.median(own), 6) if own else None, self._errors.get(c))
            for c, own in self._times_s.items()
        )
        return tuple(sorted(rows, key=lambda row: (bool(row.error), row.same_work_s or math.inf)))

    def contest(self, space_for: Callable[[Mapping[str, str]], Space]) -> tuple[Changes, Standing | None]:
        """The search's best, and how it stood on fresh rounds. `space_for` takes what the server reported."""
        first = self._run("the defaults", [DEFAULTS])
        if (cell := latest_attempts(first.cells)[0]).status != "done":
            raise InputError(f"With its defaults, {cell.framework} did not do the task: {cell.error}")
        cap_s = min(self.plan.settings.cell_timeout_s or math.inf, max(60, _PATIENCE * (cell.wall_s or 0)))
        search = Search(space_for(cell.recipe.reported))
        self._take(search, [DEFAULTS], first)
        self._search(search, cap_s)
        best, gain, noise = search.best()
        if gain < _LEAST_GAIN:
            return DEFAULTS, None
        allowed = min(self._cells_left(), _most_cells(search.space) - self._cells) // 2
        rounds = max(_FEWEST_ROUNDS, min(_rounds_to_confirm(gain, noise), allowed))
        return best, standings_of(self.pair("confirmation", best, repeats=rounds))[0]

    def pair(self, step: str, best: Changes, repeats: int = 1, task: str | None = None) -> Run:
        shipped = self.plan.frameworks[0]
        entries = (shipped, replace(shipped, name=tuned_name(shipped.id), options=dict(best)))
        plan = replace(self.plan, frameworks=entries, tasks=(task,) if task else self.plan.tasks)
        return self._carry_out(step, replace(plan, settings=replace(plan.settings, repeats=repeats)))

    def _search(self, search: Search, cap_s: float) -> None:
        while True:
            reserve = round(_CONFIRMING_SHARE * self.budget_s / self._cell_s())
            reserve = min(max(reserve, 2 * _FEWEST_ROUNDS), 2 * _USUAL_ROUNDS)
            room = min(_CELLS_A_RUN, self._cells_left() - reserve, _most_searched(search.space) - self._cells)
            if room < 2 or not (trials := search.next_trials(room)):
                break
            self._take(search, trials, self._run(f"search {len(self.runs)}", trials, cap_s))
        self.untried = search.untried()
        if self.untried and len(self.runs) == 1:
            needed_s = self._cell_s() * (2 + len(self.untried) + 2 * _USUAL_ROUNDS)
            raise InputError(
                f"A cell takes {units.duration(self._cell_s())}, so the budget is too small to try an option "
                f"and confirm it. Give --budget {math.ceil(needed_s / 60)} or more, or shorten the session "
                "with --ctx 4096."
            )

    def _take(self, search: Search, trials: Sequence[Changes], run: Run) -> None:
        standings = standings_of(run)
        times_s = {
            entry.who.framework: figure.median
            for standing in standings
            for entry in standing.ranking.entries
            if (figure := entry.ranked(standing.kind.criteria[-1]))
        }
        cells = {cell.framework: cell for cell in latest_attempts(run.cells)}
        for changes, server in zip(trials, run.servers, strict=True):
            cell, time_s = cells[server.name], times_s.get(server.name)
            if self._deserves_retry(changes, cell):
                self._disturbed.add(changes)
                continue
            self._times_s.setdefault(changes, []).extend(filter(None, [time_s]))
            if cell.status == "done":
                search.timed(changes, time_s)
            else:
                search.failed(changes)
                self._errors[changes] = cell.error or cell.status

    def _deserves_retry(self, changes: Changes, cell: Cell) -> bool:
        """Another program's work can make the best change look too bad to be tried again."""
        was_quiet = "busy" not in self.runs[0].cells[-1].flags
        return "busy" in cell.flags and was_quiet and changes not in self._disturbed

    def _run(self, step: str, trials: Sequence[Changes], cap_s: float | None = None) -> Run:
        shipped: FrameworkEntry = self.plan.frameworks[0]
        entries = tuple(replace(shipped, options=dict(changes)) for changes in trials)
        settings = replace(self.plan.settings, cell_timeout_s=cap_s or self.plan.settings.cell_timeout_s)
        return self._carry_out(step, replace(self.plan, frameworks=entries, settings=settings))

    def _carry_out(self, step: str, plan: Plan) -> Run:
        self.runs.append(
            run := self.carry_out(replace(plan, label=f"Tuning {plan.frameworks[0].id}: {step}"))
        )
        self._cells += run.planned_cells
        return run

    def _cell_s(self) -> float:
        """With its server's start."""
        return max(1e-3, (self.clock() - self._began) / self._cells)

    def _cells_left(self) -> int:
        return int((self._began + self.budget_s - self.clock()) / self._cell_s())


def _most_searched(space: Space) -> int:
    """Enough to try each change twice, and far fewer than a grid with repeats."""
    changes = sum(map(len, space.values.values()))
    return min(6 * changes + 2, max(2 * changes + 4, space.size * 3 // 4 - 4 * _USUAL_ROUNDS))


def _most_cells(space: Space) -> int:
    return max(space.size * 3 // 4, _most_searched(space) + 2 * _USUAL_ROUNDS)


def _rounds_to_confirm(gain: float, noise: float) -> int:
    """Fixed before they are run, as the verdict's test requires."""
    for rounds in range(_USUAL_ROUNDS, _MOST_ROUNDS):
        if gain > (t_critical(ALPHA, rounds - 1) + _POWER) * noise * math.sqrt(2 / rounds):
            return rounds
    return _MOST_ROUNDS


def is_confirmed(standing: Standing) -> bool:
    """Whether the tuned one, and not the defaults, was shown to be quicker."""
    verdict, leader = standing.verdict, standing.ranking.entries[0].cells[0]
    is_tuned = leader.framework == tuned_name(leader.recipe.framework_id or "")
    return verdict.confirmed and is_tuned and verdict.ratio_low is not None
