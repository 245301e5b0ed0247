"""Other people's model servers. They are only looked at in the process table, never contacted."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.machine import processes
from benchtest.machine.probes import this_system
from benchtest.machine.usage import memory_of

# An idle Ollama or Python server holds under 150 MiB; the smallest useful models take it past this.
MIN_HELD_BYTES = 256 * 2**20

# Matched against the name of the program, or of the script or module that Python runs.
_SERVERS = (
    ("oMLX", r"omlx(-cli|-server|\.\w+)?"),
    ("MTPLX", r"mtplx(\.[\w.]+)?"),
    ("MLX-VLM", r"mlx_vlm(\.server)?"),
    ("MLX-Serve", r"mlx-serve"),
    ("vLLM", r"vllm(\.[\w.]+|::\w+)?"),
    ("mlx-lm", r"mlx_lm(\.server)?"),
    ("llama.cpp", r"llama-server|llama_cpp\.server"),
    ("Ollama", r"ollama"),
    ("LM Studio", r"lm-studio|llmster"),
)


@dataclass(frozen=True)
class Neighbour:
    pid: int
    name: str
    memory_bytes: int
    """With its descendants."""


def model_servers() -> tuple[Neighbour, ...]:
    """Those that hold a model's worth of memory and that this process did not start, largest first."""
    system, rows = this_system(), processes.table()
    ours = processes.with_descendants([os.getpid()], rows)
    names = {
        pid: name
        for pid, argv in system.command_lines().items()
        if pid not in ours and (name := server_name(argv))
    }
    trees = {pid: processes.with_descendants([pid], rows) for pid in names}
    workers = {member for pid, members in trees.items() for member in members - {pid}}
    found = []
    for pid in names.keys() - workers:
        # LM Studio's window takes several hundred MiB with no model loaded.
        floor = MIN_HELD_BYTES * (6 if names[pid] == "LM Studio" else 1)
        held = memory_of(trees[pid] - ours, system)
        if held and held.bytes >= floor:
            found.append(Neighbour(pid, names[pid], held.bytes))
    return tuple(sorted(found, key=lambda neighbour: -neighbour.memory_bytes))


def server_name(argv: Sequence[str]) -> str | None:
    """The server that a command line runs. An editor with `ollama` among its arguments is not one."""
    if "/LM Studio.app/" in " ".join(argv[:2]):  # macOS's `ps` splits the path at its space
        return "LM Studio"
    names = (word.rpartition("/")[2].lower() for word in argv if not word.startswith("-"))
    program = next(names, "")
    if program.startswith("python"):
        program = next(names, "")
    return next((name for name, pattern in _SERVERS if re.fullmatch(pattern, program)), None)


def listener_pids(port: int) -> tuple[int, ...]:
    """The processes that listen on a TCP port, as far as this user may see them."""
    return this_system().listener_pids(port)
