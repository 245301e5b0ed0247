"""Helpers for tests that use real processes and ports."""

import os
import time
from pathlib import Path

from benchtest.frameworks import ports
from benchtest.machine import processes

ROOT = Path(__file__).resolve().parents[2]
_CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
REAL_CACHE = Path(os.environ.get("BENCHTEST_REAL_CACHE") or _CACHES / "benchtest-real")

free_port = ports.any_free


def is_alive(pid):
    return any(row.pid == pid for row in processes.table())


def eventually(condition, timeout_s=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.02)
    return value
