"""Turns an automatic plan into work that fits its budget, by a quick measurement of each server.

The forecasts only choose the work. They are never stored, and the budget ends the rounds whatever they said.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from benchtest import units
from benchtest.analysis.outlook import MIN_ROUNDS
from benchtest.codec import Json, decode, encode
from benchtest.machine.sandbox import confinement
from benchtest.orchestrator.events import PlannedCell
from benchtest.orchestrator.planning.auto import LEAST_SWEEP
from benchtest.orchestrator.planning.prepare import Prepared
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.orchestrator.planning.servers import with_servers
from benchtest.records.plan import Plan, Settings
from benchtest.records.run import Cell
from benchtest.records.servers import ServerSpec
from benchtest.records.standards import SESSION, SWEEP
from benchtest.tasks.registry import bundled_ref
from benchtest.tasks.session.task import load_session
from benchtest.tasks.speed import FOLLOW_UP_TOKENS, OUTPUT_TOKENS

# A gap of 10% settles in about five rounds and a tie in more. Rates also fall with depth, unforeseen.
AIMED_ROUNDS = 8
# With fewer, the session would hardly use the prompt cache.
_LEAST_REQUESTS = 3
_CHARS_PER_TOKEN = 3.7  # of the session's requests as JSON
_SWEEPS: tuple[Json, ...] = (
    {"depths": [512, 2048], "max_tokens": None},
    {"depths": [512], "max_tokens": None},
    {"depths": [256], "max_tokens": 64},
    LEAST_SWEEP,
)
_BUILD, _BUILD_MAX_TOKENS = "hello", 4096


@dataclass(frozen=True)
class Work:
    """What a cell asks of a server, in tokens."""

    task: str
    new_tokens: float
    all_tokens: float
    """What a server with no prompt cache reads."""
    output_tokens: float
    settings: Json = field(default_factory=dict)


_BUILDS = {"raw": Work(_BUILD, 300, 300, 500), "hart": Work(_BUILD, 1200, 3000, 700)}


@dataclass(frozen=True)
class Speed:
    start_s: float
    """Every round starts the server afresh."""
    read_tps: float
    write_tps: float
    has_cache: bool

    def time_s(self, work: Work) -> float:
        read_tokens = work.new_tokens if self.has_cache else work.all_tokens
        return read_tokens / self.read_tps + work.output_tokens / self.write_tps


@dataclass(frozen=True)
class Sizing:
    plan: Plan
    servers: tuple[ServerSpec, ...]
    times_s: Mapping[tuple[ServerSpec, str, str], float]
    """The forecast of a cell, by server, task and harness."""
    warnings: tuple[str, ...]

    def forecasts_s(self, cells: Iterable[ScheduledCell]) -> dict[PlannedCell, float]:
        found = ((c.planned, self.times_s.get((c.server, c.task.info.id, c.harness))) for c in cells)
        return {cell: time_s for cell, time_s in found if time_s}


Attempt = Callable[[ScheduledCell], Cell]


def size(prepared: Prepared, budget_s: float, attempt: Attempt) -> Sizing:
    """`attempt` runs a cell without recording it."""
    ends_at, home = time.monotonic() + budget_s, prepared.inventory.home
    warnings: list[str] = []
    speeds, replays = _measure(prepared, budget_s, attempt, warnings)
    left_s = max(0, ends_at - time.monotonic())
    if not speeds:  # the run then keeps them all: their cells hold the causes, and can be run again
        warnings.clear()
    warnings += _drop_slowest(speeds, left_s)

    builds = (
        _BUILDS if replays and _has_time_to_build(speeds, left_s) and confinement.probe(home).method else {}
    )
    builds_s = sum(speed.time_s(build) for speed in speeds.values() for build in builds.values())
    work = choose(list(speeds.values()), left_s - builds_s * MIN_ROUNDS, replays)
    times_s = {(spec, work.task, "raw"): speed.start_s + speed.time_s(work) for spec, speed in speeds.items()}
    times_s |= {(spec, _BUILD, h): speeds[spec].time_s(each) for spec in speeds for h, each in builds.items()}
    if (needed_s := sum(times_s.values()) * MIN_ROUNDS) > left_s:
        warnings.append(
            f"At this speed the {MIN_ROUNDS} rounds that a verdict needs take about "
            f"{units.duration(needed_s)}, and the quick measurement left {units.duration(left_s)} "
            "of the budget. Go on when it ends, or choose a smaller model."
        )

    settings = encode(prepared.plan.settings) | {"session_requests": None, "max_tokens": None} | work.settings
    settings |= {"max_tokens": _BUILD_MAX_TOKENS} if builds else {}
    servers = tuple(speeds) or tuple(spec for spec in prepared.servers if not spec.skipped)
    plan = replace(
        with_servers(prepared.plan, servers),
        auto=False,
        tasks=(bundled_ref(home, SESSION) if work.task == SESSION else SWEEP, *[_BUILD] * bool(builds)),
        harnesses=tuple(builds) or ("raw",),
        settings=decode(Settings, settings),
    )
    return Sizing(plan, servers, times_s, tuple(warnings))


def choose(speeds: list[Speed], left_s: float, replays: bool) -> Work:
    """The most that fits. Where starts are slow, it takes fewer rounds over measuring next to nothing."""
    starts_s = sum(speed.start_s for speed in speeds)
    round_s = max(left_s / AIMED_ROUNDS, min(2 * starts_s, left_s / (MIN_ROUNDS + 1)))
    ladder = [*(_sessions()[: _LEAST_REQUESTS - 2 : -1] if replays else ()), *map(_sweep, _SWEEPS)]
    fitting = (work for work in ladder if starts_s + sum(speed.time_s(work) for speed in speeds) <= round_s)
    return next(fitting, ladder[-1]) if speeds else ladder[-1]


def _measure(
    prepared: Prepared, budget_s: float, attempt: Attempt, warnings: list[str]
) -> tuple[dict[ServerSpec, Speed], bool]:
    """The speeds of the servers that work, and whether they can all replay the session."""
    cells = {(cell.server, cell.task.info.id): cell for cell in prepared.cells}
    speeds, replays = {}, True
    for server in prepared.servers:
        if skipped := cells[server, SWEEP].skipped:
            warnings.append(f"{server.name} is left out: {skipped}")
            continue
        began = time.monotonic()
        sweep = attempt(cells[server, SWEEP])
        if sweep.status != "done" or not (sweep.wall_s and sweep.output_tokens):
            warnings.append(f"{server.name} is left out: {_cause(sweep) or 'it wrote nothing.'}")
            continue
        # A server that does not stream has no rates, so its reading is charged to its writing.
        rates = (
            (sweep.pp, sweep.tgs)
            if sweep.pp and sweep.tgs
            else (math.inf, sweep.output_tokens / sweep.wall_s)
        )
        speeds[server] = Speed(time.monotonic() - began - sweep.wall_s, *rates, sweep.cache_share != 0)
        # A template with no tools refuses the session, which would hand the others a walkover.
        replays = replays and choose(list(speeds.values()), budget_s, True).task == SESSION
        if replays:
            session = attempt(cells[server, SESSION])
            replays = session.status == "done" and "same_work_s" not in session.unmeasured
            if not replays:
                why = _cause(session) or session.unmeasured.get("same_work_s")
                warnings.append(
                    f"The work is a speed sweep, as {server.name} could not replay an agent: {why}"
                )
            elif session.pp:  # of a longer prompt, so less of it is the cost of any request
                speeds[server] = replace(speeds[server], read_tps=session.pp)
    return speeds, replays and bool(speeds)


def _cause(cell: Cell) -> str | None:
    """Without the lines that an error quotes from the log, as a warning stands beside the verdict."""
    log = cell.recipe.server_log
    return cell.error and cell.error.partition("\n")[0] + (f" The log is {log}" if log else "")


def _drop_slowest(speeds: dict[ServerSpec, Speed], left_s: float) -> Iterator[str]:
    """Until the least work can be settled, or two are left."""
    times_s = {spec: speed.start_s + speed.time_s(_sweep(LEAST_SWEEP)) for spec, speed in speeds.items()}
    while len(speeds) > 2 and sum(times_s[spec] for spec in speeds) * MIN_ROUNDS > left_s:
        del speeds[slowest := max(speeds, key=times_s.__getitem__)]
        yield (
            f"{slowest.name} is left out to fit the budget: it took the longest to start and answer, "
            f"{units.duration(times_s[slowest])}. A larger budget brings it in."
        )


def _has_time_to_build(speeds: Mapping[ServerSpec, Speed], left_s: float) -> bool:
    """Live agents settle slowly, so harnesses are compared only where there are no servers to compare."""
    builds_s = sum(speed.time_s(build) for speed in speeds.values() for build in _BUILDS.values())
    return len(speeds) == 1 and builds_s * AIMED_ROUNDS <= left_s


@functools.cache
def _sessions() -> tuple[Work, ...]:
    """Cut after one request, after two, and so on."""
    turns = load_session().turns
    prompts = [len(json.dumps(turn.request)) / _CHARS_PER_TOKEN for turn in turns]
    outputs = itertools.accumulate(turn.output_tokens for turn in turns)
    return tuple(
        Work(SESSION, *tokens, {"session_requests": requests})
        for requests, tokens in enumerate(
            zip(prompts, itertools.accumulate(prompts), outputs, strict=True), 1
        )
    )


def _sweep(settings: Json) -> Work:
    """At each depth a cold prompt, and then one more turn."""
    depths, reply_tokens = settings["depths"], settings["max_tokens"] or OUTPUT_TOKENS
    new_tokens = sum(depths) + len(depths) * FOLLOW_UP_TOKENS
    all_tokens = new_tokens + sum(depths) + len(depths) * reply_tokens
    return Work(SWEEP, new_tokens, all_tokens, 2 * len(depths) * reply_tokens, settings)
