"""One cell while it runs: its meter, its clock and cap, and what its task may ask of it."""

from __future__ import annotations

import collections
import contextlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchtest import units
from benchtest.cancel import Cancel
from benchtest.chat.reply import Reply
from benchtest.chat.stream import HANDED_OFF
from benchtest.chat.target import Json
from benchtest.errors import InputError
from benchtest.frameworks.registry import TIMING_KEYS
from benchtest.frameworks.running import Server
from benchtest.harnesses.base import Assignment, Harness
from benchtest.machine.energy.gauge import Gauge
from benchtest.machine.facts import Energy, Install
from benchtest.machine.watch import Watch
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy
from benchtest.meter.trace import TRACE_NAME
from benchtest.orchestrator.events import Events
from benchtest.records.run import Call
from benchtest.tasks.base import BuildRequest, Context, Delivery, MeteredReply, Narration, TaskInfo

STOPPED, TIMED_OUT, SERVER_DIED, KEPT_FAILING = "stopped", "timeout", "the server died", "calls kept failing"

TICK_S = 0.2
# Agents retry a failing server for minutes, and opencode summarises and overflows again without end.
FAILED_CALLS_LIMIT = 4
FAILED_CALLS_WINDOW = 8
_ROUGH_CHARS_PER_TOKEN = 4

Judge = Callable[[Json, Cancel], Reply]


