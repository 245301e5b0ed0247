"""Loopback ports: whether one is free, and whose it is."""

from __future__ import annotations

import socket
from urllib.parse import urlsplit

from benchtest.machine import neighbours, processes
from benchtest.machine.probes import this_system

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# These pass connections on to a server that is elsewhere, so their memory is not the model's.
_FORWARDERS = (
    *("ssh", "socat", "adb", "iproxy", "kubectl", "nginx", "caddy"),
    *("docker-proxy", "com.docker", "gvproxy", "limactl", "OrbStack"),
)


def is_listening(port: int) -> bool:
    with socket.socket() as sock:
        sock.settimeout(0.5)
        try:
            sock.connect(("127.0.0.1", port))
        except TimeoutError:  # a full backlog: on loopback, a closed port refuses at once
            return True
        except OSError:
            return False
        return True


def is_free(port: int) -> bool:
    """macOS lets a loopback bind succeed beside someone's bind to every interface, so both are tried."""
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as servers do, for TIME_WAIT
        try:
            sock.bind(("127.0.0.1", port))
        except OSError:
            return False
    return not is_listening(port)


def any_free() -> int:
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        return int(sock.getsockname()[1])


def local_port(url: str) -> int | None:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80) if parts.hostname in _LOOPBACK else None


def command_line(port: int) -> tuple[str, ...]:
    """Of the listener. On macOS an argument that holds spaces comes as several."""
    pids = neighbours.listener_pids(port)
    return tuple(word for word in this_system().command_lines().get(min(pids), ()) if word) if pids else ()


def holders(port: int) -> tuple[int, ...]:
    """The roots of the process trees behind someone else's server. Empty when unknown."""
    commands = this_system().command_lines()
    parents = {row.pid: row.parent for row in processes.table()}
    roots = set()
    for pid in neighbours.listener_pids(port):
        if (commands.get(pid) or ("",))[0].rpartition("/")[2].startswith(_FORWARDERS):
            return ()
        # In LM Studio and vLLM the listener may be a sibling of the process that holds the model.
        while neighbours.server_name(commands.get(parents.get(pid, 0), ())):
            pid = parents[pid]
        roots.add(pid)
    return tuple(sorted(roots))
