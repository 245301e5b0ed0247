"""`python -m benchmarks.proxies meter|bare URL` prints its URL, and its CPU time on each newline.

The meter's includes that of the processes that sample energy.
"""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

from benchtest.chat.target import Quirks, Target
from benchtest.machine.energy.gauge import Gauge, Reading
from benchtest.machine.probes import this_system
from benchtest.machine.usage import tree
from benchtest.meter.process import prepare_process
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy
from benchtest.records.plan import Settings


def _copy(source: socket.socket, sink: socket.socket) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def _accept(listener: socket.socket, port: int) -> None:
    while True:
        pair = (listener.accept()[0], socket.create_connection(("127.0.0.1", port)))
        for ends in (pair, pair[::-1]):
            threading.Thread(target=_copy, args=ends, daemon=True).start()


def _bare(url: str) -> str:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_accept, args=(listener, urlsplit(url).port), daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


def _meter(url: str) -> str:
    prepare_process()
    target = Target(url, "plain", quirks=Quirks(also_speaks=("messages", "responses")))
    return Meter(target, RequestPolicy(Settings(), 2**20, salt="bench")).target.base_url


def _cpu_s(pid: int) -> float:
    """Linux's usual count moves in steps of 10 ms."""
    if (exact := Path(f"/proc/{pid}/schedstat")).exists():
        return int(exact.read_text().split()[0]) / 1e9
    return this_system().usage(pid).cpu_s


if __name__ == "__main__":
    kind, url = sys.argv[1:]
    if kind == "meter":
        gauge = Gauge()
        assert any(isinstance(reading, Reading) for reading in gauge.read()), "no energy is sampled"
    samplers = tree([os.getpid()], this_system()) - {os.getpid()}
    print(_meter(url) if kind == "meter" else _bare(url), flush=True)
    for _ in sys.stdin:
        print(time.process_time() + sum(map(_cpu_s, samplers)), flush=True)
