"""How much the machine itself changed between two runs, as told by the anchor cell that both ran."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.analysis.counting import counts, deciding, differing_terms
from benchtest.analysis.stats import Estimate, log_change, ratio_of
from benchtest.records.figures import is_thin
from benchtest.records.metrics import PP, TGS, Metric
from benchtest.records.run import Cell, Run

_MUST_MATCH = (
    ("framework_version", "framework version"),
    ("model_fingerprint", "weights"),
    ("quantisation", "quantisation"),
    ("draft_model", "draft model"),
)


@dataclass(frozen=True)
class Anchoring:
    note: str
    decode: Estimate | None = None
    """The logarithm of the candidate's anchor rate over the baseline's."""
    prefill: Estimate | None = None

    def speed_up(self, metric: str) -> Estimate | None:
        """An anchor's wall time depends on how much it wrote, so times are normalised by its rates."""
        return (self.prefill or self.decode) if metric in ("pp", "ttft_s") else self.decode


def anchoring(baseline: Run, candidate: Run) -> Anchoring:
    before, after = (
        [cell for cell in deciding(run.cells) if cell.anchor and counts(cell)]
        for run in (baseline, candidate)
    )
    if problem := _problem(before, after):
        return Anchoring(f"Drift is not controlled: {problem}")
    decode, prefill = (_change(before, after, metric) for metric in (TGS, PP))
    if decode is None:
        return Anchoring(
            "Drift is not controlled: the anchor has fewer than two decode rates that count in one of the "
            "runs. Look at its cells' flags."
        )
    framework = before[0].framework
    note = (
        f"Speeds are normalised through the anchor ({framework}), whose decode rate changed by "
        f"{ratio_of(decode.value) - 1:+.1%}. A change in {framework} itself would be taken for drift."
    )
    return Anchoring(note, decode, prefill)


def _problem(before: Sequence[Cell], after: Sequence[Cell]) -> str | None:
    if not before or not after:
        lacking = "one run has" if before or after else "the runs have"
        return (
            f"{lacking} no anchor, so a warmer or busier machine looks like a slower framework. "
            "Give both plans the same anchor: a small cell that runs first."
        )
    cells = [*before, *after]
    if len({(cell.contestant, cell.task) for cell in cells}) > 1 or differing_terms(cells):
        return "the runs have different anchors. Give both plans the same anchor and settings."
    for key, name in _MUST_MATCH:
        if len({getattr(cell.recipe, key) for cell in cells} - {None}) > 1:
            return f"the anchor's {name} changed. Anchor on a framework and model that are not under test."
    return None


def _change(before: Sequence[Cell], after: Sequence[Cell], metric: Metric) -> Estimate | None:
    before, after = (
        [cell for cell in cells if not is_thin(metric.coverage(cell))] for cells in (before, after)
    )
    old, new = ([rate for cell in cells for rate in metric.parts(cell).values()] for cells in (before, after))
    is_one_method = len(set(map(metric.method, [*before, *after]))) == 1
    return log_change(old, new) if is_one_method and min(len(old), len(new)) > 1 else None
