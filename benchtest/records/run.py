"""The run format. These classes are the file: a field may be added, with a default, and never changed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from benchtest.chat.target import ProtocolName
from benchtest.machine.facts import Conditions, Energy, Machine
from benchtest.option_values import OptionValue, option_text
from benchtest.records.details import Detail, SuiteDetail
from benchtest.records.findings import Finding
from benchtest.records.plan import Plan
from benchtest.records.servers import ServerSpec

FORMAT = 1
STATE = "$STATE"
"""In a recipe, it stands for the server's private folder, whose name differs on every start."""

CellStatus = Literal["done", "error", "stopped", "skipped"]
RunStatus = Literal["running", "done", "stopped", "interrupted"]
RateSource = Literal["measured", "server"]
Failure = Literal[
    "start",
    "server",
    "context",
    "thinking",
    "tools",
    "no-request",
    "no-artifact",
    "timeout",
    "agent",
    "benchtest",
    "setup",
    "memory",
]


@dataclass(frozen=True)
class ServerTimings:
    """What the server says about a call. Never mixed into the meter's figures."""

    prefill_s: float | None = None
    decode_s: float | None = None
    pp: float | None = None
    tgs: float | None = None
    drafted_tokens: int | None = None
    accepted_tokens: int | None = None
    prefill_tokens: int | None = None
    """The tokens read in `prefill_s`. None when they give no single-stream rate."""
    decode_tokens: int | None = None


@dataclass(frozen=True)
class Call:
    """One request through the meter."""

    index: int
    start_s: float
    """Counted from the start of the cell."""
    duration_s: float
    label: str = ""
    http_status: int | None = None
    error: str | None = None
    finish_reason: str | None = None
    ttft_s: float | None = None
    """The wait until the first token was made, sent or not. None when the stream does not show it."""
    first_answer_s: float | None = None
    """The wait for the first text or tool call that is not reasoning."""
    prefill_tokens: int | None = None
    """The tokens read in `ttft_s`. None when a cache hit may have gone unreported, or calls overlapped."""
    decode_s: float | None = None
    decode_tokens: float | None = None
    """The tokens written in `decode_s`. None when calls overlapped."""
    untimed_tokens: int = 0
    """The output that `decode_tokens` leaves out, where it is only a part of the reply."""
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    new_tokens: int | None = None
    """What the server had to read of the prompt, reported or estimated. It only weighs `pp_coverage`."""
    output_tokens: int = 0
    reasoning_tokens: int | None = None
    tokens_estimated: bool = False
    tools_offered: int = 0
    tool_calls: int = 0
    request_chars: int = 0
    server: ServerTimings | None = None
    flags: tuple[str, ...] = ()
    protocol: ProtocolName = "chat"
    """What the client spoke."""
    translated: bool = False
    """The server was spoken to in another."""


@dataclass(frozen=True)
class Check:
    """One line of a QA or works breakdown."""

    name: str
    passed: bool
    reason: str = ""
    points: int | None = None
    max_points: int | None = None


@dataclass(frozen=True)
class Qa:
    score: int
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class Works:
    """Behaviour checks of a build, or the strictly graded questions of a suite."""

    passed: int
    total: int
    checks: tuple[Check, ...] = ()

    def problems(self, marks: list[bool]) -> list[str]:
        given = f"works is {self.passed}/{self.total}, but its checks give {sum(marks)}/{len(marks)}"
        return [] if (self.passed, self.total) == (sum(marks), len(marks)) else [given]


@dataclass(frozen=True)
class TimeSplit:
    """Parts of `wall_s` that add up to it."""

    waiting_s: float
    decoding_s: float
    unattributed_s: float
    """Inside calls, but neither a clean wait nor clean decoding: held-back tool calls, failed calls."""
    harness_s: float


@dataclass(frozen=True)
class Handicap:
    """Something known to make a server slower than it can be on this machine."""

    cause: str
    """A clause that follows the contestant's name: "was built for SSE3, on a processor that has AVX2"."""
    fix: str


