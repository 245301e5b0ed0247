"""The contract between a task and the cell that runs it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from benchtest.cancel import Cancel
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json, Quirks
from benchtest.config import Config
from benchtest.errors import InputError
from benchtest.files import decode_text
from benchtest.home import Home
from benchtest.machine.sandbox.limits import SandboxLimits
from benchtest.records.details import Detail
from benchtest.records.kinds import Kind, kinds
from benchtest.records.plan import Settings
from benchtest.records.run import Call, Cell, Failure, Qa, Recipe, Run, Works

Narration = Literal["info", "warning", "error", "thinking", "chat", "tool", "step"]

_MEDIA_SUFFIXES = tuple(
    f".{end}"
    for end in [
        "png",
        "jpg",
        "jpeg",
        "gif",
        "webp",
        "ico",
        "mp3",
        "wav",
        "ogg",
        "mp4",
        "ttf",
        "otf",
        "woff",
        "woff2",
    ]
)

AFTER_USERS_FILES = 3


@dataclass(frozen=True)
class TaskInfo:
    id: str
    name: str
    kind: str
    description: str
    fingerprint: str
    prompt_fingerprint: str = ""
    checks_fingerprint: str = ""
    """As in `Recipe`. A task with no checks needs only the first of the three."""
    prompt: str | None = None
    """The text that a user may edit."""
    private: bool = False
    salted: bool = True
    """False for graded questions, and for tasks that keep their prompts cold themselves."""
    temperature: float | None = None
    """Recorded in place of the run's, for a task whose requests bring their own sampling."""
    parallel: int = 1
    """How many requests the server must be able to serve at once."""
    parallel_tokens: int | None = None
    """How long each of those gets, if it is known."""
    runs_code: bool = False
    """Grading executes what the model wrote, so it needs confinement or consent."""
    needs_judge: bool = False
    """Only a judge can say anything about it, so without one there is nothing to run."""
    warnings: tuple[str, ...] = ()
    """For the preview."""

    @property
    def uses_harness(self) -> bool:
        return kinds()[self.kind].uses_harness

    @property
    def is_live(self) -> bool:
        return kinds()[self.kind].is_live

    def stamped(self, recipe: Recipe) -> Recipe:
        return replace(
            recipe,
            fingerprint=self.fingerprint,
            prompt_fingerprint=self.prompt_fingerprint,
            checks_fingerprint=self.checks_fingerprint,
        )


@dataclass(frozen=True)
class Environment:
    """What a project's own commands need in a sandbox, and what they must not find there."""

    variables: Mapping[str, str] = field(default_factory=dict)
    search_path: tuple[str, ...] = ()
    programs: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Checkout:
    """A copy of a repository, which the harness changes in place."""

    root: Path
    environment: Environment
    limits: SandboxLimits
    test_command: str
    save_diff: Callable[[Path], tuple[Path | None, str | None]]
    """Writes the change so far to a file. Gives that file unless nothing changed, and what was left out."""


@dataclass(frozen=True)
class BuildRequest:
    """What a harness is asked to build."""

    prompt: str
    artifact_name: str
    """The file to deliver, such as `index.html` or `review.md`."""
    inputs: Mapping[str, bytes] = field(default_factory=dict)
    """Files by relative path: put in an agent's workspace, or in the prompt of a raw call."""
    accepts_prose: bool = False
    """A chat answer that holds no such file is the artifact itself: the prompt may ask for words."""
    checkout: Checkout | None = None
    """With one, the artifact is the diff of it, and `inputs` are those of its files that matter."""

    def input_texts(self) -> dict[str, str]:
        """For a raw call's prompt. A picture, sound or font is only named there, as a page only links it."""
        return {
            name: f"({len(content):,} bytes, not shown)"
            if name.lower().endswith(_MEDIA_SUFFIXES)
            else decode_text(content, f"inputs/{name}")
            for name, content in self.inputs.items()
        }


@dataclass(frozen=True)
class Delivery:
    """What a harness made. Its paths are inside the cell's folder."""

    artifact: Path | None = None
    files: tuple[Path, ...] = ()
    truncated: bool = False
    continuations: int = 0
    tool_calls: int | None = None
    failed_tool_calls: int | None = None
    last_words: str | None = None
    """The harness's own account of a failure. The traffic is believed first."""
    confinement: str | None = None
    """`bubblewrap`, `sandbox-exec` or `none`; None for a harness that runs no commands."""
    halted: str | None = None
    """Why benchtest ended the agent, when it passed a limit on disk, memory or processes."""
    out_of_time: bool = False
    """The agent was told the cap, and gave up just before it."""
    out_of_context: bool = False
    """The agent gave up because its prompt was too long, perhaps without sending it."""

    def detail_fields(self, home: Home) -> dict[str, Any]:
        """Its part of a `HarnessDetail`."""
        counts = ("truncated", "continuations", "tool_calls", "failed_tool_calls")
        return {"files": tuple(map(home.relative, self.files))} | {key: getattr(self, key) for key in counts}


