"""Holds the one server that is up, and replaces it when the next cell needs another, or a fresh one."""

from __future__ import annotations

import contextlib
import re
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from benchtest import units
from benchtest.cancel import Cancel
from benchtest.errors import NeedsKeyError
from benchtest.frameworks import recipes
from benchtest.frameworks.endpoint import connect, key_for
from benchtest.frameworks.launch.launcher import launch
from benchtest.frameworks.launch.log import ServerLog
from benchtest.frameworks.launch.readiness import deadline
from benchtest.frameworks.neighbours import model_servers
from benchtest.frameworks.running import Server, Started
from benchtest.frameworks.server import LaunchSpec, SetupError, StartError
from benchtest.frameworks.warmup import prove_protocols, restore_preamble
from benchtest.machine import processes
from benchtest.machine.guard import MemoryGuard, Shortage
from benchtest.orchestrator.events import Events
from benchtest.orchestrator.planning.prepare import DEFAULT_MAX_TOKENS, Prepared
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.records.plan import Endpoint, Settings
from benchtest.records.run import Recipe
from benchtest.records.servers import ServerSpec

# A short cell cap must not cut short the loading of a large model from a slow disk.
MIN_START_TIMEOUT_S = 900
_RESTORE_TIMEOUT_S = 60
_PROOF_TIMEOUT_S = 180
_START_TICK_S = 0.5


def launch_spec(prepared: Prepared, spec: ServerSpec, folder: str, parallel: int) -> LaunchSpec:
    """`folder` names the server's place under logs/ and work/."""
    home, settings = prepared.inventory.home, prepared.plan.settings
    model, draft = prepared.inventory.weights(spec)
    state_dir, logs = home.work / folder / "server", home.logs / folder
    shutil.rmtree(state_dir, ignore_errors=True)
    state_dir.mkdir(parents=True)
    logs.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w.+=-]", "-", spec.name)[:150]
    model_name = "".join(c if c.isalnum() or c in "._" else "-" for c in spec.model_id)[-80:]
    return LaunchSpec(
        **vars(spec),
        model=model,
        draft=draft,
        max_tokens=settings.max_tokens or DEFAULT_MAX_TOKENS,
        thinking=settings.thinking,
        parallel=parallel,
        state_dir=state_dir,
        log_path=logs / f"{name}-{model_name}.log",
        timeout_s=max(MIN_START_TIMEOUT_S, settings.cell_timeout_s or 0),
    )


def connect_to(endpoint: Endpoint, settings: Settings, keys: Mapping[str, str], stop: Cancel) -> Server:
    try:
        key = key_for(endpoint, keys)
    except NeedsKeyError as error:  # it was forgotten during the run
        raise SetupError(str(error)) from None
    return connect(endpoint, endpoint.models[0], key, stop, _connect_timeout_s(settings), settings.thinking)


def _connect_timeout_s(settings: Settings) -> float:
    return settings.cell_timeout_s or MIN_START_TIMEOUT_S


class Serving:
    def __init__(
        self,
        prepared: Prepared,
        run_id: str,
        keys: Mapping[str, str],
        events: Events,
        stop: Cancel,
        start_limit_s: float | None,
    ) -> None:
        """`start_limit_s` takes the place of the usual time that a server has to start."""
        self._prepared, self._home, self._run_id, self._keys = prepared, prepared.inventory.home, run_id, keys
        self._events, self._stop, self._start_limit_s = events, stop, start_limit_s
        self._server: Server | None = None
        self._log: ServerLog | None = None
        self._failure = StartError()
        self._purpose: object = None
        self._guard = MemoryGuard()
        self._has_unsalted_prompts = False
        self.has_company = False
        """Another model server held memory when this one started."""
        self.recipe = Recipe()
        """What is known of the server, also when it did not start."""

    def server_for(self, cell: ScheduledCell, attempt: int = 1) -> Server:
        """Raises StartError, and again for the rest of the round, without loading the model each time."""
        info, cell_id = cell.task.info, cell.planned.id + f"-{attempt}" * (attempt > 1)
        purpose = (cell.server, info.parallel, 0 if cell.server.anchor else cell.repeat)
        # Graded questions carry no salt, so only a fresh server keeps one cell's cache from the next.
        is_stale = self._server and self._server.ours and self._has_unsalted_prompts and not info.salted
        if purpose != self._purpose or is_stale or (self._server and self._server.died()):
            self.close()
            self._purpose = purpose
            try:
                self._server = self._start(cell.server, info.parallel, cell_id)
            except StartError as error:
                self._failure = error
        elif self._server:
            if isinstance(self._server, Started):
                self._server.log.begin_cell(cell_id)
            with deadline(self._stop, _RESTORE_TIMEOUT_S) as limit:
                restore_preamble(self._server.target, limit)
        if self._server is None:
            raise self._failure
        has_agent = info.is_live or self._prepared.harnesses[cell.harness][0].runs_commands
        if has_agent and self._server.target.quirks.may_speak:
            with deadline(self._stop, _PROOF_TIMEOUT_S) as limit:
                target = prove_protocols(self._server.target, self._prepared.plan.settings, limit)
            self._server = replace(self._server, target=target)
        self._has_unsalted_prompts |= not info.salted
        return self._server

    def shortage(self) -> Shortage | None:
        """Set if the last server that was started was ended for want of memory."""
        return self._guard.shortage()

    def close(self) -> None:
        server, self._server, self._purpose, self._has_unsalted_prompts = self._server, None, None, False
        if server:
            server.stop()
        shutil.rmtree(self._home.work / self._run_id / "server", ignore_errors=True)

    def _start(self, spec: ServerSpec, parallel: int, cell_id: str) -> Server:
        def say(text: str) -> None:
            self._events.narrate("info", text)

        def follow(log: ServerLog) -> None:
            log.begin_cell(cell_id)
            self._log = log

        self.recipe, self._guard, self._log = Recipe(), MemoryGuard(), None
        if spec.endpoint:
            settings = self._prepared.plan.settings
            with self._showing_start(_connect_timeout_s(settings)):
                server = connect_to(spec.endpoint, settings, self._keys, self._stop)
        else:
            start = launch_spec(self._prepared, spec, self._run_id, parallel)
            limit_s = self._start_limit_s or start.timeout_s
            start = replace(start, guard=self._guard, on_log=follow, timeout_s=limit_s)
            framework = self._prepared.inventory.framework(spec.framework_id)
            try:
                with self._showing_start(limit_s):
                    server = launch(framework, start, self._home, self._stop, say)
            except StartError as error:
                self.recipe = error.recipe or recipes.of_spec(start)
                raise
        self.recipe = server.recipe
        for note in server.recipe.notes:
            say(note)
        own = processes.with_descendants(server.pids, processes.table())
        others = [n for n in model_servers() if n.pid not in own] if own else []
        for other in others:
            self._events.narrate(
                "warning", f"{other.name} holds {units.size(other.memory_bytes)} beside this server."
            )
        self.has_company = bool(others)
        return server

    @contextlib.contextmanager
    def _showing_start(self, limit_s: float) -> Iterator[None]:
        began, ended = time.monotonic(), threading.Event()

        def tick() -> None:
            while not ended.wait(_START_TICK_S):
                self._events.set_tail(self._log.tail() if self._log else "")
                self._events.update(elapsed_s=round(time.monotonic() - began, 1))

        self._events.update(phase="starting", elapsed_s=0.0, start_limit_s=limit_s)
        (ticker := threading.Thread(target=tick, name="start clock", daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            ticker.join()
            self._events.set_tail("")
            self._events.update(elapsed_s=None, start_limit_s=None)
