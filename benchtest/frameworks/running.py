"""A server that has answered: one of ours, or someone else's."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from benchtest.chat.http import fetch
from benchtest.chat.target import Target
from benchtest.frameworks import neighbours, ports
from benchtest.frameworks.launch.log import ServerLog
from benchtest.frameworks.launch.process import DYING_S, Process
from benchtest.records.run import Recipe

ANSWER_PATIENCE_S = 0.5
_IF_GONE = "benchtest did not start it: see its own log, start it, and run the cell again."
_IF_DEAD = "Run the cell again; if it dies again, try a shorter context or another version of the server."


@dataclass(frozen=True)
class Server:
    """As it stands, someone else's, which is never stopped."""

    name: str
    target: Target
    recipe: Recipe
    """The server's share of a cell's recipe: version, arguments, load time, context and so on."""
    pids: tuple[int, ...]
    """The roots of the process trees that hold the model. Empty when unknown."""
    ours = False

    def ended(self) -> str | None:
        """Like `died`, but only what shows at no cost to the server, so it may be asked during a call."""

    def died(self) -> str | None:
        """None while it lives. It probes the server. Of one on another machine, only its calls can tell."""
        port = ports.local_port(self.target.base_url)
        if self.pids and port and not ports.is_listening(port) and not neighbours.holders(port):
            return f"{self.name} no longer listens on port {port}. {_IF_GONE}"
        return None

    def stop(self) -> None:
        """Return when all that benchtest started is gone."""


@dataclass(frozen=True)
class Started(Server):
    process: Process
    log: ServerLog
    narrate: Callable[[str], None]
    workers: tuple[int, ...]
    """Those that hold the model, for a server that would outlive them."""
    ours = True

    def ended(self) -> str | None:
        ending = self.process.ended()
        if ending is None and self.workers and not any(map(_exists, self.workers)):
            ending = "lost the process that held the model"
        return ending and self.log.explain(f"{self.name} {ending}", _IF_DEAD)

    def died(self) -> str | None:
        # A dying process closes its sockets one by one. This request lasts until the last has gone.
        fetch(f"{self.target.root_url}/health", timeout_s=ANSWER_PATIENCE_S)
        if not self.process.is_open() and not self.process.ended(DYING_S):
            return self.log.explain(f"{self.name} stopped listening", _IF_DEAD)
        return self.ended()

    def stop(self) -> None:
        if survivors := self.process.stop():
            self.narrate(
                f"Even SIGKILL did not end {self.name}'s process {', '.join(map(str, survivors))}, "
                "which may still hold memory. If it stays, restart the machine."
            )


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
