"""A whole tuning, from the user's request to the kept result."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from benchtest import units
from benchtest.analysis import fidelity
from benchtest.analysis.standing import Standing, standings_of
from benchtest.cancel import Cancel
from benchtest.errors import InputError, StoppedError
from benchtest.frameworks import options
from benchtest.home import Home
from benchtest.option_values import OptionValue, option_text, options_text
from benchtest.orchestrator.bench import Bench
from benchtest.orchestrator.planning.parse import MAX_BUDGET_S, parse_plan
from benchtest.orchestrator.planning.prepare import Prepared, prepare
from benchtest.orchestrator.planning.servers import with_options
from benchtest.orchestrator.planning.tuned import circumstances, tuning_key
from benchtest.orchestrator.recorder import utc_now
from benchtest.records.plan import Plan
from benchtest.records.run import Cell, Run
from benchtest.records.tuning import Tuning, tuned_name
from benchtest.store.tunings import save_tuning
from benchtest.tasks.fidelity.task import FIDELITY_ID
from benchtest.tasks.registry import bundled_ref
from benchtest.tasks.session.task import SESSION_ID
from benchtest.text import listed
from benchtest.tools.tune.command import start_command
from benchtest.tools.tune.space import Changes, Space, changes_text, values_to_try
from benchtest.tools.tune.tuner import Tuner, is_confirmed

DEFAULT_BUDGET_S = 3600
_POLL_S = 0.2


@dataclass(frozen=True)
class TuneRequest:
    framework: str
    model: str | None = None
    task: str = SESSION_ID
    budget_s: float = DEFAULT_BUDGET_S
    lossy: bool = False
    options: dict[str, tuple[OptionValue, ...]] = field(default_factory=dict)
    """Values to try in place of those that the framework declares."""
    ctx_tokens: int | None = None
    temperature: float | None = None


class TuneJob:
    """Making one checks the request, and starts nothing."""

    def __init__(self, home: Home, request: TuneRequest) -> None:
        if not 0 < request.budget_s <= MAX_BUDGET_S:
            raise InputError(
                f"A budget of {request.budget_s / 60:g} minutes cannot be used. Give up to a week."
            )
        self._home, self._request, self._prepared = home, request, _prepared(home, request)
        self._inventory, self._spec = self._prepared.inventory, self._prepared.servers[0]
        self._declared = self._inventory.framework(request.framework).options
        check = functools.partial(options.checked, request.framework, self._declared)
        self._named = {k: list(dict.fromkeys(check(k, v) for v in own)) for k, own in request.options.items()}
        for option in () if request.lossy else self._declared:
            if lossy := [
                v for v in self._named.get(option.name, ()) if v in option.lossy and v != option.default
            ]:
                raise InputError(
                    f"{option.name}={option_text(lossy[0])} is lossy. Add --lossy, or leave it out."
                )
        if not self._space({}).singles():
            raise InputError(
                f"{request.framework} has no option to try with {self._spec.model_id}. "
                + "Some may be lossy, which needs --lossy. " * (bool(self._declared) and not request.lossy)
                + "CONFIG.md says how a start_cmd declares its own."
            )

    def run(
        self, bench: Bench, start: Callable[[Plan], str], say: Callable[[str], None], stop: Cancel
    ) -> Tuning:
        """`start` begins a run on `bench`."""
        request, spec, key = self._request, self._spec, tuning_key(self._spec)
        carry_out = functools.partial(_carry_out, bench, start, say, stop)
        tuner = Tuner(
            self._prepared.plan, request.budget_s, carry_out, lambda: time.monotonic() - bench.events.paused_s
        )
        tuning = Tuning(
            framework=spec.framework_id,
            model=spec.model_ref,
            draft_model=spec.draft_ref,
            task=request.task,
            ctx_tokens=spec.ctx_tokens,
            holds_for=circumstances(spec, self._inventory),
        )
        best, standing = tuner.contest(self._space)
        if standing and is_confirmed(standing):
            tuning = self._checked(tuning, tuner, best, standing)
        else:
            tuning = replace(tuning, reason=f"Keep the defaults: {_why_not(best, standing)}")
        if tuning.options:
            last = tuner.runs[-1]
            command, notes = start_command(self._prepared, last.servers[1], last.id, self._home.tuned / key)
            tuning = replace(tuning, command=command, notes=(*tuning.notes, *notes))
        left = [changes_text(changes) for changes in tuner.untried]
        untried = [f"The budget ended before {listed(left, 12)} could be tried."] * bool(left)
        tuning = replace(
            tuning,
            notes=(*_cautions(tuner.runs[0]), *untried, *tuning.notes),
            trials=tuner.trials(),
            runs=tuple(run.id for run in tuner.runs),
            finished=utc_now(),
        )
        save_tuning(self._home, key, tuning)
        return tuning

    def _space(self, reported: Mapping[str, str]) -> Space:
        @functools.cache
        def is_possible(changes: Changes) -> bool:
            return not with_options(self._spec, dict(changes), self._inventory).skipped

        return Space(values_to_try(self._declared, self._named, self._request.lossy, reported), is_possible)

    def _checked(self, tuning: Tuning, tuner: Tuner, best: Changes, standing: Standing) -> Tuning:
        """A winner whose answers differ stands only if the user allowed that."""
        (answers,) = standings_of(tuner.pair("fidelity", best, task=bundled_ref(self._home, FIDELITY_ID)))
        marks = answers.conclusion.marks if answers.conclusion else {}
        mark = next((m for who, m in marks.items() if who.framework == tuned_name(tuning.framework)), None)
        verdict, gain = standing.verdict, f"{changes_text(best)} is {_gain(standing)}"
        tuning = replace(tuning, fidelity=mark, notes=(f"Fidelity: {answers.verdict.reason}",))
        if mark is None:
            return replace(tuning, reason=f"Keep the defaults: {gain}, but its answers could not be checked.")
        if mark == fidelity.DIFFERS and not self._request.lossy:
            reason = f"Keep the defaults: {gain}, but it changes the answers. --lossy allows that."
            return replace(tuning, reason=reason)
        effect = {
            fidelity.SAME: "The answers stay the same.",
            fidelity.UNCLEAR: "The answers may differ a little.",
            fidelity.DIFFERS: "It changes the answers.",
        }
        return replace(
            tuning,
            options=dict(best),
            confirmed=True,
            ratio=verdict.ratio,
            ratio_low=verdict.ratio_low,
            ratio_high=verdict.ratio_high,
            confidence=verdict.confidence,
            reason=f"{gain}. {effect[mark]}",
        )


def _prepared(home: Home, request: TuneRequest) -> Prepared:
    entry = {"id": request.framework, "models": [request.model] if request.model else []}
    settings = {"ctx_tokens": request.ctx_tokens, "temperature": request.temperature}
    given = {name: value for name, value in settings.items() if value is not None}
    task = bundled_ref(home, SESSION_ID) if request.task == SESSION_ID else request.task
    plan = parse_plan({"frameworks": [entry], "tasks": [task], "settings": given})
    prepared = prepare(home, plan, {})
    spec, *others = prepared.servers
    if others:
        raise InputError(
            f"{request.model} is a set of models, and a tuning is for one. Name one with --model."
        )
    if prepared.cells[0].task.info.kind != "replay":
        raise InputError(
            f"Options are compared on the same work, and {request.task} is not a replay. "
            f"Use --task {SESSION_ID}, or run it once and give --task replay:RUN_ID/CELL."
        )
    if prepared.inventory.reused_pids(spec) is not None:
        raise InputError(
            f"{request.framework} is already serving {spec.model_id}, with unknown settings. Stop it first."
        )
    return prepared


def _carry_out(
    bench: Bench, start: Callable[[Plan], str], say: Callable[[str], None], stop: Cancel, plan: Plan
) -> Run:
    if not stop.is_set:
        say(f"{plan.label} (run {start(plan)})")
        told, is_over = 0, False
        while not is_over:
            is_over = bench.wait(_POLL_S)
            if stop.is_set:
                bench.stop()
            for cell in bench.recorder.recorded[told:] if bench.recorder else ():
                say(f"  {options_text(cell.recipe.options) or cell.framework}: {_result(cell)}")
                told += 1
    if stop.is_set or not (run := bench.run) or run.status == "stopped":
        raise StoppedError("The tuning was stopped, so no result is kept. Its finished runs are.")
    if run.error:
        raise InputError(f"The tuning ended in run {run.id}: {run.error}")
    return run


def _cautions(run: Run) -> list[str]:
    """A slow build may cost more than any option gains."""
    handicaps = (f"{run.cells[0].framework} {h.cause}. {h.fix}" for h in run.cells[0].recipe.handicaps)
    return [*handicaps, *run.warnings]


def _result(cell: Cell) -> str:
    if cell.status != "done":
        return (cell.error or cell.status).partition("\n")[0]
    return units.duration(getattr(cell.detail, "same_work_s", cell.wall_s))


def _gain(standing: Standing) -> str:
    verdict = standing.verdict
    ratio, low, high = map(units.times, (verdict.ratio, verdict.ratio_low, verdict.ratio_high))
    rounds = min(len(entry.deliveries) for entry in standing.ranking.entries)
    interval = f"{units.percent(verdict.confidence)} interval {low} to {high}, from {rounds} fresh rounds"
    return f"{ratio} as fast as the defaults ({interval})"


def _why_not(best: Changes, standing: Standing | None) -> str:
    if standing is None:
        return "nothing that was tried was quicker."
    doubt = f"the search's best, {changes_text(best)}, was not shown to be quicker on fresh rounds."
    return f"{doubt} {standing.verdict.reason}"
