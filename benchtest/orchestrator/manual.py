"""A framework that the user starts outside a run, to try what was built against it."""

import shutil
import threading
import time
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import urlsplit

from benchtest.cancel import Cancel
from benchtest.frameworks.launch.launcher import launch
from benchtest.frameworks.launch.log import ServerLog
from benchtest.frameworks.server import StartError
from benchtest.home import Home
from benchtest.orchestrator.events import Events
from benchtest.orchestrator.planning.prepare import Prepared, prepare
from benchtest.orchestrator.serving import launch_spec
from benchtest.records.plan import FrameworkEntry, Plan
from benchtest.records.servers import ServerSpec

_FOLDER = "manual"


@dataclass(frozen=True)
class Served:
    framework: str
    model: str
    state: Literal["starting", "ready", "failed"]
    port: int | None = None
    error: str | None = None
    since: float | None = None
    """The Unix time at which the start began."""
    limit_s: float | None = None
    """How long the start may take."""
    log: str | None = None
    """Relative to the data folder, once a command has been run."""


class ManualServer:
    def __init__(self, home: Home, events: Events) -> None:
        self._home, self._events = home, events
        self._lock = threading.RLock()
        self._stop = Cancel()
        self._thread: threading.Thread | None = None
        self.served: Served | None = None

    def start(self, framework_id: str, model: str | None) -> None:
        with self._lock:
            self.stop()
            entry = FrameworkEntry(framework_id, (model,) if model else ())
            prepared = prepare(self._home, Plan(frameworks=(entry,)), {})
            spec = next(cell.server for cell in prepared.cells if not cell.skipped)
            served, self._stop = Served(framework_id, spec.model_id, "starting"), Cancel()
            self._publish(served)
            self._thread = threading.Thread(
                target=self._serve, args=(prepared, spec, served, self._stop), daemon=True
            )
            self._thread.start()

    def stop(self) -> None:
        with self._lock:
            if self._thread:
                self._stop.set("stopped")
                self._thread.join()
                self._thread = None
                self._publish(None)

    def _serve(self, prepared: Prepared, spec: ServerSpec, served: Served, stop: Cancel) -> None:
        def show_log(_: ServerLog) -> None:
            nonlocal served
            self._publish(served := replace(served, log=self._home.relative(start.log_path)))

        try:
            framework = prepared.inventory.framework(spec.framework_id)
            start = replace(launch_spec(prepared, spec, _FOLDER, 1), on_log=show_log)
            self._publish(served := replace(served, since=time.time(), limit_s=start.timeout_s))
            server = launch(
                framework, start, self._home, stop, lambda text: self._events.narrate("info", text)
            )
        except (StartError, OSError) as error:
            self._publish(replace(served, state="failed", error=str(error)))
        else:
            self._publish(replace(served, state="ready", port=urlsplit(server.target.base_url).port))
            while not stop.wait(0.5):
                if death := server.died():
                    self._publish(replace(served, state="failed", error=death))
                    break
            server.stop()
        shutil.rmtree(self._home.work / _FOLDER, ignore_errors=True)

    def _publish(self, served: Served | None) -> None:
        self.served = served
        self._events.run_changed()
