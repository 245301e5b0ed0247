"""The contract between a harness and the cell that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchtest.chat.target import Target
from benchtest.machine.facts import Install
from benchtest.tasks.base import BuildRequest, Context, Delivery, Narration


@dataclass(frozen=True)
class Assignment:
    job: BuildRequest
    meter: Target
    """The cell's meter, on loopback. It needs no key, and sets the real model id itself."""
    context: Context
    state_dir: Path
    """Empty, under harness-configs/: for generated settings and the private home."""
    timeout_s: float
    narrate: Callable[[Narration, str], None]
    start_clock: Callable[[], None]
    """Call it as the agent is launched, so that preparing its workspace is not billed to it."""
    stop_clock: Callable[[float], None]
    """Takes the seconds for which the work has already been over."""
    """Call it when the agent has ended, before collecting its files."""
    hidden: tuple[Path, ...] = ()
    """The run's task folders and suite files that were given by path, which an agent must not read."""
    meter_busy: Callable[[], bool] = lambda: False
    """Whether a call is in flight. A silent agent that waits for the model is not lingering."""


class Harness(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def runs_commands(self) -> bool:
        """True for an agent, which needs confinement or the user's consent."""

    @property
    def opening_tokens(self) -> int:
        """Its own part of its first request, or 0 where that is unknown or next to nothing."""

    def probe(self) -> Install: ...

    def run(self, assignment: Assignment, install: Install) -> Delivery:
        """Return within two seconds of `context.cancel`, with whatever was made by then."""
