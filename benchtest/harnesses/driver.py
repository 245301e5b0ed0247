"""What one coding agent has to say about itself. The shared runner in agent.py does the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchtest.harnesses.narration import Narrator
from benchtest.harnesses.programs import Program

# Agents put the model's name in their prompt and choose settings by it, and each framework names the same
# model differently. So they all get this one, and the meter sends the real id.
MODEL_ALIAS = "local-model"


@dataclass(frozen=True)
class AgentSpec:
    """One cell's work, as an agent needs to know it."""

    program: Program
    version: str | None
    base_url: str
    model: str
    ctx_tokens: int
    max_tokens: int
    timeout_s: float
    workspace: Path
    state_dir: Path
    prompt: str
    prompt_file: Path
    text_inputs: tuple[str, ...]
    """Relative to the workspace."""

    @property
    def origin(self) -> str:
        return self.base_url.removesuffix("/v1")

    @property
    def home(self) -> Path:
        return self.state_dir / "home"

    @property
    def tools_dir(self) -> Path:
        return self.state_dir / "bin"

    @property
    def request_timeout_s(self) -> float:
        """Just past the cap. An agent's own default would drop a long prefill and send it again."""
        return self.timeout_s + 60

    @property
    def request_timeout_ms(self) -> int:
        return round(self.request_timeout_s * 1000)


@dataclass(frozen=True)
class Launch:
    arguments: tuple[str, ...]
    """What follows the program."""
    env: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, object] = field(default_factory=dict)
    """Files to generate, by their path in the state folder: text, or a value to write as JSON."""
    prompt_on_stdin: bool = False
    """Otherwise stdin is the null device. It is never an open pipe, on which agents wait for ever."""
    readable: tuple[Path, ...] = ()
    """What it needs from folders that are hidden from agents."""
    hidden: tuple[Path, ...] = ()
    """Settings that it would pick up from outside its own folders."""
    listens: bool = False
    """It needs a server of its own on a TCP port."""


@dataclass(frozen=True)
class Driver:
    id: str
    name: str
    description: str
    command: str | None
    """The program: a name on PATH, or a path. None: the Python that runs benchtest."""
    install: str
    """What to do when it is missing."""
    launch: Callable[[AgentSpec], Launch]
    read: Callable[[bytes, Narrator], None]
    """Tells the narrator what some whole lines of its output mean."""
    version: Callable[[Program], str | None] = lambda _: None
    problem: Callable[[Program], str | None] = lambda _: None
    """Why it would not work, though it is installed."""
    tells_every_call: bool = True
    """Otherwise its tool calls are counted from the traffic."""
    opening_tokens: int = 0
    """About its own part of its first request; see docs/harnesses.md."""
    folders: tuple[str, ...] = ()
    """Where its own installer puts it, below the user's home. They may not be on PATH."""
