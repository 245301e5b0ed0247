"""METRICS: each figure's name, unit, direction, format and meaning, and when it counts."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, Literal

from benchtest import units
from benchtest.records.flags import voided
from benchtest.records.run import Cell

Area = Literal["speed", "memory", "score"]
Parts = Mapping[str, float]
"""A figure for each part of the work, such as each question or each depth."""

# Nothing real is measured below this, and leaving it out keeps logarithms and ratios finite.
SMALLEST = 1e-9
SERVER_TIMED = "server-timed"
_MARKS = (
    f" A figure that is {SERVER_TIMED} is never ranked against a measured one, and one on under half of the "
    "tokens is not ranked at all."
)


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    """Also the field of the cell, or else of its detail, that holds it."""
    label: str
    meaning: str
    format: units.Format = units.count
    unit: str = ""
    """Where the format writes none."""
    title: str = ""
    """For a sentence or a chart, where the label is an abbreviation."""
    best: Literal["high", "low"] = "high"
    scale: Literal["ratio", "score", "share", "marks", "opinion", "extent"] = "ratio"
    """A ratio's repeats give a median, and the others' a mean. docs/verdicts.md has the test of each."""
    area: Area | None = None
    """Set for a figure that `compare` judges."""
    voided_by: tuple[str, ...] = ()
    """The `voids` of the flags under which it does not count."""
    on_failure: Literal["dropped", "kept", "zero"] = "dropped"
    read: Callable[[Cell], float | Parts | None] | None = None
    """For a figure that is not just a field."""
    combine: Callable[[Collection[float]], float] = statistics.fmean
    """Makes one figure of its parts."""
    per: Callable[[Cell], float] | None = None
    """For a cost of each success: the figure is the sum of what is `read`, over the sum of these."""
    method: Callable[[Cell], str | None] = lambda _: None
    """Figures by different methods share no median, and are never ranked together."""
    coverage: Callable[[Cell], float | None] = lambda _: None
    """The share of the tokens that a rate rests on."""
    phrase: str = ""
    """What a leader did, around its figure or, for a ratio, around how many times better it is."""
    floor: float | None = None
    """Set for a score that checks the result: a contestant that never reaches it is of no use."""
    unless: str = ""
    """A criterion that this one only stands in for."""
    resolution: float = 0
    """A smaller difference says nothing."""
    is_steady: bool = False
    """Repeats should agree on it, so a wide spread is a warning."""

    @property
    def sign(self) -> int:
        return 1 if self.best == "high" else -1

    def stored(self, cell: Cell) -> Any:
        return getattr(cell, self.name, getattr(cell.detail, self.name, None))

    def parts(self, cell: Cell) -> Parts:
        """Of a cell that counts. Empty where the figure is missing or may not be ranked."""
        # A model that delivered nothing was still served at some speed. A server that failed was not.
        is_kept = self.on_failure == "kept" and cell.failure not in ("start", "server", None)
        if not (cell.status == "done" or is_kept or self.scale == "share") or voided(cell, *self.voided_by):
            return {}
        found = (self.read or self.stored)(cell)
        parts = found if isinstance(found, Mapping) else {"": found}
        is_positive = self.area in ("speed", "memory")
        return {part: v for part, v in parts.items() if v is not None and (v > SMALLEST or not is_positive)}


def _wall_s(cell: Cell) -> float | None:
    """Failing fast is not finishing fast."""
    if cell.failure == "timeout":
        return cell.recipe.cell_timeout_s or cell.wall_s
    return cell.wall_s if cell.status == "done" else None


time_metric = partial(Metric, format=units.duration, best="low", voided_by=("speed",))
rate_metric = partial(
    Metric,
    format=units.rate,
    unit="tok/s",
    voided_by=("speed", "rates"),
    on_failure="kept",
    combine=statistics.geometric_mean,
)

DELIVERED = Metric(
    "delivered",
    "Delivered",
    "The repeats that ended with a result, out of those that count. Void and stopped repeats do not count.",
    units.percent,
    scale="share",
    area="score",
    read=lambda cell: float(cell.status == "done"),
    phrase="delivered in {} repeats",
)
WORKS = Metric(
    "works",
    "Works",
    "Whether the result does its job: the share of the hidden checks that it passed. A failed repeat has 0.",
    units.percent,
    scale="score",
    area="score",
    on_failure="zero",
    read=lambda cell: cell.works.passed / cell.works.total if cell.works and cell.works.total > 0 else None,
    phrase="passed {} of the checks",
    floor=0.25,  # an empty page already passes a check or two, such as loading without an error
)
QA = Metric(
    "qa",
    "QA",
    "Whether the delivery is sound, out of 100: delivered, substantial, complete, self-tested, not cut off.",
    units.points,
    scale="score",
    area="score",
    on_failure="zero",
    read=lambda cell: cell.qa.score / 100 if cell.qa else None,
    phrase="has a QA score of {}",
    unless="works",
)
WALL = time_metric(
    "wall_s",
    "Wall",
    "The whole cell, without loading the model or checking the result. A timeout counts at the cap.",
    title="wall time",
    area="speed",
    on_failure="kept",
    read=_wall_s,
    combine=sum,
    phrase="finished {} sooner",
    resolution=0.05,
)
TTFT = time_metric(
    "ttft_s",
    "TTFT",
    "Time to first token: from sending a request to its first text, reasoning or tool call.",
    title="time to first token",
    area="speed",
    on_failure="kept",
    resolution=0.005,  # the meter's own bound
)
TGS = rate_metric(
    "tgs",
    "TGS",
    "Decode speed: tokens over the time in which those same tokens were made." + _MARKS,
    title="decode speed",
    area="speed",
    method=lambda cell: SERVER_TIMED if cell.tgs_source == "server" else None,
    coverage=lambda cell: cell.tgs_coverage,
    phrase="decodes {} faster",
    is_steady=True,
)
PP = rate_metric(
    "pp",
    "PP",
    "Prefill speed: the prompt tokens that were not cached, over the time to the first token." + _MARKS,
    title="prefill speed",
    area="speed",
    method=lambda cell: SERVER_TIMED if cell.pp_source == "server" else None,
    coverage=lambda cell: cell.pp_coverage,
)
TPS = rate_metric(
    "tps", "TPS", "Output tokens over the wall time, with prefill and tools in it.", title="end-to-end speed"
)
MEMORY = Metric(
    "peak_memory_bytes",
    "Memory",
    "The peak memory of the server and its child processes during the cell.",
    units.size,
    best="low",
    area="memory",
    on_failure="kept",
    method=lambda cell: cell.memory_method,
)
COST = Metric(
    "cost_usd",
    "Cost",
    "The tokens used, at the prices given for the endpoint.",
    units.dollars,
    title="cost",
    best="low",
    combine=sum,
    phrase="is {} cheaper",
)
_energy_metric = partial(
    Metric,
    format=units.energy,
    best="low",
    voided_by=("speed",),
    method=lambda cell: cell.energy.method if cell.energy else None,
)
JOULES = _energy_metric(
    "joules", "Energy", "What the machine used during the cell, with its idle draw.", title="energy"
)
JOULES_PER_TOKEN = _energy_metric(
    "joules_per_token",
    "Per token",
    "The cell's energy for each output token, with reading the prompts in it.",
    title="energy for each token",
    voided_by=("speed", "rates"),
)
JOULES_PER_PASS = _energy_metric(
    "joules_per_pass",
    "Per pass",
    "The energy of all the repeats, failed ones too, for each right answer or result with full marks.",
    title="energy for each passed task",
    on_failure="kept",
    read=lambda cell: cell.joules,
    per=lambda cell: cell.passes,
)
IDLE_WATTS = _energy_metric(
    "idle_watts", "Idle", "The draw before the first server started.", format=units.power
)
TOKENS_IN = Metric("prompt_tokens", "Tokens in", "Prompt tokens over all calls, cached or not.")
CACHED = Metric(
    "cache_share", "Cached", "The share of the prompt tokens that came from cache.", units.percent
)
TOKENS_OUT = Metric("output_tokens", "Tokens out", "Tokens written, with reasoning.", voided_by=("rates",))

METRICS: Mapping[str, Metric] = MappingProxyType(
    {
        m.name: m
        for m in (DELIVERED, WORKS, QA, WALL, TTFT, TGS, PP, TPS, MEMORY, COST, TOKENS_IN, CACHED, TOKENS_OUT)
    }
    | {m.name: m for m in (JOULES, JOULES_PER_TOKEN, JOULES_PER_PASS, IDLE_WATTS)}
)

# The fields of TimeSplit.
UNATTRIBUTED = time_metric(
    "unattributed_s", "Unattributed", "Inside a call, but neither a clean wait nor clean decoding."
)
TIME_PARTS = (
    time_metric(
        "waiting_s", "Waiting", "From sending a request to its first token: mostly reading the prompt."
    ),
    time_metric("decoding_s", "Decoding", "From the first token of a reply to its last."),
    UNATTRIBUTED,
    time_metric("harness_s", "Harness and tools", "Outside any call: the harness starting, and its tools."),
)
