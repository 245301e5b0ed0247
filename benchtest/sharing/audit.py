"""Whether a run's figures and verdicts follow from its calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from datetime import datetime
from typing import Any

from benchtest import __version__
from benchtest.analysis.standing import concluded
from benchtest.codec import encode
from benchtest.records.figures import agree, with_figures
from benchtest.records.kinds import kind_of
from benchtest.records.run import FORMAT, Cell, Run
from benchtest.records.standards import false_claims
from benchtest.sharing.manifest import MAX_CELLS, MAX_CONTESTANTS
from benchtest.sharing.privacy import without_files

_FROM_CALLS = (
    "ttft_s",
    "tgs",
    "pp",
    "tps",
    "prompt_tokens",
    "cached_tokens",
    "output_tokens",
    "tokens_estimated",
    "cache_share",
    "tgs_coverage",
    "pp_coverage",
    "tgs_source",
    "pp_source",
)
# The wording of a reason may improve between versions. Readers are shown a fresh one, never the file's.
_FROM_CELLS = ("task", "leaders", "confirmed", "metric", "ratio", "ratio_low", "ratio_high")


def audit(run: Run, with_verdicts: bool = True) -> list[str]:
    """The problems of a shared run; none when it is sound."""
    if problems := list(_of_run(run)):
        return problems
    problems = [f"cell {cell.id}: {problem}" for cell in run.cells for problem in _of_cell(cell)]
    # Another version's rules may rightly decide otherwise, and readers are shown fresh verdicts anyway.
    return problems or list(_of_verdicts(run) if with_verdicts and run.benchtest == __version__ else ())


def combinations(run: Run) -> int:
    return len({(cell.task, cell.contestant) for cell in run.cells})


def _of_run(run: Run) -> Iterator[str]:
    if run.format != FORMAT:
        yield f"its format is {run.format}, not {FORMAT}"
    if run.method is not None:
        yield "it was measured by another method, so its figures cannot be recomputed"
    yield from false_claims(run)
    if not 0 < len(run.cells) <= MAX_CELLS:
        yield f"it has {len(run.cells):,} cells, and the limit is 1 to {MAX_CELLS:,}"
    if combinations(run) > MAX_CONTESTANTS:
        yield f"it is over the limit of {MAX_CONTESTANTS} combinations of task, framework, model and harness"
    if repeated := [cell_id for cell_id, count in Counter(c.id for c in run.cells).items() if count > 1]:
        yield f"cell {repeated[0]} appears twice"
    try:
        datetime.fromisoformat(run.started.replace("Z", "+00:00"))
    except ValueError:
        yield "started is not an ISO 8601 time"


def _of_cell(cell: Cell) -> Iterator[str]:
    if negative := next(_negative_keys(cell), None):
        yield f"{negative} is negative"
        return
    fresh = with_figures(cell)
    for name in (*_FROM_CALLS, "time") if cell.calls else _FROM_CALLS:
        stored, computed = encode(getattr(cell, name)), encode(getattr(fresh, name))
        if not agree(stored, computed):
            yield f"{name} is {stored}, but its calls give {computed}"
    for call in cell.calls:
        if any(
            (timed.decode_tokens or 0) > call.output_tokens
            or (timed.prefill_tokens or 0) > (call.prompt_tokens or 0)
            for timed in (call, call.server or call)
        ):
            yield f"call {call.index} is timed on more tokens than it has"
    yield from _of_findings(cell)
    if cell.qa and cell.qa.score > 100:
        yield f"the QA score is {cell.qa.score}, out of 100"
    if cell.works and cell.works.passed > cell.works.total:
        yield f"works is {cell.works.passed}/{cell.works.total}, which is more than all"
    yield from kind_of([cell]).audit(cell)
    if without_files(cell) != cell:
        yield "it names files outside the dataset"


def _of_findings(cell: Cell) -> Iterator[str]:
    """They cannot be drawn again without the trace, but they must fit the calls."""
    durations_s = {call.index: call.duration_s for call in cell.calls}
    for finding in cell.findings:
        if finding.excerpt:
            yield "a finding quotes the session"
        most_s = sum(durations_s.get(loss.call, 0) + 0.002 for loss in finding.losses)
        if (finding.cost_s or 0) > most_s:
            yield "a finding costs more than its calls took"


def _of_verdicts(run: Run) -> Iterator[str]:
    drawn = concluded(run)
    fresh = drawn.verdicts
    stated, given = ([encode(replace(effect, text="")) for effect in own.effects] for own in (run, drawn))
    if stated and not (len(stated) == len(given) and all(map(agree, stated, given))):
        yield "its effects are not what the cells give"
    if len(fresh) != len(run.verdicts):
        yield f"it has {len(run.verdicts)} verdicts, but its cells give {len(fresh)}"
        return
    for stored, computed in zip(run.verdicts, fresh, strict=True):
        if not all(agree(*(encode(getattr(v, name)) for v in (stored, computed))) for name in _FROM_CELLS):
            yield f'the verdict on {computed.task} is not what the cells give: "{computed.reason}"'


def _negative_keys(record: Any) -> Iterator[str]:
    for name, value in vars(record).items():
        # A clock can jump back, a harness can shorten a task, and a check can take points away.
        if not value or type(value) is str or name in ("conditions", "overhead_chars", "points"):
            continue
        for item in value if type(value) is tuple else (value,):
            if type(item) not in (int, float):
                yield from _negative_keys(item) if is_dataclass(item) else ()
            elif item < 0:
                yield name
