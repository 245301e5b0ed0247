"""Works through a run's cells, one at a time."""

from __future__ import annotations

import contextlib
import errno
import gc
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchtest import units
from benchtest.analysis.names import model_tails
from benchtest.cancel import Cancel
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json
from benchtest.errors import InputError, StoppedError
from benchtest.frameworks.launch.readiness import deadline
from benchtest.frameworks.running import Server
from benchtest.frameworks.server import SetupError, StartError
from benchtest.machine.awake import keep_awake
from benchtest.machine.energy.gauge import Gauge
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy
from benchtest.orchestrator.agenda import Agenda
from benchtest.orchestrator.cell import blank, measured
from benchtest.orchestrator.events import Events
from benchtest.orchestrator.planning.auto import start_limit_s
from benchtest.orchestrator.planning.estimate import Estimator
from benchtest.orchestrator.planning.prepare import DEFAULT_MAX_TOKENS, Prepared, prepare
from benchtest.orchestrator.planning.schedule import ScheduledCell, deserves_retry, owed
from benchtest.orchestrator.planning.servers import reference_of
from benchtest.orchestrator.planning.sizing import size
from benchtest.orchestrator.recorder import Recorder, utc_now
from benchtest.orchestrator.serving import Serving, connect_to
from benchtest.orchestrator.session import CellSession
from benchtest.orchestrator.shortage import out_of_memory
from benchtest.records.flags import FLAGS
from benchtest.records.kinds import kinds
from benchtest.records.metrics import PP, TGS
from benchtest.records.plan import Settings
from benchtest.records.run import Call, Cell, Failure, RunStatus
from benchtest.reports.sections import Section
from benchtest.reports.table import rate_text
from benchtest.store.run_files import save_run
from benchtest.tasks.base import Context, fingerprint
from benchtest.tasks.rescoring import renewed

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)
_JUDGE_TIMEOUT_S = 600
_REST_STEP_S = 0.1


