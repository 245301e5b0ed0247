import os
import subprocess
import sys

import pytest

from benchtest.machine.child import Child
from benchtest.machine.processes import Row, parse_marked, parse_ps, with_descendants
from tests.support.system import ROOT, eventually, is_alive

# The grandchild leaves the group, the session and its parent, and ignores SIGTERM.
ESCAPES = """
import os, signal, sys, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print(os.getpid(), flush=True)
        time.sleep(600)
    os._exit(0)
os.wait()
sys.stdin.read()
sys.exit(3)
"""


def escaping():
    return Child([sys.executable, "-c", ESCAPES], stdin=subprocess.PIPE, stdout=subprocess.PIPE, grace_s=0.1)


def test_stopping_ends_a_descendant_that_ran_away():
    with escaping() as child:
        runaway = int(child.stdout.readline())
        assert child.poll() is None
        assert child.stop() == -15
        assert not is_alive(runaway)


def test_a_child_that_exits_takes_its_descendants_along():
    with escaping() as child:
        runaway = int(child.stdout.readline())
        child.stdin.close()
        assert child.wait() == 3
        assert not is_alive(runaway)


def test_nothing_outlives_a_killed_owner():
    script = (
        "from tests.machine.test_child import *; c = escaping(); print(c.pid, "
        "int(c.stdout.readline())); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-uc", script], cwd=ROOT, start_new_session=True, **pipes
    ) as owner:
        pids = [int(word) for word in owner.stdout.readline().split()]
        assert is_alive(pids[1])
        os.killpg(owner.pid, 9)
    eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("program", ["no-such-program", "/no/such/program"])
def test_a_missing_program_is_named(program):
    with pytest.raises(OSError, match=program):
        Child([program])


def test_the_process_table_of_a_mac_parses():
    rows = parse_ps(
        "    1     0     1 Ss  \n  501     1   501 S+  \n  502   501   502 R   \n  503   501   501 Z+\n"
    )
    assert rows == [Row(1, 0, 1), Row(501, 1, 501), Row(502, 501, 502)]
    assert with_descendants([501, 999], rows) == {501, 502}
    listing = "  501 /bin/sleep 9 HOME=/Users/x OWNER_1=1\n  502 /bin/sleep 9 OWNER_12=1\n"
    assert parse_marked(listing, "OWNER_1") == {501}