@dataclass(frozen=True)
class MeteredReply:
    reply: Reply
    call: Call


@dataclass(frozen=True)
class Outcome:
    detail: Detail
    artifact: Path | None = None
    qa: Qa | None = None
    works: Works | None = None
    failure: Failure | None = None
    error: str | None = None
    """With `failure`. The cell itself reports the cap, Stop, a dead server and a build's failures."""
    flags: tuple[str, ...] = ()
    unmeasured: Mapping[str, str] = field(default_factory=dict)
    """Why each null figure of `detail` is null."""


@dataclass(frozen=True)
class Context:
    home: Home
    config: Config
    settings: Settings
    cell_dir: Path
    work_dir: Path
    """Empty scratch space, removed after the cell."""
    ctx_tokens: int | None
    """None for an endpoint that does not say."""
    max_tokens: int
    quirks: Quirks
    salt: str
    """The same for every framework in this round, and different for every other cell."""
    cancel: Cancel
    """Set by the cap or by Stop. Return promptly then, with whatever there is."""
    stop: Cancel
    """Set by Stop alone. Grading goes on after the cap, but not after this."""
    has_judge: bool = False
    is_reference: bool = False
    """Its server is the one that others are set against, and runs first."""
    earlier: tuple[Cell, ...] = ()
    """The run's cells so far."""


class Session(Protocol):
    """What a running cell offers its task."""

    @property
    def context(self) -> Context: ...

    def ask(self, request: Json, *, label: str = "", cold: bool = False) -> MeteredReply:
        """One metered call, from any thread. `cold` promises that no earlier prompt opened like this."""

    def calls(self) -> tuple[Call, ...]:
        """All so far, by index. Take rates from these: a later call may show that a timing is none."""

    def build(self, job: BuildRequest) -> Delivery:
        """Have the cell's harness do the job."""

    def record(self) -> None:
        """Take the calls of the user's client until Stop. Each is saved as it ends."""

    def start_clock(self) -> None:
        """Start the timed part again from now, after set-up and before the first call."""

    def stop_clock(self) -> None:
        """End the timed part. Call it before grading."""

    def ask_judge(self, request: Json) -> Reply | None:
        """An untimed call to the plan's judge, after `stop_clock`. None when there is no judge."""

    def narrate(self, kind: Narration, text: str) -> None: ...


class Task(Protocol):
    @property
    def info(self) -> TaskInfo: ...

    def run(self, session: Session) -> Outcome: ...


@runtime_checkable
class Rescorable(Task, Protocol):
    def score_again(self, home: Home, run: Run, cell: Cell, stop: Cancel) -> Cell:
        """From what the cell saved. Raises InputError sooner than lose a score."""


@runtime_checkable
class Shortenable(Task, Protocol):
    def within(self, ctx_tokens: int) -> Task:
        """The part of it that fits the run's smallest context, with a fingerprint of its own."""


@dataclass(frozen=True)
class TaskGroup:
    """One name in a plan for many tasks, each of which gets cells and a verdict of its own."""

    info: TaskInfo
    load: Callable[[], Sequence[Task]]

    def run(self, session: Session) -> Outcome:
        raise InputError(f'"{self.info.id}" is a group of tasks. Name one of them.')


def ungrouped(tasks: Iterable[Task]) -> list[Task]:
    return [one for task in tasks for one in (task.load() if isinstance(task, TaskGroup) else [task])]


@dataclass(frozen=True)
class TaskSource:
    """What a task is loaded from."""

    home: Home
    settings: Settings = field(default_factory=Settings)
    prompts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class TaskKind(Kind):
    load: Callable[[str, TaskSource], Task | None]
    """Gives None for a reference that is not of this kind."""
    ids: Callable[[Home], Iterable[str]] = lambda _: ()
    """The tasks to list."""
    precedence: int = AFTER_USERS_FILES
    """The lowest is asked first. By default a new kind hides no task that a user already has."""


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:16]
