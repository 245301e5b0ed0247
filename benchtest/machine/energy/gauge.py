"""The energy that the machine used between two moments."""

from __future__ import annotations

import contextlib
import json
import select
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.cancel import Cancel
from benchtest.machine.child import Child, python_argv
from benchtest.machine.facts import Energy

IDLE_S = 3
_PATIENCE_S = 5


@dataclass(frozen=True)
class Reading:
    method: str
    least_s: float
    at_s: float
    joules: dict[str, float]


Readings = Sequence[Reading | str]
"""For each counter, best first: its reading, or why there is none."""


class Gauge:
    """Lives for a run. `counters` are a name from sampler.py and, for a test, the paths of stand-ins."""

    def __init__(self, counters: Sequence[Sequence[str]] = ()) -> None:
        usual = [["smc"], ["ioreport"]] if sys.platform == "darwin" else [["linux"]]
        self._samplers = [_Sampler(counter) for counter in counters or usual]
        self._idle_watts: dict[str, float] = {}

    def read(self) -> Readings:
        return [sampler.read() for sampler in self._samplers]

    def measure_idle(self, stop: Cancel) -> None:
        since = self.read()
        if any(isinstance(reading, Reading) for reading in since):
            stop.wait(IDLE_S)
        for before, after in zip(since, self.read(), strict=True):
            if isinstance(before, Reading) and isinstance(after, Reading) and not _still(before, after):
                self._idle_watts[after.method] = round(_used(before, after) / (after.at_s - before.at_s), 2)

    def used(self, since: Readings, idle_s: float = 0) -> Energy | str:
        """By the best counter that moved, or why there is no figure. The last `idle_s` are not counted."""
        reasons = []
        for before, after in zip(since, self.read(), strict=True):
            if isinstance(before, str) or isinstance(after, str):
                reasons.append(str(after))
            elif after.at_s - before.at_s < after.least_s:
                reasons.append(f"the cell took under {after.least_s:g} s, which the counter needs")
            elif rail := _still(before, after):
                reasons.append(f"the counter for {rail} stood still under load")
            else:
                idle_watts = self._idle_watts.get(after.method)
                joules = max(0, _used(before, after) - idle_s * (idle_watts or 0))
                return Energy(round(joules, 3), after.method, idle_watts)
        return "; ".join(dict.fromkeys(reasons))

    def close(self) -> None:
        for sampler in self._samplers:
            sampler.end("the run has ended")


def _used(before: Reading, after: Reading) -> float:
    return sum(after.joules.values()) - sum(before.joules.values())


def _still(before: Reading, after: Reading) -> str | None:
    """A rail that froze, went back or went away would make the sum too low."""
    return next((rail for rail, joules in before.joules.items() if after.joules.get(rail, 0) <= joules), None)


class _Sampler:
    def __init__(self, counter: Sequence[str]) -> None:
        self._held, self._reason = contextlib.ExitStack(), ""
        argv = python_argv("benchtest.machine.energy.sampler", *counter)
        self._child = self._held.enter_context(Child(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def read(self) -> Reading | str:
        if self._reason:
            return self._reason
        stdin, stdout = self._child.stdin, self._child.stdout
        assert stdin and stdout
        with contextlib.suppress(OSError):  # it has ended, and may have said why
            stdin.write(b"\n")
            stdin.flush()
        try:
            answer = json.loads(stdout.readline() if select.select([stdout], [], [], _PATIENCE_S)[0] else b"")
        except ValueError:
            return self.end("the process that reads the counter crashed or hung")
        return self.end(answer["reason"]) if "reason" in answer else Reading(**answer)

    def end(self, reason: str) -> str:
        self._reason = reason
        self._held.close()
        return reason
