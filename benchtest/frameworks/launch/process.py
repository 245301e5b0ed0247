"""The two ways in which a server runs for benchtest: as its child, or as a model in a shared service."""

from __future__ import annotations

import json
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchtest.cancel import Cancel
from benchtest.frameworks import neighbours, ports
from benchtest.frameworks.adapter import ServiceCommands
from benchtest.frameworks.launch import service_loader
from benchtest.frameworks.launch.log import ServerLog
from benchtest.machine import processes
from benchtest.machine.child import GRACE_S, Child
from benchtest.machine.guard import MemoryGuard

# Marks a server as some benchtest's own, which another benchtest must not reuse. It is set on the
# supervisor, because a server that changes its title, as oMLX does, overwrites its own environment.
OWNED = "BENCHTEST_SERVER"
# How long a process that has closed its port gets to finish dying, workers and all.
DYING_S = GRACE_S + 1.5
# Stop has 5 s. The loader finishes its undoing whether or not anyone waits.
UNDO_PATIENCE_S = 2


class OwnProcess:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: Path | None,
        port: int,
        log: ServerLog,
        guard: MemoryGuard,
    ) -> None:
        self._port = port
        self._child = Child(argv, env=env, cwd=cwd, stdout=subprocess.PIPE, label=OWNED)
        self._log, self.pids = log, (self._child.pid,)
        log.follow(self._child.stdout)
        guard.watch(self._child)

    def is_open(self) -> bool:
        return ports.is_listening(self._port)

    def strangers(self) -> tuple[int, ...]:
        """The processes that listen on its port, if they are not its own."""
        listeners, rows = ports.listener_pids(self._port), processes.table()
        group = [row.pid for row in rows if self._child.pid in (row.pid, row.group)]
        return listeners if rows and processes.with_descendants(group, rows).isdisjoint(listeners) else ()

    def workers(self) -> tuple[int, ...]:
        return tuple(processes.with_descendants(self.pids, processes.table()) - set(self.pids))

    def ended(self, wait_s: float = 0) -> str | None:
        return _how(self._child.wait(wait_s), self._log)

    def stop(self) -> tuple[int, ...]:
        """Gives any process that even SIGKILL did not end."""
        self._child.stop()
        self._log.close()
        return self._child.survivors


class SharedService:
    """The loader is not a `Child`, whose supervisor would kill the user's service along with it."""

    def __init__(
        self,
        argv: Sequence[str],
        shared: ServiceCommands,
        env: Mapping[str, str],
        log: ServerLog,
        cancel: Cancel,
    ) -> None:
        self._port, self._cancel = shared.port, cancel
        self._loaded = False
        commands = json.dumps([[*shared.before, argv], shared.undo])
        self._loader = subprocess.Popen(
            [sys.executable, "-I", service_loader.__file__, commands],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._log = log
        log.follow(self._loader.stderr)

    @property
    def pids(self) -> tuple[int, ...]:
        return neighbours.holders(self._port)

    def is_open(self) -> bool:
        report = self._loader.stdout
        if not self._loaded and report and not report.closed and select.select([report], [], [], 0)[0]:
            self._loaded = bool(report.readline())
        return self._loaded and ports.is_listening(self._port)

    def strangers(self) -> tuple[int, ...]:
        return ()

    def workers(self) -> tuple[int, ...]:
        return ()

    def ended(self, wait_s: float = 0) -> str | None:
        try:
            return _how(self._loader.wait(wait_s), self._log)
        except subprocess.TimeoutExpired:
            return None

    def stop(self) -> tuple[int, ...]:
        for pipe in (self._loader.stdin, self._loader.stdout):
            if pipe:
                pipe.close()
        # The next server must not start before the model has gone. The loader's own waits are bounded.
        while not self._cancel.is_set and not self.ended(0.1):
            pass
        self.ended(UNDO_PATIENCE_S)
        return ()


Process = OwnProcess | SharedService


def _how(status: int | None, log: ServerLog) -> str | None:
    """How a process ended, or None while it runs."""
    if status is None:
        return None
    log.close()
    if status >= 0:
        return f"exited with status {status}"
    if -status == signal.SIGKILL:
        return f"was killed by signal {-status}, as the system does when memory runs out"
    meaning = (signal.strsignal(-status) or "unknown").partition(":")[0]  # macOS adds the number
    return f"was killed by signal {-status} ({meaning.lower()})"
