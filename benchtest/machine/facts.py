"""What the probes report. None always means that the probe failed or does not exist on this system."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Machine:
    chip: str | None = None
    ram_bytes: int | None = None
    cores: int | None = None
    os: str | None = None
    arch: str | None = None
    python: str | None = None
    gpu: str | None = None
    """Its NVIDIA cards."""


@dataclass(frozen=True)
class Memory:
    total_bytes: int | None = None
    available_bytes: int | None = None
    metal_limit_bytes: int | None = None
    metal_limit_guessed: bool = False
    gpu_available_bytes: int | None = None
    """On cards with memory of their own."""
    reclaimable_bytes: int | None = None
    """What macOS can make free by compressing idle apps, with what is free already."""


@dataclass(frozen=True)
class Conditions:
    """The worst that was seen while a cell ran."""

    power: Literal["ac", "battery"] | None = None
    low_power: bool | None = None
    thermal: Literal["nominal", "moderate", "heavy"] | None = None
    swapped_out_bytes: int | None = None
    other_load_cores: float | None = None
    """Processor time used by programs other than benchtest and the server, over the wall time."""
    slept_s: float = 0
    watched_s: float = 0
    """How long the machine was watched, which puts `swapped_out_bytes` in proportion."""


@dataclass(frozen=True)
class Energy:
    """What the machine used during a cell, with its idle draw and any other program's."""

    joules: float
    method: str
    """The counter and its rails."""
    idle_watts: float | None = None
    """By the same method, before the run's first server started."""


@dataclass(frozen=True)
class Install:
    """Whether a program that benchtest drives is there."""

    found: bool
    path: str | None = None
    version: str | None = None
    problem: str | None = None
    fix: str | None = None
    """A command to paste."""