class Runner:
    def __init__(
        self,
        prepared: Prepared,
        recorder: Recorder,
        agenda: Agenda,
        keys: Mapping[str, str],
        events: Events,
        stop: Cancel,
        is_resume: bool,
    ) -> None:
        self._home, self._keys, self._events, self.stop = prepared.inventory.home, keys, events, stop
        self.recorder, self._run_id = recorder, recorder.run.id
        self._start_limit_s = start_limit_s(prepared.plan)
        self._take_up(prepared, agenda)
        self._judge: Server | None = None
        # A killed sitting may have left its last prompt in the cache of a server that outlived it.
        self._salt_extra = utc_now() if is_resume else ""

    def _take_up(self, prepared: Prepared, agenda: Agenda) -> None:
        self._prepared, self._settings = prepared, prepared.plan.settings
        self.agenda, self._work = agenda, agenda.work
        self._serving = Serving(
            prepared, self._run_id, self._keys, self._events, self.stop, self._start_limit_s
        )

    def run(self) -> None:
        status: RunStatus = "interrupted"
        error = None
        try:
            with keep_awake(), contextlib.closing(Gauge()) as self._gauge:
                self._gauge.measure_idle(self.stop)
                tasks = (cell.task for cell in self._prepared.cells)
                for cell in renewed(self._home, self.recorder.run, tasks, self.stop):
                    self.recorder.add(cell)
                estimator = Estimator(self._home, self._settings.cooldown_s)
                if self._prepared.plan.auto:
                    self._size(estimator)
                self._run_cells(estimator)
            is_owed = self._work or owed(self.agenda.planned, self.recorder.run.cells)
            status = "stopped" if is_owed else "done"
        except StoppedError:
            status = "stopped"
        except InputError as problem:
            error = str(problem)
        except OSError as problem:
            error = f"{problem}. Free some space in {self._home.root}, then: benchtest resume {self._run_id}"
        except Exception as problem:
            self._events.log.exception("The run failed")
            error = (
                f"benchtest failed: {problem!r}. Please report it with logs/bench.log. "
                "The run can be resumed."
            )
        self._serving.close()
        shutil.rmtree(self._home.work / self._run_id, ignore_errors=True)
        try:
            self.recorder.finish(status, error)
        except OSError as problem:
            error = error or f"{problem}. The finished cells are kept. Free some space, then resume the run."
            self.recorder.run = replace(self.recorder.run, status="interrupted", error=error)
        self._events.narrate("error" if error else "info", error or f"Run {self._run_id} is {status}.")

    def _size(self, estimator: Estimator) -> None:
        """Replaces an automatic plan by the one that fits. Until then, a resume measures again."""
        began, budget_s = time.monotonic(), self.recorder.run.budget_left_s or 0

        def attempt(scheduled: ScheduledCell) -> Cell:
            left_s = max(0, round(began + budget_s - time.monotonic(), 1))
            self._events.update(time_left_s=left_s, budget_left_s=left_s)
            # In a round of its own, so that the first real one has other prompts and a fresh server.
            cell = self._attempt(replace(scheduled, repeat=0), 1)
            shutil.rmtree(self._home.cell_dir(self._run_id, scheduled.id), ignore_errors=True)
            if cell is None or self.stop.is_set:
                raise StoppedError
            if cell.status == "done":  # a failure is told once, as a warning that the run keeps
                self._report(cell)
            return cell

        sizing = size(self._prepared, budget_s, attempt)
        self._serving.close()
        prepared = prepare(self._home, sizing.plan, self._keys, sizing.servers)
        run = replace(self.recorder.run, plan=prepared.plan, servers=prepared.servers)
        self.recorder.run = replace(
            run, planned_cells=len(prepared.cells), fingerprints=prepared.fingerprints
        )
        self.recorder.spend(time.monotonic() - began)
        self._events.update(cell=None)
        for warning in (*sizing.warnings, *prepared.warnings):
            if warning not in run.warnings:
                self.recorder.warn(warning)
                self._events.narrate("warning", warning)
        save_run(self._home, self.recorder.run)
        self._take_up(prepared, Agenda(prepared.cells, self.recorder.run))
        estimator.expect(sizing.forecasts_s(prepared.cells))
        for info in {cell.task.info.id: cell.task.info for cell in prepared.cells}.values():
            self._events.narrate("info", f"Chosen to fit: {info.id}. {info.description}")
        self._events.run_changed()

    def _run_cells(self, estimator: Estimator) -> None:
        needs_rest = False
        while self._work or self._add_round(estimator):
            scheduled, attempt = self._work[0]
            self._publish_progress(estimator)
            rest_s = self._settings.cooldown_s if needs_rest else 0
            self._rest(rest_s)
            if self.stop.is_set:
                return
            started = time.monotonic()
            cell = self._attempt(scheduled, attempt)
            self.recorder.spend(rest_s + time.monotonic() - started)
            if cell is None:
                return
            self.recorder.add(cell)
            self._events.run_changed()
            if cell.status == "stopped":
                return
            self._report(cell)
            self._work.popleft()
            if cell.wall_s is not None:
                needs_rest = True
                estimator.learn(cell, time.monotonic() - started)
            if deserves_retry(cell):
                self._work.appendleft((scheduled, attempt + 1))
        self._publish_progress(estimator)

    def _add_round(self, estimator: Estimator) -> bool:
        """Only a whole round gives pairs to compare, so none is begun that would outlast the budget."""
        if not self.agenda.is_growing:
            return False
        run = self.recorder.run
        cells = self.agenda.look(run)
        self._events.update(cell=None)
        for section in self.agenda.sections:
            self._events.narrate("info", _standing_line(section))
        if cells and (estimator.time_for_s(cell.planned for cell in cells) or 0) >= (run.budget_left_s or 0):
            self.recorder.spend(math.inf)
            cells = []
        self.agenda.add(cells)
        self.recorder.run = replace(self.recorder.run, planned_cells=len(self.agenda.planned))
        self._events.run_changed()
        return bool(cells)

    def _publish_progress(self, estimator: Estimator) -> None:
        total, budget_left_s = len(self.agenda.planned), self.recorder.run.budget_left_s
        self._events.update(
            done=total - len(self._work),
            total=total,
            time_left_s=self.agenda.time_left_s(estimator, budget_left_s),
            budget_left_s=budget_left_s,
        )

    def _rest(self, cooldown_s: float) -> None:
        rested_at = time.monotonic() + cooldown_s
        while not self.stop.is_set:
            phase = "paused" if self._events.progress.pause_requested else "cooling"
            began = time.monotonic()
            if phase == "cooling" and began >= rested_at:
                return
            if phase == "paused":
                self._serving.close()  # people pause to get their machine back
            if phase != self._events.progress.phase:
                self._events.update(phase=phase, cell=None, memory_bytes=None)
            self.stop.wait(_REST_STEP_S)
            self._events.paused_s += (time.monotonic() - began) * (phase == "paused")

    def _attempt(self, scheduled: ScheduledCell, attempt: int) -> Cell | None:
        """None when Stop came before there was anything to record."""
        cell = self._served(scheduled, attempt)
        gc.collect()  # a session and its meter refer to each other, and hold the cell's prompts and reply
        if cell and cell.failure in ("start", "server") and (shortage := self._serving.shortage()):
            return out_of_memory(cell, shortage, scheduled, self._prepared.inventory)
        return cell

    def _served(self, scheduled: ScheduledCell, attempt: int) -> Cell | None:
        self._events.update(cell=scheduled.planned, elapsed_s=None, live_tps=None, memory_bytes=None)
        self._events.set_tail("")
        try:
            server = self._serving.server_for(scheduled, attempt)
        except StartError as error:
            if self.stop.is_set:
                return None
            cell = blank(self._prepared, scheduled, attempt, self._serving.recipe)
            failure: Failure = "setup" if isinstance(error, SetupError) else "start"
            return replace(cell, status="error", failure=failure, error=str(error), started=utc_now())
        cell = blank(self._prepared, scheduled, attempt, self._serving.recipe)
        company = ("other-server",) if self._serving.has_company else ()
        cell = replace(cell, started=utc_now(), flags=(*cell.flags, *company))
        self._note_version(cell)
        try:
            cell = self._measure(cell, scheduled, server)
        except InputError as error:
            cell = replace(cell, status="error", failure="setup", error=str(error))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise
            self._events.log.exception("Cell %s failed", cell.id)
            message = f"benchtest itself failed: {error!r}. Please report it with logs/bench.log."
            cell = replace(cell, status="error", failure="benchtest", error=message)
        # Ours may be stuck, or still writing a reply that nobody reads. Another's may have gone for good.
        if cell.failure in ("server", "setup") or (cell.failure == "timeout" and server.ours):
            self._serving.close()
        return cell

    def _measure(self, cell: Cell, scheduled: ScheduledCell, server: Server) -> Cell:
        home = self._home
        cell_dir, work_dir = home.cell_dir(self._run_id, cell.id), home.work / self._run_id / cell.id
        state_dir = home.harness_configs / self._run_id / cell.id
        for folder in (cell_dir, work_dir, state_dir):  # what an unfinished try at this cell left
            shutil.rmtree(folder, ignore_errors=True)
        cell_dir.mkdir(parents=True)
        work_dir.mkdir(parents=True, exist_ok=True)
        extra, self._salt_extra = "" if server.ours else self._salt_extra, ""
        salt = fingerprint(
            [self._run_id, cell.harness, cell.task, cell.repeat, cell.attempt, cell.anchor, extra]
        )
        context = Context(
            home=home,
            config=self._prepared.inventory.config,
            settings=self._settings,
            cell_dir=cell_dir,
            work_dir=work_dir,
            ctx_tokens=server.recipe.ctx_tokens,
            max_tokens=self._settings.max_tokens or DEFAULT_MAX_TOKENS,
            quirks=server.target.quirks,
            salt=salt[:8],
            cancel=Cancel(),
            stop=self.stop,
            has_judge=self._prepared.plan.judge is not None,
            is_reference=scheduled.server == reference_of(self._prepared.servers),
            earlier=self.recorder.run.cells,
        )
        self._events.update(phase="running")
        model = model_tails(spec.model_id for spec in self._prepared.servers)[cell.model]
        names = (cell.framework, model, cell.harness, cell.task)
        self._events.narrate("info", "Quick measurement: " * (not cell.repeat) + " · ".join(names))
        harness, hidden = self._prepared.harnesses[cell.harness], self._prepared.task_paths
        judge = self._ask_judge if self._prepared.plan.judge else None
        info = scheduled.task.info

        def save_calls(calls: Sequence[Call]) -> None:
            self.recorder.add_calls(replace(cell, detail=kinds()[info.kind].detail()), calls)
            self._events.run_changed()

        try:
            with CellSession(
                context,
                info,
                server,
                harness,
                state_dir,
                hidden,
                judge,
                self._events,
                self._gauge,
                save_calls,
            ) as session:
                outcome = scheduled.task.run(session)
        finally:
            shutil.rmtree(work_dir, ignore_errors=True)
        cell = measured(cell, session, outcome, scheduled.server.endpoint)
        # Stop cut the grading short, so a resume must do this cell again.
        is_cut = self.stop.is_set and cell.status == "done" and not info.is_live
        return replace(cell, status="stopped") if is_cut else cell

    def _ask_judge(self, request: Json, stop: Cancel) -> Reply:
        """Through a meter of its own, which speaks the judge's protocol and is in no cell's figures."""
        judge = self._prepared.plan.judge
        assert judge
        try:
            self._judge = self._judge or connect_to(judge, self._settings, self._keys, stop)
        except StartError as error:
            return Reply(error=str(error))
        meter = Meter(self._judge.target, RequestPolicy(Settings(), DEFAULT_MAX_TOKENS, own_sampling=True))
        with (
            contextlib.closing(meter),
            deadline(Cancel(), _JUDGE_TIMEOUT_S) as patience,
            patience.calling(meter.interrupt),
        ):
            return meter.ask(request, stop)[0]

    def _note_version(self, cell: Cell) -> None:
        now = cell.recipe.framework_version
        cells = self.recorder.run.cells
        versions = (c.recipe.framework_version for c in cells if c.framework == cell.framework)
        if now and (first := next(filter(None, versions), now)) != now:
            self.recorder.warn(f"{cell.framework} changed from version {first} to {now} during the run.")

    def _report(self, cell: Cell) -> None:
        if cell.status == "done":
            works = f", works {cell.works.passed}/{cell.works.total}" if cell.works else ""
            speed = f"{rate_text(TGS, cell)}, {rate_text(PP, cell)}"
            self._events.narrate("info", f"Done in {units.duration(cell.wall_s)}: {speed}{works}.")
        elif cell.status == "error":
            self._events.narrate("error", cell.error or "")
        for finding in cell.findings:
            self._events.narrate("warning", finding.text)
        for flag in (FLAGS[slug] for slug in cell.flags if FLAGS[slug].voids):
            self._events.narrate("warning", f"{flag.cause} {flag.next_step}")


def _standing_line(section: Section) -> str:
    rounds = section.verdict.rounds_left
    gaps = (f" {c.title}, {c.spans[-1].label.lower()}: {c.spans[-1].text}." for c in section.charts)
    to_go = f" Rounds to go: about {rounds}." if rounds else ""
    return f"{section.verdict.task}: {section.outcome}.{''.join(gaps)}{to_go}"
