"""`tune` on simulated servers whose best options are known, through the search and verdict of real runs."""

from __future__ import annotations

import itertools
import math
import random
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmarks.support import Figure
from benchtest.records.details import ReplayDetail
from benchtest.records.plan import FrameworkEntry, Plan
from benchtest.records.run import FORMAT, Cell, Recipe, Run
from benchtest.records.servers import ServerSpec
from benchtest.tools.tune.space import Changes, Space
from benchtest.tools.tune.tuner import Tuner, is_confirmed
from tests.support.runs import MACHINE

RUNS = 400
NOISE = 0.03
USUAL_S = 60
# The values of each option, with the default. The first is about llama.cpp's for a model with an MTP head.
SHAPES = ((4, 4, 3, 2, 3), (3, 3, 3, 2, 2), (2, 2, 2, 2, 2))


@dataclass(frozen=True)
class World:
    shape: tuple[int, ...]
    matters: bool = True
    drift: float = 0
    """How much slower the machine gets with each cell."""
    crashes: bool = False
    """One value crashes the server."""
    busy_cell: int = 0
    """Another program takes the processor during this cell."""


class Server:
    """Three options move the time by about 15% a value, and two by about 2%.

    One pair of values, of any two options, is together 10 to 25% quicker or slower than their sum.
    """

    def __init__(self, world: World, rng: random.Random) -> None:
        self.world, self.rng, self.cells = world, rng, 0
        self.space = Space({f"o{n}": range(1, count) for n, count in enumerate(world.shape)})
        singles = [changes[0] for changes in self.space.singles()]
        sizes = dict(zip(self.space.values, rng.sample((0.15, 0.15, 0.15, 0.02, 0.02), 5), strict=True))
        self.effects = {(single,): rng.gauss(0, sizes[single[0]]) for single in singles}
        pair = rng.choice([(a, b) for a, b in itertools.combinations(singles, 2) if a[0] != b[0]])
        self.effects[pair] = rng.choice((-1, 1)) * rng.uniform(0.1, 0.25)
        if not world.matters:
            self.effects = {}
        if world.crashes:
            self.effects[(rng.choice(singles),)] = math.inf

    def time_s(self, changes: Changes) -> float:
        return USUAL_S * math.exp(sum(size for own, size in self.effects.items() if set(own) <= set(changes)))

    def carry_out(self, plan: Plan) -> Run:
        names = [
            entry.name or f"sim {entry.options}" if entry.options else "sim" for entry in plan.frameworks
        ]
        entries, cells = list(zip(names, plan.frameworks, strict=True)), []
        for repeat in range(1, plan.settings.repeats + 1):
            for name, entry in entries if repeat % 2 else entries[::-1]:
                self.cells += 1
                slowness = (1 + self.world.drift * self.cells) * math.exp(self.rng.gauss(0, NOISE))
                time_s = self.time_s(tuple(entry.options.items())) * slowness
                recipe = Recipe(fingerprint="f", framework_id="sim", options=entry.options)
                cell = Cell(f"c{len(cells) + 1:03}", name, "m", "raw", "session", repeat, recipe=recipe)
                if self.cells == self.world.busy_cell:
                    cell, time_s = replace(cell, flags=("busy",)), 2.5 * time_s
                if math.isinf(time_s):
                    cells.append(replace(cell, status="error", failure="start", error="it crashed"))
                else:
                    cells.append(replace(cell, wall_s=time_s, detail=ReplayDetail(same_work_s=time_s)))
        servers = tuple(ServerSpec(name=name, model_id="m") for name in names)
        return Run(
            FORMAT, "r", "done", "", "", MACHINE, plan, servers, planned_cells=len(cells), cells=(*cells,)
        )


@dataclass(frozen=True)
class Outcome:
    loss: float
    """How much slower what it advised is than the true best."""
    cells: int
    keeps_defaults: bool
    covers_truth: bool | None


def tuned(world: World, seed: int, budget_s: float = 10**6) -> Outcome:
    server = Server(world, random.Random(seed))
    tuner = Tuner(Plan((FrameworkEntry("sim"),)), budget_s, server.carry_out, lambda: server.cells * USUAL_S)
    best, standing = tuner.contest(lambda _: server.space)
    advised = best if standing and is_confirmed(standing) else ()
    truth_s = min(map(server.time_s, server.space.around((), server.rng)))
    gain, verdict = USUAL_S / server.time_s(advised), standing and standing.verdict
    covers = verdict.ratio_low <= gain <= verdict.ratio_high if advised else None
    return Outcome(server.time_s(advised) / truth_s - 1, server.cells, not advised, covers)


def measure() -> Iterator[Figure]:
    worlds = [*map(World, SHAPES), World(SHAPES[1], drift=0.002, crashes=True)]
    for world in worlds:
        outcomes = [tuned(world, seed) for seed in range(RUNS)]
        title = "×".join(map(str, world.shape)) + ", with drift and a crash" * world.crashes
        near, cells = statistics.fmean(o.loss <= 0.03 for o in outcomes), [o.cells for o in outcomes]
        yield Figure(f"{title}: within 3% of the best", f"{near:.1%}", "at least 90%", near >= 0.9)
        quarter = math.prod(world.shape) * 3 // 4
        counted = f"median {statistics.median(cells):g}, most {max(cells)}"
        yield Figure(f"{title}: cells", counted, f"at most {quarter}", max(cells) <= quarter)
        covered = statistics.fmean(o.covers_truth for o in outcomes if o.covers_truth is not None)
        yield Figure(f"{title}: the interval holds the gain", f"{covered:.1%}", "about 95%", covered >= 0.92)
    for world in (replace(worlds[1], matters=False), replace(worlds[3], matters=False)):
        kept = statistics.fmean(tuned(world, seed).keeps_defaults for seed in range(RUNS))
        title = "no option matters" + ", with drift and a crash" * world.crashes
        yield Figure(f"{title}: keep the defaults", f"{kept:.1%}", "at least 95%", kept >= 0.95)
