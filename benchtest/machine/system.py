"""What the probes need of an operating system. Any reading may be None, and none raises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Protocol

from benchtest.machine.facts import Memory

Power = Literal["ac", "battery"]
Thermal = Literal["nominal", "moderate", "heavy"]


@dataclass(frozen=True)
class ProcessUsage:
    rss_bytes: int
    footprint_bytes: int | None
    cpu_s: float
    """Its own, and that of the children it has reaped."""


@dataclass(frozen=True)
class Headroom:
    total_bytes: int
    available_bytes: int
    """With the file cache, and so with mapped weights, which the system can read again."""
    is_critical: bool = False
    """macOS's highest memory pressure."""
    swap_bytes: int = 0


class System(Protocol):
    def chip(self) -> str | None: ...

    def gpu(self) -> str | None: ...

    def has_avx2(self) -> bool: ...

    def os_name(self) -> str | None: ...

    def memory(self) -> Memory: ...

    def power(self) -> Power | None: ...

    def low_power(self) -> bool | None: ...

    def swapped_out_bytes(self) -> int | None:
        """Since boot."""

    def busy_s(self) -> float | None:
        """Processor time used by everything since boot."""

    def command_lines(self) -> dict[int, tuple[str, ...]]: ...

    def listener_pids(self, port: int) -> tuple[int, ...]: ...

    # The rest are called while a cell is being timed, so they start no process.

    def thermal(self) -> Thermal | None: ...

    def usage(self, pid: int) -> ProcessUsage | None: ...

    def headroom(self, pid: int) -> Headroom | None:
        """What this process could still be given."""

    def private_bytes(self, pid: int) -> int | None:
        """What would be freed if it ended, apart from mapped files."""

    def oom_kills(self) -> int | None:
        """Processes that the system has ended for want of memory, since boot."""

    def children(self, pid: int) -> list[int] | None:
        """None where only a scan of the process table can tell."""
