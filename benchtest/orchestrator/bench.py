"""What the dashboard and the command line both drive: one run at a time, in a thread of its own."""

import contextlib
import logging.handlers
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TypeVar

from benchtest import __version__, units
from benchtest.cancel import Cancel
from benchtest.codec import suggest
from benchtest.errors import BusyError, InputError, StoppedError
from benchtest.frameworks.endpoint import require_answer
from benchtest.home import Home
from benchtest.machine import probes
from benchtest.meter.process import prepare_process
from benchtest.orchestrator.agenda import Agenda
from benchtest.orchestrator.cell import blank
from benchtest.orchestrator.events import Events, PlannedCell
from benchtest.orchestrator.manual import ManualServer
from benchtest.orchestrator.planning.estimate import Estimator
from benchtest.orchestrator.planning.parse import MAX_BUDGET_S, MIN_BUDGET_S
from benchtest.orchestrator.planning.prepare import Prepared, prepare
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.orchestrator.recorder import Recorder, utc_now
from benchtest.orchestrator.runner import Runner
from benchtest.records.flags import is_void
from benchtest.records.plan import Plan
from benchtest.records.run import FORMAT, Recipe, Run, latest_attempts
from benchtest.records.servers import ServerSpec
from benchtest.store import run_files
from benchtest.tasks.rescoring import for_resuming

LOG_BYTES = 4 * 2**20

T = TypeVar("T")


@dataclass(frozen=True)
class Preview:
    plan: Plan
    cells: tuple[PlannedCell, ...]
    """With automatic repeats, these and the estimate are of the first round. An automatic plan has none."""
    estimate_s: float | None
    warnings: tuple[str, ...]
    needs_consent: str | None
    outline: str | None


