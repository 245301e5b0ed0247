"""What the orchestrator asks of a framework, and how that can fail."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchtest.frameworks.launch.log import ServerLog
from benchtest.machine.guard import MemoryGuard
from benchtest.models.model import Model
from benchtest.records.run import Recipe
from benchtest.records.servers import ServerSpec


class StartError(Exception):
    """The server did not come up. The message gives the cause, the log's telling lines and the fix."""

    recipe: Recipe | None = None
    """With the command, where one was run."""


class SetupError(StartError):
    """The set-up is at fault, as with a refused key or a taken port, so it says nothing of the contestant."""


@dataclass(frozen=True, kw_only=True)
class LaunchSpec(ServerSpec):
    """A spec, with what one start adds: the files that it names, and the needs of the run and the task."""

    model: Model | None
    """None only for a `start_cmd` framework, whose model need not be on disk."""
    draft: Model | None
    max_tokens: int
    thinking: bool
    parallel: int
    """Requests at once, each with the whole of `ctx_tokens` to draw on."""
    state_dir: Path
    """Empty and private; removed after the server has stopped."""
    log_path: Path
    """Appended to."""
    timeout_s: float
    """For loading and warming up."""
    guard: MemoryGuard = field(default_factory=MemoryGuard, compare=False)
    """It gets to watch only a server that is benchtest's own child."""
    on_log: Callable[[ServerLog], None] = field(default=lambda _: None, compare=False)
    """Given the log before anything is written to it."""
