"""a day's recording: 2,000 Messages calls in conversations of 100 turns, each turn adding 4,000 characters"""

from __future__ import annotations

import itertools
import re
import signal
import subprocess
import time
from collections.abc import Iterator

from benchmarks.support import BENCHTEST, Figure, environment, scratch_home
from benchtest import units
from benchtest.chat.client import send
from benchtest.chat.protocols.route import MESSAGES
from benchtest.chat.target import Target
from benchtest.machine.probes import this_system
from benchtest.tasks.prose import prose
from tests.support.scripted import ScriptedServer, says
from tests.support.system import ROOT

CONVERSATIONS, TURNS = 20, 100
SYSTEM_CHARS, TURN_CHARS = 50_000, 4000


def measure() -> Iterator[Figure]:
    with (
        scratch_home() as home,
        ScriptedServer(says("word " * 8, gap_s=0), protocols=("messages",)) as server,
    ):
        argv = [*BENCHTEST, "record", "--name", "day", "--endpoint", server.url]
        log_path = home.root / "said.txt"
        with (
            log_path.open("w") as log,
            subprocess.Popen(argv, cwd=ROOT, env=environment(home), stdout=log, stderr=log) as process,
        ):
            try:
                while not (url := re.search(r"base URL is (\S+)", log_path.read_text())):
                    assert process.poll() is None, log_path.read_text()
                    time.sleep(0.1)
                held_bytes, system = [], prose("system", SYSTEM_CHARS)
                for conversation in range(CONVERSATIONS):
                    _converse(Target(url[1]), system, conversation)
                    server.requests.clear()
                    server.originals.clear()
                    held_bytes.append(this_system().usage(process.pid).rss_bytes)
            finally:
                began = time.perf_counter()
                process.send_signal(signal.SIGINT)
        ending_s = time.perf_counter() - began
        disk_bytes = sum(
            path.stat().st_size for folder in (home.runs, home.outputs) for path in folder.rglob("*")
        )
    text_bytes = CONVERSATIONS * TURNS * TURN_CHARS
    memory = f"{units.size(held_bytes[0])} after {TURNS} calls, {units.size(held_bytes[-1])} after the last"
    yield Figure("memory", memory, "20 MiB of growth", held_bytes[-1] - held_bytes[0] <= 20 * 2**20)
    disk = f"{units.size(disk_bytes)} for {units.size(text_bytes)} of new text"
    yield Figure("disk", disk, "twice the text", disk_bytes <= 2 * text_bytes)
    yield Figure("ending it", units.duration(ending_s), "30 s", process.returncode == 0 and ending_s <= 30)


def _converse(target: Target, system: str, number: int) -> None:
    turns, roles = [], itertools.cycle(("user", "assistant"))
    for turn in range(TURNS):
        turns.append({"role": next(roles), "content": prose(f"{number} {turn}", TURN_CHARS)})
        reply = send(target, {"system": system, "messages": turns, "stream": True}, protocol=MESSAGES)
        assert not reply.error, reply.error
        turns.append({"role": next(roles), "content": reply.content})