class Bench:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._runner: Runner | None = None
        self._idle = threading.Event()
        self._idle.set()
        self.next_stop = Cancel()
        """Set by the next Stop. Whoever prepares a run takes it first, so as to miss none meanwhile."""
        self.events = Events()
        self.manual = ManualServer(home, self.events)
        self.keys: dict[str, str] = {}
        """Endpoints' keys by URL. They are held here and written nowhere."""

    @property
    def running(self) -> bool:
        return not self._idle.is_set()

    @property
    def recorder(self) -> Recorder | None:
        return self._runner.recorder if self._runner else None

    @property
    def agenda(self) -> Agenda | None:
        return self._runner.agenda if self._runner else None

    @property
    def run(self) -> Run | None:
        """The current run, or the last one."""
        return self._runner.recorder.run if self._runner else None

    def preview(self, plan: Plan) -> Preview:
        prepared = prepare(self._home, plan, self.keys)
        if plan.auto:
            budget_s = prepared.plan.settings.budget_s
            return Preview(prepared.plan, (), budget_s, prepared.warnings, None, prepared.outline)
        cells = tuple(cell.planned for cell in prepared.cells)
        estimate_s = Estimator(self._home, plan.settings.cooldown_s).time_for_s(cells)
        return Preview(
            prepared.plan, cells, estimate_s, prepared.warnings, prepared.needs_consent, prepared.outline
        )

    def start(self, plan: Plan, stop: Cancel | None = None) -> str:
        stop = stop or self.next_stop
        run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
        with self._holding(run_id) as held:
            prepared = self._consented(plan, stop)
            # Written now, so that a resume can tell them from cells that have since ceased to fit.
            cells = () if plan.auto else prepared.cells
            skipped = tuple(blank(prepared, s, 1, Recipe()) for s in cells if s.skipped)
            run = Run(
                format=FORMAT,
                id=run_id,
                status="running",
                started=utc_now(),
                benchtest=__version__,
                machine=probes.describe(),
                plan=prepared.plan,
                servers=prepared.servers,
                label=plan.label,
                standard=plan.standard,
                warnings=prepared.warnings,
                planned_cells=len(cells),
                budget_left_s=prepared.plan.settings.budget_s,
                fingerprints=prepared.fingerprints,
                cells=skipped,
            )
            self._begin(run, prepared, Agenda(prepared.cells, run), held, stop, is_resume=False)
        return run_id

    def resume(
        self,
        run_id: str,
        rerun_failed: bool = False,
        cell_ids: tuple[str, ...] = (),
        budget_s: float | None = None,
        stop: Cancel | None = None,
    ) -> str:
        """Finish the run; or, given `rerun_failed` or `cell_ids`, attempt just those cells again.

        Automatic repeats go on for `budget_s`; by default for what is left, or for the plan's budget anew.
        """
        run_files.run_path(self._home, run_id)
        stop = stop or self.next_stop
        with self._holding(run_id) as held:
            run = run_files.load_run(self._home, run_id)
            is_rerun = rerun_failed or bool(cell_ids)
            run = replace(run, budget_left_s=_budget_s(run, budget_s, is_rerun))
            prepared = self._consented(run.plan, stop, run.servers)
            run = for_resuming(self._home, run, (cell.task for cell in prepared.cells))
            _refuse_changes(run, prepared)
            agenda = Agenda(prepared.cells, run)
            if is_rerun:
                agenda.only(_reruns(run, agenda.planned, cell_ids))
            elif agenda.is_growing and run.cells:
                ahead = agenda.look(run)
                agenda.add([] if agenda.work else ahead)  # one round at least, however small the budget
            unless_stopped(stop, lambda: _refuse_unready(run, [cell for cell, _ in agenda.work], self.keys))
            warnings = tuple(dict.fromkeys((*run.warnings, *prepared.warnings)))
            run = replace(
                run, status="running", finished=None, error=None, warnings=warnings, servers=prepared.servers
            )
            run = replace(run, planned_cells=len(agenda.planned))
            self._begin(run, prepared, agenda, held, stop, is_resume=True)
        return run_id

    def stop(self) -> None:
        if self.running:
            self.events.update(phase="stopping")
        stop, self.next_stop = self.next_stop, Cancel()
        stop.set("stopped")

    def pause(self, paused: bool) -> None:
        """A pause takes effect when the current cell has finished, so that no measurement is spoiled."""
        if self.running:
            self.events.update(pause_requested=paused)

    def wait(self, timeout_s: float | None = None) -> bool:
        return self._idle.wait(timeout_s)

    def close(self) -> None:
        self.stop()
        self.manual.stop()
        self.wait()

    def start_server(self, framework_id: str, model: str | None = None) -> None:
        with self._lock:
            if run_files.active_run_id(self._home) is not None:
                raise BusyError(
                    "A run is under way, and another server would slow it. Stop it or let it finish."
                )
            self.manual.start(framework_id, model)

    @contextlib.contextmanager
    def _holding(self, run_id: str) -> Iterator[contextlib.ExitStack]:
        with self._lock, contextlib.ExitStack() as held:
            if self.running:
                raise BusyError("A run is under way. Stop it or let it finish.")
            try:
                held.enter_context(run_files.exclusive(self._home, run_id))
                self.manual.stop()  # before the fit is judged, as it holds memory
                held.enter_context(self._logging())
                yield held
            except OSError as error:
                raise InputError(
                    f"The data folder {self._home.root} cannot be written: {error.strerror or error}. "
                    "Check its permissions and free space, or set BENCHTEST_HOME to another folder."
                ) from None

    @contextlib.contextmanager
    def _logging(self) -> Iterator[None]:
        self._home.logs.mkdir(exist_ok=True)
        handler = _QuietLog(self._home.logs / "bench.log", "a", LOG_BYTES, 1, "utf-8", errors="replace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self.events.log.addHandler(handler)
        try:
            yield
        finally:
            self.events.log.removeHandler(handler)
            with contextlib.suppress(OSError):
                handler.close()

    def _consented(self, plan: Plan, stop: Cancel, stored: tuple[ServerSpec, ...] | None = None) -> Prepared:
        prepared = unless_stopped(stop, lambda: prepare(self._home, plan, self.keys, stored))
        if prepared.needs_consent:
            raise InputError(
                f"{prepared.needs_consent}\nTo go on anyway, "
                'pass --allow-unconfined or set "allow_unconfined" in config.json.'
            )
        return prepared

    def _begin(
        self,
        run: Run,
        prepared: Prepared,
        agenda: Agenda,
        held: contextlib.ExitStack,
        stop: Cancel,
        is_resume: bool,
    ) -> None:
        for path in self._home.runs.glob(".*.tmp"):  # what a killed run left half written
            path.unlink(missing_ok=True)
        for folder in self._home.work.glob("20??????-*"):
            shutil.rmtree(folder, ignore_errors=True)
        recorder = Recorder(self._home, run, self.recorder)
        self._runner = runner = Runner(prepared, recorder, agenda, self.keys, self.events, stop, is_resume)
        prepare_process()
        total, work = len(agenda.planned), agenda.work
        self.events.update(
            phase="starting",
            run_id=run.id,
            done=total - len(work),
            total=total,
            cell=None,
            pause_requested=False,
        )
        later = f", then more until it is settled, within {units.duration(run.budget_left_s)}"
        to_do = f": {len(work)} of {total} cells to do{later * agenda.is_growing}"
        self.events.narrate("info", f"Run {run.id}{to_do * (not run.plan.auto)}.")
        if prepared.outline and not is_resume:
            self.events.narrate("info", prepared.outline)
        for warning in prepared.warnings:
            self.events.narrate("warning", warning)
        self._idle.clear()
        self.events.run_changed()
        threading.Thread(target=self._work, args=(runner, held.pop_all()), name="run", daemon=True).start()

    def _work(self, runner: Runner, held: contextlib.ExitStack) -> None:
        try:
            with held:
                runner.run()
        finally:
            with self._lock:
                self._idle.set()
                self.events.update(
                    phase="idle", cell=None, pause_requested=False, time_left_s=None, budget_left_s=None
                )
                self.events.run_changed()


def unless_stopped(stop: Cancel, check: Callable[[], T]) -> T:
    """A check may wait long on a silent server or a slow disk. It only reads, so it can be left behind."""
    outcome: Future[T] = Future()
    is_over = threading.Event()

    def work() -> None:
        try:
            outcome.set_result(check())
        except Exception as error:
            outcome.set_exception(error)
        is_over.set()

    with stop.calling(is_over.set):
        threading.Thread(target=work, name="check", daemon=True).start()
        is_over.wait()
    if stop.is_set:
        raise StoppedError
    return outcome.result()


class _QuietLog(logging.handlers.RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the run, and not by a traceback for every line."""


def _budget_s(run: Run, asked_s: float | None, is_rerun: bool) -> float | None:
    if asked_s is None:
        is_spent = run.status == "done" and not run.budget_left_s and not is_rerun
        return run.plan.settings.budget_s if is_spent else run.budget_left_s
    if not run.plan.settings.is_auto:
        raise InputError(
            f"Run {run.id} has a fixed number of repeats, so it takes no budget. "
            "Leave that out, or start a new run with --repeats auto."
        )
    if is_rerun:
        raise InputError(
            "Running cells again takes no budget. Do that first, and then resume with the budget."
        )
    if not MIN_BUDGET_S <= asked_s <= MAX_BUDGET_S:
        raise InputError(f"A budget of {asked_s:g} s is out of range. Give one from a second to a week.")
    return asked_s


def _refuse_changes(run: Run, prepared: Prepared) -> None:
    changed = [name for name, value in run.fingerprints.items() if prepared.fingerprints.get(name) != value]
    here = probes.describe()
    if (here.chip, here.cores) != (run.machine.chip, run.machine.cores):
        changed.append("the machine")
    if changed:
        raise InputError(
            f"Run {run.id} cannot go on, because this has changed since it began: {', '.join(changed)}. "
            "Its cells would not be comparable. Change it back, or start a new run."
        )


def _refuse_unready(run: Run, cells: list[ScheduledCell], keys: Mapping[str, str]) -> None:
    """What the user can mend must not use up the cells that are left."""
    if cell := next((cell for cell in cells if cell.skipped), None):
        raise InputError(
            f"Run {run.id} cannot go on for now, because {cell.server.model_id} has become {cell.skipped}"
        )
    # One model of each server, and the one that is needed first, since a warm-up may load it.
    needed = [run.plan.judge, *(cell.server.endpoint for cell in reversed(cells))] if cells else []
    for endpoint in {endpoint.url: endpoint for endpoint in needed if endpoint}.values():
        require_answer(endpoint, keys)


def _reruns(
    run: Run, scheduled: tuple[ScheduledCell, ...], cell_ids: tuple[str, ...]
) -> list[tuple[ScheduledCell, int]]:
    known = {cell.id: cell.slot for cell in run.cells}
    if unknown := [cell_id for cell_id in cell_ids if cell_id not in known]:
        raise InputError(f'Run {run.id} has no cell "{unknown[0]}". {suggest(unknown[0], known)}')
    failed = {c.slot: c for c in latest_attempts(run.cells) if c.status == "error" or is_void(c)}
    if sound := [cell_id for cell_id in cell_ids if known[cell_id] not in failed]:
        raise InputError(
            f"Cell {sound[0]} did not fail. To measure it again, start a new run with more repeats."
        )
    wanted = {known[cell_id] for cell_id in cell_ids} or failed.keys()
    if not wanted:
        raise InputError(f"Run {run.id} has no failed cell to run again.")
    return [(cell, failed[cell.id].attempt + 1) for cell in scheduled if cell.id in wanted]
