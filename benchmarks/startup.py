"""start-up time against `homebench --help` (medians of 11, interleaved)"""

from __future__ import annotations

import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence

from benchmarks.support import BENCHTEST, Figure, environment, program, scratch_home
from benchtest.chat.http import fetch
from benchtest.home import Home
from tests.support.system import ROOT

ROUNDS = 11


def measure() -> Iterator[Figure]:
    peer = (program("homebench"), "--help")
    with scratch_home() as home:
        rows = [(_time_s(peer), _time_s((*BENCHTEST, "--help")), _first_page_s(home)) for _ in range(ROUNDS)]
    peer_s, help_s, page_s = (statistics.median(column) for column in zip(*rows, strict=True))
    for what, ours_s, limit in (("--help", help_s, 0.29), ("launch to first page", page_s, 0.64)):
        measured = f"{1000 * ours_s:.0f} ms against {1000 * peer_s:.0f} ms: {ours_s / peer_s:.2f}×"
        yield Figure(what, measured, f"{limit}×", ours_s <= limit * peer_s)


def _time_s(argv: Sequence[str]) -> float:
    started = time.perf_counter()
    subprocess.run(argv, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def _first_page_s(home: Home) -> float:
    argv = [*BENCHTEST, "serve", "--port", "0", "--no-browser"]
    started = time.perf_counter()
    with subprocess.Popen(argv, cwd=ROOT, env=environment(home), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            page = fetch(next(word for word in server.stdout.readline().split() if word.startswith("http")))
            assert page and page.status == 200
            return time.perf_counter() - started
        finally:
            server.terminate()
