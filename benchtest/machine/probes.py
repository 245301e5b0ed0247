"""This machine, and its memory now."""

import os
import platform
import sys

from benchtest.machine.facts import Machine, Memory
from benchtest.machine.linux import Linux
from benchtest.machine.system import System


def this_system() -> System:
    if sys.platform == "darwin":
        from benchtest.machine.macos import MacOS

        return MacOS()
    return Linux()


def describe() -> Machine:
    system = this_system()
    return Machine(
        chip=system.chip(),
        ram_bytes=system.memory().total_bytes,
        cores=os.cpu_count(),
        os=system.os_name(),
        arch=platform.machine() or None,
        python=platform.python_version(),
        gpu=system.gpu(),
    )


def memory() -> Memory:
    return this_system().memory()
