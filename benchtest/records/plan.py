"""What a run was asked to do. A run stores its plan with every default filled in."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from benchtest.option_values import OptionValue


@dataclass(frozen=True)
class Settings:
    """The same for every framework. None means "work it out", which happens once, before the run."""

    repeats: int | Literal["auto"] = 1
    """`auto` runs rounds until each task is settled or the budget ends."""
    budget_s: float | None = None
    """For automatic repeats. Pauses do not count."""
    ctx_tokens: int | None = None
    max_tokens: int | None = None
    temperature: float = 0.7
    top_p: float = 0.95
    seed: int = 1
    """Seeds the generated tasks and questions, and the sample."""
    sample: int | None = None
    """The most questions to ask of each suite that comes from a file."""
    thinking: bool = False
    thinking_level: Literal["low", "medium", "high"] | None = None
    prompt_cache: bool = True
    cell_timeout_s: float | None = None
    cooldown_s: float = 0
    depths: tuple[int, ...] = (512, 2048, 8192, 24576)
    """Prompt sizes of the speed task, in tokens."""
    concurrency: tuple[int, ...] = (1, 2, 4)
    session_requests: int | None = None
    """How many of the session task's requests to send. By default all that fit the context."""
    reference: str | None = None
    """For the fidelity task: a contestant's name, or a part of its model's. By default the first."""
    record_port: int | None = None
    """For a recording: the loopback port that the user's client connects to. By default any free one."""
    allow_too_large: bool = False
    allow_unconfined: bool = False

    @property
    def is_auto(self) -> bool:
        return self.repeats == "auto"


@dataclass(frozen=True)
class FrameworkEntry:
    id: str
    models: tuple[str, ...] = ()
    """Model ids, paths, or the names of model sets."""
    name: str | None = None
    """Tells two entries of one framework apart; it is then the cells' `framework`."""
    draft_model: str | None = None
    ctx_tokens: int | None = None
    prompt_cache: bool | None = None
    options: dict[str, OptionValue | tuple[OptionValue, ...]] = field(default_factory=dict, hash=False)
    """Of those that the framework declares. Lists give a contestant for each combination."""
    tuned: bool = False
    """It gets the options that `tune` kept, under its own `options`. A run's plan has them written out."""


@dataclass(frozen=True)
class Endpoint:
    """A server that is already running. Its key is never part of a plan."""

    url: str
    name: str | None = None
    protocol: Literal["openai", "anthropic"] = "openai"
    models: tuple[str, ...] = ()
    key_env: str | None = None
    input_usd_per_mtok: float | None = None
    output_usd_per_mtok: float | None = None


@dataclass(frozen=True)
class Exclusion:
    """Matches the cells that equal it in every key that it gives."""

    reason: str
    framework: str | None = None
    model: str | None = None
    harness: str | None = None
    task: str | None = None


@dataclass(frozen=True)
class Anchor:
    """A small fixed cell that runs first, so that runs on different days can be normalised."""

    framework: str
    model: str | None = None
    task: str = "hello"


@dataclass(frozen=True)
class Plan:
    frameworks: tuple[FrameworkEntry, ...] = ()
    endpoints: tuple[Endpoint, ...] = ()
    harnesses: tuple[str, ...] = ("raw",)
    tasks: tuple[str, ...] = ("hello",)
    prompts: dict[str, str] = field(default_factory=dict)
    """Edited prompts by task id. The `custom` task's prompt is here too."""
    model_sets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    exclude: tuple[Exclusion, ...] = ()
    anchor: Anchor | None = None
    judge: Endpoint | None = None
    settings: Settings = Settings()
    label: str = ""
    standard: str | None = None
    """The name of a standard run, which fixes the tasks and the settings."""
    auto: bool = False
    """A quick measurement is to choose the tasks and their size. The run then stores what it chose."""

    @property
    def once(self) -> tuple[str, ...]:
        """The tasks that automatic repeats leave at one round. A standard run settles only its first."""
        return self.tasks[1:] if self.standard else ()
