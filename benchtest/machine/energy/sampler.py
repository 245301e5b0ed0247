"""The child process that reads one counter. A wrong call into a system library ends only this.

It answers each line on its input with a line of JSON, and its last line says why it ended.
"""

from __future__ import annotations

import json
import os
import select
import time
from collections.abc import Callable, Mapping

from benchtest.machine.energy.apple import IoReport, Smc
from benchtest.machine.energy.counter import Counter, NoCounterError
from benchtest.machine.energy.linux import Linux

SAMPLE_S = 0.25
_COUNTERS: Mapping[str, Callable[..., Counter]] = {"smc": Smc, "ioreport": IoReport, "linux": Linux}


def main(name: str, *paths: str) -> None:
    try:
        counter = _COUNTERS[name](*paths)
        while True:
            is_asked = select.select([0], [], [], SAMPLE_S)[0]
            if is_asked and not os.read(0, 1):
                return
            joules = counter.joules()
            if is_asked:
                about = {"method": counter.method, "least_s": counter.least_s, "at_s": time.monotonic()}
                print(json.dumps({**about, "joules": joules}), flush=True)
    except (
        NoCounterError,
        OSError,
        AttributeError,
        ValueError,
    ) as error:  # no library, no function, no number
        print(json.dumps({"reason": str(error)}), flush=True)