@dataclass
class CellSession:
    """The clock runs from `with` until `stop_clock`, after which the measurements are final."""

    context: Context
    info: TaskInfo
    server: Server
    harness: tuple[Harness, Install]
    state_dir: Path
    hidden: tuple[Path, ...]
    judge: Judge | None
    events: Events
    gauge: Gauge
    save_calls: Callable[[Sequence[Call]], None]

    def __post_init__(self) -> None:
        self._cap_s = math.inf if self.info.is_live else self.context.settings.cell_timeout_s or 0
        self._saving = threading.Lock()
        self._warnings: set[str] = set()
        self._recent_failures: collections.deque[bool] = collections.deque(maxlen=FAILED_CALLS_WINDOW)
        self._call_failed = threading.Event()
        self._timed = contextlib.ExitStack()
        self._clock_stopped = threading.Event()
        self.job: BuildRequest | None = None
        self.delivery: Delivery | None = None
        self.wall_s = 0.0
        self.energy: Energy | str = ""
        """Or why there is no figure."""
        self.ended_by: str | None = None
        """Why the timed part was cut short, if it was."""

    def __enter__(self) -> CellSession:
        context = self.context
        policy = RequestPolicy(
            context.settings,
            context.max_tokens,
            context.ctx_tokens,
            salt=context.salt if self.info.salted else None,
            own_sampling=self.info.temperature is not None,
            timing_keys=TIMING_KEYS,
            verbatim=self.info.is_live,
        )
        port = (context.settings.record_port or 0) * self.info.is_live
        with contextlib.ExitStack() as timed:
            timed.enter_context(context.stop.calling(lambda: context.cancel.set(STOPPED)))
            self.watch = Watch(self.server.pids, lambda used: self.events.update(memory_bytes=used))
            timed.enter_context(self.watch)
            self.meter = Meter(
                self.server.target, policy, context.cell_dir / TRACE_NAME, self._after_call, port
            )
            timed.callback(self.meter.close)
            ticker = threading.Thread(target=self._tick, name="cell clock", daemon=True)
            ticker.start()
            timed.callback(ticker.join)
            self._timed = timed.pop_all()
        self.start_clock()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_clock()

    def start_clock(self) -> None:
        self._counters = self.gauge.read()
        self.meter.origin = time.perf_counter()

    def stop_clock(self, idle_s: float = 0) -> None:
        if not self._clock_stopped.is_set():
            self.wall_s = time.perf_counter() - self.meter.origin - idle_s
            reason = self.context.cancel.reason
            self.ended_by = None if self.info.is_live and reason == STOPPED else reason
            self._clock_stopped.set()
            self.energy = self.gauge.used(self._counters, idle_s)
            self._timed.close()
            self.events.set_tail(self.meter.tail)
            self.events.update(phase="checking", live_tps=None, base_url=None)

    def ask(self, request: Json, *, label: str = "", cold: bool = False) -> MeteredReply:
        return MeteredReply(*self.meter.ask(request, self.context.cancel, label, cold))

    def calls(self) -> tuple[Call, ...]:
        return self.meter.calls

    def build(self, job: BuildRequest) -> Delivery:
        harness, install = self.harness
        if install.path and not Path(install.path).exists():
            raise InputError(f"{install.path} is gone. Install {harness.name} again, and run the cell again.")
        if harness.runs_commands:
            self.state_dir.mkdir(parents=True)
        assignment = Assignment(
            job=job,
            meter=self.meter.target,
            context=self.context,
            state_dir=self.state_dir,
            timeout_s=self._cap_s,
            narrate=self.narrate,
            start_clock=self.start_clock,
            stop_clock=self.stop_clock,
            hidden=self.hidden,
            meter_busy=self.meter.is_busy,
        )
        self.job, self.delivery = job, harness.run(assignment, install)
        return self.delivery

    def record(self) -> None:
        target = self.meter.target
        self.context.cell_dir.chmod(0o700)  # its trace holds whatever the user's agent reads
        self.narrate(
            "info",
            f"Recording until you stop it. The base URL is {target.base_url} for OpenAI's clients, and "
            f"{target.root_url} for Anthropic's. Any key and model name will do.",
        )
        self.events.update(base_url=target.base_url)
        self.context.cancel.wait()
        self.stop_clock()

    def ask_judge(self, request: Json) -> Reply | None:
        return self.judge(request, self.context.stop) if self.judge else None

    def narrate(self, kind: Narration, text: str) -> None:
        self.events.narrate(kind, text)

    def _after_call(self, call: Call) -> None:
        if self.info.is_live:
            self._save(call)
        self._warn_once(self.meter.trace_ending)
        self._recent_failures.append(call.error is not None)
        if call.error:
            self._call_failed.set()
            self.narrate("error", f"Call {call.index + 1} failed: {call.error}")
        if call.error == HANDED_OFF:  # before more prompts leave the machine
            self.context.cancel.set(HANDED_OFF)
        if self.info.uses_harness and sum(self._recent_failures) >= FAILED_CALLS_LIMIT:
            self.context.cancel.set(KEPT_FAILING)

    def _save(self, call: Call) -> None:
        try:
            with self._saving:  # or an earlier judgement of a call could be written after a later one
                self.save_calls(self.meter.calls_beside(call))
        except OSError as error:
            self._warn_once(
                f"Calls cannot be saved as they end, so a crash would lose them: {error.strerror}."
            )
        if not call.error:
            tokens = f"{units.count(call.prompt_tokens)} tokens in, {units.count(call.output_tokens)} out"
            self.narrate("step", f"call {call.index + 1}: {tokens}, {units.duration(call.duration_s)}")

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._warnings:
            self._warnings.add(warning)
            self.narrate("warning", warning)

    def _has_server_died(self) -> bool:
        """A probe would slow the server that is being timed, so only a failed call earns one.

        A recording outlasts an endpoint, which its user may well start again.
        """
        if not self._call_failed.is_set() or (self.info.is_live and not self.server.ours):
            return bool(self.server.ended())
        self._call_failed.clear()
        return bool(self.server.died())

    def _tick(self) -> None:
        """Enforces the cap, and publishes the live view at a rate that does not depend on the model's."""
        recent = collections.deque([(time.perf_counter(), 0)], maxlen=10)
        while not self._clock_stopped.wait(TICK_S):
            now, chars = time.perf_counter(), self.meter.streamed_chars
            if now - self.meter.origin >= self._cap_s:
                self.context.cancel.set(TIMED_OUT)
            elif self._has_server_died():
                self.context.cancel.set(SERVER_DIED)
            if self.context.cancel.is_set:
                self.meter.interrupt()
            live_tps = (chars - recent[0][1]) / _ROUGH_CHARS_PER_TOKEN / (now - recent[0][0])
            recent.append((now, chars))
            self.events.set_tail(self.meter.tail)
            self.events.update(
                elapsed_s=round(now - self.meter.origin, 1), live_tps=round(live_tps, 1) or None
            )
