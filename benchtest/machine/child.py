"""Child processes that cannot outlive benchtest, and whose descendants cannot outlive them."""

from __future__ import annotations

import contextlib
import errno
import marshal
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from benchtest.home import PACKAGE_DIR

Stream = int | IO[Any] | None

# Stop has 5 s to end an agent and then its server.
GRACE_S = 1.5


def python_argv(module: str, *arguments: str) -> list[str]:
    """Calls `main(*arguments)` of one of our modules, in a Python that ignores the user's settings."""
    code = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main(*sys.argv[2:])"
    return [sys.executable, "-I", "-S", "-c", code, str(PACKAGE_DIR.parent), *arguments]


class Child:
    """Runs `argv` under a supervisor. Raises OSError if it cannot start.

    Its stderr goes where its stdout does.
    `fds` maps a descriptor number in the child to one of ours. Leaving a `with` block stops it.
    `label` names a variable that is set on the supervisor, for `processes.marked` to find.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = subprocess.DEVNULL,
        fds: Mapping[int, int] | None = None,
        grace_s: float = GRACE_S,
        label: str | None = None,
    ) -> None:
        env, fds = dict(os.environ if env is None else env), dict(fds or {})
        program = argv[0] if os.sep in argv[0] else shutil.which(argv[0], path=env.get("PATH"))
        if program is None:
            raise FileNotFoundError(errno.ENOENT, f"{argv[0]} is not on PATH")
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._supervisor = subprocess.Popen(
                python_argv("benchtest.machine.supervisor", str(theirs.fileno())),
                env={**os.environ, label: "1"} if label else None,
                cwd=cwd,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.STDOUT,
                pass_fds=(theirs.fileno(), *fds.values()),
                start_new_session=True,  # Ctrl-C, or a kill of our group, must leave it to clean up
            )
        self.stdin, self.stdout = self._supervisor.stdin, self._supervisor.stdout
        self.survivors: tuple[int, ...] = ()
        """Processes that even SIGKILL did not end, known once `wait` or `stop` has returned."""
        self._status: int | None = None
        self._lock = threading.Lock()
        self._reader = self._channel.makefile("rb", buffering=0)
        self._channel.sendall(marshal.dumps(([program, *argv[1:]], env, fds, grace_s)))
        word, _, rest = self._reader.readline().decode().strip().partition(" ")
        if word != "pid":
            self.__exit__()
            raise OSError(f"{argv[0]} could not be started: {rest or 'its supervisor failed'}")
        self.pid = int(rest)

    def wait(self, timeout_s: float | None = None) -> int | None:
        """The exit status once the child and all its descendants are gone, or None on a time-out."""
        if self._status is None:
            with contextlib.suppress(OSError, ValueError):  # closed by `stop` in another thread
                watcher = select.poll()
                watcher.register(self._channel, select.POLLIN)
                if not watcher.poll(None if timeout_s is None else timeout_s * 1000):
                    return None
        return self._collect()

    def poll(self) -> int | None:
        return self.wait(0)

    def terminate(self) -> None:
        """Begin to stop, without waiting. Safe from any thread, and more than once."""
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def stop(self) -> int:
        """SIGTERM, SIGKILL after the grace period, and return when the whole tree is gone."""
        self.terminate()
        return self._collect()

    def _collect(self) -> int:
        with self._lock:
            if self._status is None:
                words = self._reader.readline().split()
                fallback = self._supervisor.wait()
                self.survivors = tuple(map(int, words[2:]))
                self._status = int(words[1]) if words else fallback
                self._reader.close()
                self._channel.close()
            return self._status

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for pipe in (self.stdin, self.stdout):
            if pipe:
                with contextlib.suppress(OSError):
                    pipe.close()


def output_of(
    argv: Sequence[str], *, env: Mapping[str, str] | None = None, timeout_s: float = 20
) -> str | None:
    """What a short probe such as `--version` prints on either stream, or None if it fails."""
    try:
        done = subprocess.run(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout_s,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.decode(errors="replace") if done.returncode == 0 else None