@dataclass(frozen=True)
class Recipe:
    """How a cell was produced."""

    fingerprint: str = ""
    """Of the whole task."""
    prompt_fingerprint: str = ""
    """Of what the model is asked. Speeds compare while it is the same. Empty: `fingerprint` stands for it."""
    checks_fingerprint: str = ""
    """Of what scored the cell. Scores compare while both are the same. Empty: `fingerprint` stands for it."""
    private: bool = False
    """The task is the user's own, so its text stays out of shared results."""
    framework_id: str | None = None
    like: str | None = None
    """The framework of which `framework_id` is a second build or version."""
    framework_version: str | None = None
    arguments: tuple[str, ...] | None = None
    """The server's command line. None for a server that benchtest did not start."""
    environment: dict[str, str] = field(default_factory=dict)
    """What the adapter set. Values from config.json are not recorded: they may be keys."""
    configured: tuple[str, ...] = ()
    """What config.json changes of the start: `start_cmd`, and the names of its variables."""
    options: dict[str, OptionValue] = field(default_factory=dict)
    """Those that were chosen, and for a `start_cmd` the defaults of the rest."""
    lossy: tuple[str, ...] = ()
    """The options whose values change the answers by more than rounding."""
    reported: dict[str, str] = field(default_factory=dict)
    """What the running server says of itself, such as `backend`, `instruction_set` and `threads`."""
    handicaps: tuple[Handicap, ...] = ()
    reused: bool = False
    load_s: float | None = None
    warmup_s: float | None = None
    quantisation: str | None = None
    weights_bytes: int | None = None
    model_fingerprint: str | None = None
    draft_model: str | None = None
    speculation: bool | None = None
    """Whether it really ran. None when the server does not say."""
    acceptance_rate: float | None = None
    """The share of the drafted tokens that were kept, by the server's own count."""
    harness_version: str | None = None
    confinement: str | None = None
    ctx_tokens: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    thinking: bool = False
    thinking_level: str | None = None
    prompt_cache: bool | None = None
    cell_timeout_s: float | None = None
    protocol: ProtocolName | None = None
    """What the harness spoke, in most of its calls."""
    translated: bool = False
    """The meter translated those calls, as the server does not take that protocol."""
    request_changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    server_log: str | None = None
    """Relative to the data folder."""

    def setting(self, name: str) -> str:
        """As `--option` spells it."""
        return f"{name}={option_text(self.options[name])}" if name in self.options else f"the default {name}"


@dataclass(frozen=True)
class Cell:
    id: str
    """`c007`, and `c007-2` for its second attempt."""
    framework: str
    model: str
    harness: str
    task: str
    repeat: int = 1
    attempt: int = 1
    anchor: bool = False
    status: CellStatus = "done"
    error: str | None = None
    failure: Failure | None = None
    """The layer that failed, when the status is `error`."""
    flags: tuple[str, ...] = ()
    started: str | None = None
    wall_s: float | None = None
    ttft_s: float | None = None
    tgs: float | None = None
    pp: float | None = None
    tps: float | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    tokens_estimated: bool = False
    cache_share: float | None = None
    tgs_coverage: float | None = None
    """The share of the output tokens that `tgs` rests on."""
    pp_coverage: float | None = None
    """The share of the prompt tokens that had to be read that `pp` rests on."""
    tgs_source: RateSource = "measured"
    pp_source: RateSource = "measured"
    unmeasured: dict[str, str] = field(default_factory=dict)
    """Why each null figure is null."""
    time: TimeSplit | None = None
    peak_memory_bytes: int | None = None
    memory_method: str | None = None
    peak_rss_bytes: int | None = None
    peak_footprint_bytes: int | None = None
    cost_usd: float | None = None
    energy: Energy | None = None
    conditions: Conditions | None = None
    artifact: str | None = None
    qa: Qa | None = None
    works: Works | None = None
    detail: Detail | None = None
    recipe: Recipe = field(default_factory=Recipe)
    findings: tuple[Finding, ...] = ()
    """The costliest first."""
    calls: tuple[Call, ...] = ()

    @property
    def slot(self) -> str:
        """The planned cell that this is an attempt at."""
        return self.id.partition("-")[0]

    @property
    def contestant(self) -> Contestant:
        return Contestant(self.framework, self.model, self.harness)

    @property
    def passes(self) -> int:
        """The tasks that it passed: each question that was right, or one if no check failed."""
        if not self.works or self.status != "done":
            return 0
        is_suite = isinstance(self.detail, SuiteDetail)
        return self.works.passed if is_suite else int(0 < self.works.passed == self.works.total)

    @property
    def joules(self) -> float | None:
        return self.energy.joules if self.energy else None

    @property
    def joules_per_token(self) -> float | None:
        return self.energy.joules / self.output_tokens if self.energy and self.output_tokens else None

    @property
    def joules_per_pass(self) -> float | None:
        return self.energy.joules / self.passes if self.energy and self.passes else None

    @property
    def idle_watts(self) -> float | None:
        return self.energy.idle_watts if self.energy else None


