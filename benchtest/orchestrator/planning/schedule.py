"""The cells of a plan, in the order in which they run."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from benchtest.errors import InputError
from benchtest.models.model import Sequences
from benchtest.orchestrator.events import PlannedCell
from benchtest.records.flags import worth_retrying
from benchtest.records.kinds import kind_of
from benchtest.records.plan import Exclusion, Plan
from benchtest.records.run import Cell, Contestant, latest_attempts
from benchtest.records.servers import ServerSpec
from benchtest.tasks.base import Task

MAX_CELLS = 20_000
ANCHOR_REPEATS = 3

T = TypeVar("T")


@dataclass(frozen=True)
class ScheduledCell:
    id: str
    server: ServerSpec
    task: Task
    harness: str
    repeat: int
    skipped: str | None

    @property
    def sequences(self) -> Sequences:
        return Sequences(self.task.info.parallel, self.task.info.parallel_tokens)

    @property
    def entry(self) -> tuple[str, Contestant]:
        """Its task and contestant, which are the same in every round."""
        return self.task.info.id, Contestant(self.server.name, self.server.model_id, self.harness)

    @property
    def planned(self) -> PlannedCell:
        """By names alone, as the front ends show it."""
        names = (self.server.name, self.server.model_id, self.harness, self.task.info.id)
        return PlannedCell(self.id, *names, self.repeat, self.server.anchor, self.skipped)


def schedule(
    plan: Plan, specs: Sequence[ServerSpec], tasks: Sequence[Task], anchor_task: Task | None
) -> tuple[ScheduledCell, ...]:
    """Every other round runs backwards, so that a machine that is heating up favours nobody.

    With automatic repeats this is the first round, and rounds.py adds the others.
    """
    servers = [spec for spec in specs if not spec.anchor]
    work = [
        (task, harness)
        for task in tasks
        for harness in (plan.harnesses if task.info.uses_harness else ["raw"])
    ]
    repeats = 1 if plan.settings.repeats == "auto" else plan.settings.repeats
    count = len(servers) * len(work) * repeats
    if count > MAX_CELLS:
        raise InputError(
            f"The plan has {count:,} cells, and the limit is {MAX_CELLS:,}. Split it into several."
        )
    is_several = count > 1 or plan.settings.is_auto or anchor_task
    if is_several and any(task and task.info.is_live for task in (*tasks, anchor_task)):
        raise InputError("A recording is of one server and one model, once, with no other task. Choose one.")
    one_round = [(server, task, harness) for server in servers for task, harness in work]
    for rule in plan.exclude:
        if not any(_matches(rule, *combination) for combination in one_round):
            raise InputError(f'The exclusion "{rule.reason}" matches no cell. Check its names, or remove it.')
    order = [(specs[-1], anchor_task, "raw", n) for n in range(1, ANCHOR_REPEATS + 1) if anchor_task]
    for repeat in range(1, repeats + 1):
        order += [(*combination, repeat) for combination in in_turn(one_round, repeat)]
    cells = []
    for number, (server, task, harness, repeat) in enumerate(order, 1):
        rules = (rule for rule in plan.exclude if not server.anchor and _matches(rule, server, task, harness))
        skipped = next((f"excluded: {rule.reason}" for rule in rules), server.skipped)
        cells.append(ScheduledCell(slot_id(number), server, task, harness, repeat, skipped))
    return tuple(cells)


def in_turn(one_round: Sequence[T], repeat: int) -> Sequence[T]:
    return one_round if repeat % 2 else one_round[::-1]


def slot_id(number: int) -> str:
    return f"c{number:03}"


def owed(cells: Sequence[ScheduledCell], records: tuple[Cell, ...]) -> list[tuple[ScheduledCell, int]]:
    """What a run still has to do, as (cell, attempt). A stopped attempt is made again under its own id."""
    latest = {record.slot: record for record in latest_attempts(records)}
    work = []
    for cell in cells:
        record = latest.get(cell.id)
        if record is None or record.status == "stopped":
            work.append((cell, record.attempt if record else 1))
        elif deserves_retry(record):
            work.append((cell, record.attempt + 1))
    return work


def deserves_retry(cell: Cell) -> bool:
    is_first = cell.attempt == 1 and cell.status != "stopped"
    return is_first and worth_retrying(cell) and not kind_of([cell]).is_live


def _matches(rule: Exclusion, server: ServerSpec, task: Task, harness: str) -> bool:
    pairs = (
        (rule.framework, server.entry_name if rule.framework == server.entry_name else server.name),
        (rule.model, server.model_id),
        (rule.harness, harness),
        (rule.task, task.info.id),
    )
    return all(wanted in (None, name) or fnmatch.fnmatchcase(name, wanted or "") for wanted, name in pairs)
