"""Loopback ports: whether one is free, and whose it is.

The dashboard's launch waits for this module, so what is slow to load is imported where it is used.
"""

import errno
import socket
from urllib.parse import urlsplit


def is_listening(port: int) -> bool:
    with socket.socket() as sock:
        sock.settimeout(0.5)
        # EAGAIN is the time-out, and so a full backlog: on loopback, a closed port refuses at once.
        return sock.connect_ex(("127.0.0.1", port)) in (0, errno.EAGAIN, errno.ETIMEDOUT)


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
    from benchtest.records.machines import is_local

    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80) if is_local(parts.hostname or "") else None


def listener_pids(port: int) -> tuple[int, ...]:
    """As far as this user may see them."""
    from benchtest.machine.probes import this_system

    return this_system().listener_pids(port)
