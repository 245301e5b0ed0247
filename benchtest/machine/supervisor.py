"""The small process that stands between benchtest and each of its children.

macOS has no parent-death signal and no subreaper. So the supervisor watches a socket whose other end
only benchtest holds: when that closes, on request or because benchtest was killed, it ends the child's
whole tree. It finds the tree by parentage, by process group, and by a variable in the environment,
which survives `setsid` and a double fork. It does nothing until then, so it costs a benchmark nothing.
"""

import contextlib
import fcntl
import marshal
import os
import select
import signal
import time

from benchtest.machine import processes

KILL_PATIENCE_S = 10  # freeing tens of gigabytes takes a while, even after SIGKILL


def main(channel_fd: str) -> None:
    channel = int(channel_fd)
    os.set_inheritable(channel, False)
    with open(channel, "rb", closefd=False) as reader:
        argv, env, fds, grace_s = marshal.load(reader)
    marker = f"BENCHTEST_OWNER_{os.urandom(8).hex()}"
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        child = _spawn(argv, {**env, marker: "1"}, fds)
    except (OSError, ValueError) as error:
        _tell(channel, f"error {getattr(error, 'strerror', None) or error}")
        return
    _tell(channel, f"pid {child}")
    # Our copies would keep the child's pipes open after it has closed them.
    for descriptor in {0, 1, 2, *fds.values()}:
        os.close(descriptor)

    status = None
    while status is None:
        if channel in select.select([channel, woken], [], [])[0]:
            break
        if set(os.read(woken, 64)) != {signal.SIGCHLD}:
            break
        status = _reap(child)
    survivors = _end_tree(child, marker, grace_s)
    if status is None and child not in survivors:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    _tell(channel, " ".join(map(str, ["exit", -signal.SIGKILL if status is None else status, *survivors])))


def _spawn(argv: list[str], env: dict[str, str], fds: dict[int, int]) -> int:
    # Copied out of the way first, so that one target cannot overwrite another's source.
    copies = {target: fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, 100) for target, source in fds.items()}
    for source in fds.values():
        os.set_inheritable(source, False)
    try:
        return os.posix_spawn(
            argv[0],
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, copy, target) for target, copy in copies.items()],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these, and exec would keep that
        )
    finally:
        for copy in copies.values():
            os.close(copy)


def _reap(child: int) -> int | None:
    pid, status = os.waitpid(child, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if pid else None


def _end_tree(child: int, marker: str, grace_s: float) -> set[int]:
    """SIGTERM, then SIGKILL, until none is left. Returns any that would not die."""
    kill_at = time.monotonic() + grace_s
    alive: set[int] = set()
    while True:
        rows = processes.table()
        roots = alive | processes.marked(marker)
        roots |= {row.pid for row in rows if row.group == child or row.pid == child}
        asked, alive = alive, processes.with_descendants(roots, rows)
        overdue_s = time.monotonic() - kill_at
        if not rows:  # the table cannot be read, which leaves the group as our only handle
            with contextlib.suppress(OSError):
                os.killpg(child, signal.SIGKILL)
        if not alive or overdue_s > KILL_PATIENCE_S:
            return alive
        for pid in alive if overdue_s >= 0 else alive - asked:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL if overdue_s >= 0 else signal.SIGTERM)
        time.sleep(0.02)


def _tell(channel: int, line: str) -> None:
    with contextlib.suppress(OSError):  # benchtest may be gone
        os.write(channel, line.encode() + b"\n")
