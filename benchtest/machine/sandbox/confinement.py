"""Running model-written commands where they can do no harm, and proving that this works here."""

from __future__ import annotations

import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchtest import units
from benchtest.home import Home
from benchtest.machine.sandbox import bubblewrap, sandbox_exec
from benchtest.machine.sandbox.limits import SandboxLimits
from benchtest.machine.sandbox.policy import SandboxPolicy, path_rules, real
from benchtest.machine.sandbox.process import ConfinementError, Method, bare_environment, confine, python

# A graded function and its tests need a small fraction of each.
CODE_LIMITS = SandboxLimits(
    file_bytes=16 * 2**20,
    disk_bytes=64 * 2**20,
    files=2000,
    processes=32,
    memory_bytes=2**30,
    check_every_s=0.2,
)
MAX_OUTPUT_BYTES = 2**20
PROBE_TIMEOUT_S = 30

# It touches only a folder and two listeners that the probe made, and this source file.
_PROBE = """
import socket, sys
outside, secret, source, meter, dashboard = sys.argv[1:]
def works(action):
    try:
        action()
    except OSError:
        return False
    return True
def connect(port):
    socket.create_connection(("127.0.0.1", int(port)), 5).close()
def serve():
    with socket.create_server(("127.0.0.1", 0)) as own:
        connect(own.getsockname()[1])
faults = {
    "the workspace cannot be written": not works(lambda: open("inside", "w").close()),
    "a file outside the workspace can be written": works(lambda: open(outside, "w").close()),
    "the data folder can be read": works(lambda: open(secret).close()),
    "benchtest's source can be read": works(lambda: open(source).close()),
    "the meter cannot be reached": not works(lambda: connect(meter)),
    "other local servers can be reached": works(lambda: connect(dashboard)),
    "an agent's own servers cannot be reached": sys.platform == "linux" and not works(serve),
}
print("; ".join(fault for fault, found in faults.items() if found) or "confined")
"""


@dataclass(frozen=True)
class Confinement:
    method: Method | None
    """None when it does not work on this machine."""
    problem: str | None = None
    fix: str | None = None


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None when benchtest ended it: at the time-out, on cancelling, or past a limit."""
    output: str
    """Both streams together."""
    timed_out: bool
    breach: str | None = None
    """The limit that it passed, worded to follow "it"."""


def probe(home: Home) -> Confinement:
    method = _native_method()
    if method == "bubblewrap" and not shutil.which(bubblewrap.PROGRAM):
        return Confinement(None, "bubblewrap is not installed", bubblewrap.INSTALL)
    fix = bubblewrap.ALLOW if method == "bubblewrap" else sandbox_exec.FIX
    try:
        home.work.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="probe-", dir=home.work) as folder:
            said = _try_sandbox(home, method, real(Path(folder)))
    except ConfinementError as error:
        return Confinement(None, str(error), fix)
    except OSError as error:
        problem = f"the probe could not be set up in {home.work}: {error.strerror}"
        return Confinement(None, problem, "set BENCHTEST_HOME to a folder that you can write")
    if said == "confined":
        return Confinement(method)
    return Confinement(None, f"under {method}, {said[-500:] or 'the probe gave no answer'}", fix)


def choose_method(home: Home, allow_unconfined: bool) -> Method | None:
    """None only with consent, and then only where confinement does not work."""
    return probe(home).method if allow_unconfined else _native_method()


def run_confined(
    argv: Sequence[str],
    *,
    home: Home,
    work_dir: Path,
    timeout_s: float,
    cancel_check: Callable[[], bool],
    allow_unconfined: bool,
) -> Finished:
    """Run model-written code with no network, able to write only `work_dir`. Raises ConfinementError."""
    work_dir = real(work_dir)
    named = [python(), *(Path(word) for word in argv if word.startswith("/"))]
    policy = SandboxPolicy(path_rules(home, write=[work_dir], named=named), work_dir)
    return run_capped(argv, choose_method(home, allow_unconfined), policy, timeout_s, cancel_check)


def _native_method() -> Method:
    return "sandbox-exec" if sys.platform == "darwin" else "bubblewrap"


def _try_sandbox(home: Home, method: Method, folder: Path) -> str:
    workspace, secret = folder / "workspace", folder / "secret"
    workspace.mkdir()
    secret.touch()
    with socket.create_server(("127.0.0.1", 0)) as meter, socket.create_server(("127.0.0.1", 0)) as dashboard:
        ports = [server.getsockname()[1] for server in (meter, dashboard)]
        policy = SandboxPolicy(path_rules(home, write=[workspace], named=[python()]), workspace, ports[0])
        argv = (python(), "-I", "-S", "-c", _PROBE, folder / "outside", secret, __file__, *ports)
        return run_capped(list(map(str, argv)), method, policy, PROBE_TIMEOUT_S, lambda: False).output.strip()


def run_capped(
    argv: Sequence[str],
    method: Method | None,
    policy: SandboxPolicy,
    timeout_s: float,
    cancel_check: Callable[[], bool],
    *,
    limits: SandboxLimits = CODE_LIMITS,
    variables: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    max_output_bytes: int = MAX_OUTPUT_BYTES,
) -> Finished:
    output = bytearray()
    env = {**bare_environment(policy.scratch, policy.scratch), **(variables or {})}
    with confine(argv, method, policy, limits, env=env, cwd=cwd or policy.scratch) as confined:
        deadline = time.monotonic() + timeout_s
        ending = confined.run(
            output.extend,
            lambda: cancel_check() or time.monotonic() > deadline or len(output) > max_output_bytes,
        )
    text = output[:max_output_bytes].decode(errors="replace")
    if len(output) > max_output_bytes:
        return Finished(None, text, False, f"printed more than {units.size(max_output_bytes)}")
    timed_out = ending.status is None and not ending.breach and not cancel_check()
    return Finished(ending.status, text, timed_out, ending.breach)