@dataclass(frozen=True, order=True)
class Contestant:
    framework: str
    model: str
    harness: str


@dataclass(frozen=True)
class Verdict:
    task: str
    leaders: tuple[Contestant, ...]
    """Several: a tie, or too close to call. None: nothing usable."""
    reason: str
    confirmed: bool = False
    metric: str | None = None
    """The criterion that the reason rests on, such as delivered, works, qa, wall_s, tgs or same_work_s."""
    ratio: float | None = None
    """For a time or a rate: how many times faster the first leader is than `runner_up`."""
    ratio_low: float | None = None
    ratio_high: float | None = None
    confidence: float | None = None
    """Of the interval from `ratio_low` to `ratio_high`."""
    runner_up: Contestant | None = None
    notes: tuple[str, ...] = ()
    tied: bool = False
    """A confirmed tie: the leaders are shown to be within 5%. `confirmed` is for a single winner alone."""
    rounds_left: int | None = None
    """With automatic repeats: how many more rounds it is likely to need. 0 when no more would help."""


@dataclass(frozen=True)
class Effect:
    """What one thing that the run varies is worth: the gap between its best level and its worst."""

    task: str
    factor: str
    """`framework`, `model`, `harness` or an option's name."""
    metric: str
    text: str
    confirmed: bool = False
    """The 95% interval rules out no gap, and the gap is this factor's alone."""
    best: str = ""
    worst: str = ""
    ratio: float | None = None
    """For a time or a rate: how many times faster `best` is than `worst`."""
    ratio_low: float | None = None
    ratio_high: float | None = None
    difference: float | None = None
    """For a score, from 0 to 1: how far `best` is ahead."""
    difference_low: float | None = None
    difference_high: float | None = None
    confounded_with: tuple[str, ...] = ()
    """Factors that always changed with this one. The gap is then that of them all together."""
    depends_on: str | None = None
    """A factor on which it depends which level is the best."""


@dataclass(frozen=True)
class Run:
    format: int
    id: str
    status: RunStatus
    started: str
    """ISO 8601, in UTC."""
    benchtest: str
    """The version that measured it."""
    machine: Machine
    plan: Plan
    servers: tuple[ServerSpec, ...] = ()
    """Empty in a run from before they were stored; a resume then resolves them from `plan`."""
    label: str = ""
    standard: str | None = None
    """The name and version of the standard run that this is, such as `standard-1-small`."""
    finished: str | None = None
    error: str | None = None
    """Why the run ended early, when that was not the user's wish."""
    warnings: tuple[str, ...] = ()
    planned_cells: int = 0
    """With automatic repeats, it grows round by round."""
    budget_left_s: float | None = None
    """With automatic repeats. 0 when the budget ended the run."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Of each task, model and command, so that a resume can name what changed."""
    method: str | None = None
    """Set when another tool measured the run; such a run is read-only."""
    verdicts: tuple[Verdict, ...] = ()
    effects: tuple[Effect, ...] = ()
    cells: tuple[Cell, ...] = ()


def latest_attempts(cells: tuple[Cell, ...]) -> tuple[Cell, ...]:
    """Of each planned cell, its last attempt: what is left to do goes by these."""
    return tuple({cell.slot: cell for cell in sorted(cells, key=lambda cell: cell.attempt)}.values())
